"""`botweir status`"""

from typing import Any

from ..common.text import Text
from .options import DATA_DIR, Config, Data

_COLUMNS = (
    "Group\n群",
    "Name\n名称",
    "Tokens\n用量",
    "Limit\n上限",
    "Calls\n调用",
    "Cost\n费用",
    "State\n状态",
)
_STATES = {
    "normal": "normal 正常",
    "fallback": "[yellow]fallback 回退[/]",
    "stopped": "[red]stopped 已停止[/]",
}
_TOTAL = Text(
    "Today: {tokens:,} tokens in {calls:,} calls. Resets at {reset}.",
    "今日：{tokens:,} token，{calls:,} 次调用。{reset} 刷新。",
)


def status(config: Config = None, data: Data = DATA_DIR) -> None:
    """Print today's usage. 显示今日用量。"""
    import asyncio

    from ..settings.file import SettingsFile
    from ..weir import Weir
    from .today import today

    weir = Weir(SettingsFile.named(config, data).start(), data)
    usage = asyncio.run(today(weir))
    if rows := usage["groups"] + usage["others"]:
        _print_table(rows)
    total, reset = usage["total"], weir.rules.calendar.show(usage["window_end"])
    summary = _TOTAL.format(tokens=total["used_tokens"], calls=total["calls"], reset=reset)
    print(summary.en, summary.zh, sep="\n")


def _print_table(rows: list[dict[str, Any]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text as Literal

    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for index, title in enumerate(_COLUMNS):
        table.add_column(title, justify="right" if 2 <= index <= 5 else "left", overflow="fold")
    for row in rows:
        limits = [
            b["limit"]
            for b in row["budgets"]
            if (b["period"], b["unit"]) == ("day", "tokens") and not b["models"]
        ]
        # Anyone can name a group, and a control character in the name would steer the terminal.
        name = "".join(filter(str.isprintable, row["remark"] or row["name"]))
        table.add_row(
            Literal(row["group_id"]),
            Literal(name),
            f"{row['used_tokens']:,}",
            f"{min(limits):,}" if limits else "-",
            f"{row['calls']:,}",
            "-" if row["unpriced_calls"] == row["calls"] else row["cost"],
            _STATES[row["state"]],
        )
    console = Console()
    if not console.is_terminal:
        console.width = 200
    console.print(table)
