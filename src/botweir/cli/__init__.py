"""The `botweir` command. Each command imports what it needs when it runs, so that all start quickly."""

import io
import sys

import typer

from ..common.text import BotweirError
from .check import check
from .demo import demo
from .importing import importing
from .ledger import backup, migrate
from .serve import serve
from .status import status

# Typer's own words are English.
_LEGEND = "Arguments 是必填的内容，Options 是可选参数，default 是不填时的默认值。"
_MISUSED = "命令或参数写得不对，见上一行。在命令后面加上 --help 可以查看用法。"
_USAGE_ERROR = 2

app = typer.Typer(
    help="A traffic and spend guard for chat bots. 聊天机器人的流量与 LLM 开销守卫。",
    epilog="Commands 是可用的命令。在命令后面加上 --help 可以查看它的参数。",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they print local variables, which may hold keys
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (serve, demo, check, status, importing, migrate, backup):
    # Left to itself, the list of commands shows only each one's first sentence, the English one.
    app.command("import" if command is importing else None, short_help=command.__doc__, epilog=_LEGEND)(
        command
    )


def main() -> None:
    # A pipe on Windows has the system's code page, which may have no Chinese.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    try:
        app(prog_name="botweir")
    except BotweirError as error:
        sys.exit(f"{error.text.en}\n{error.text.zh}")
    except SystemExit as ending:
        if ending.code == _USAGE_ERROR and sys.argv[1:]:
            print(_MISUSED, file=sys.stderr)
        raise
