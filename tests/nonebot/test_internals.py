"""A NoneBot whose private functions have changed is still limited, and its admins are told."""

from tests.support.nonebot import SUPERUSER, NoneBot
from tests.support.qq import until

RENAMED = """
import inspect
from nonebot import message

exec(inspect.getsource(message).replace("_apply_", "_run_all_"), vars(message))
del message._apply_event_preprocessors, message._apply_run_preprocessors
"""
PLUGIN = """
from nonebot import on_command

for name in ("roll", "ping"):
    @on_command(name).handle()
    async def _(bot, event):
        await bot.send(event, "done")
"""
SETTINGS = {
    "language": "en",
    "commands": [{"name": "roll", "capacity": 1, "refill_period": 600}],
    "cooldown_message": "wait",
    "event_limit": {"rate": "0.001", "capacity": 2},
}


async def test_the_limits_hold_as_ordinary_preprocessors():
    bot = NoneBot(SETTINGS, plugins={"dice": PLUGIN})
    program = bot.root / "bot.py"
    program.write_text(RENAMED + program.read_text("utf-8"), "utf-8")
    async with bot:
        assert [await bot.tell(1, 1, "/roll", at=False) for _ in range(2)] == [["done"], ["wait"]]
        assert [] in [await bot.tell(2, 2, "/ping", at=False) for _ in range(4)]
        await until(lambda: "".join(bot.qq.heard(None, SUPERUSER)).count("This NoneBot has no") == 2)
