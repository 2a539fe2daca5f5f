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

app = typer.Typer(
    help="A traffic and spend guard for chat bots. 聊天机器人的流量与 LLM 开销守卫。",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they print local variables, which may hold keys
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(serve)
app.command()(demo)
app.command()(check)
app.command()(status)
app.command("import")(importing)
app.command()(migrate)
app.command()(backup)


def main() -> None:
    # A pipe on Windows has the system's code page, which may have no Chinese.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    try:
        app(prog_name="botweir")
    except BotweirError as error:
        sys.exit(f"{error.text.en}\n{error.text.zh}")
