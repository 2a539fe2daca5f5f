"""What happens in the demo's group. Every figure and reply on the screen is one that really came back."""

import asyncio
from contextlib import suppress
from random import Random
from textwrap import indent

from rich.console import Console

from ....budget.refusal import Refused
from ....caller import Caller
from ....common.text import Text
from ....common.units import Purpose
from ....guard.notices.reasons import reason
from ....llm.usage import Usage
from ....weir import Weir
from . import cast
from .simulated import LONG_JOB, QQ, Bot

_BEAT_SECONDS = 0.15
_FLOOD, _SPAM = 200, "+1"

_FLOODING = Text("A flood is dropped", "刷屏被丢弃")
_COOLING = Text("A command cools down", "指令进入冷却")
_FALLING_BACK = Text(
    "At its daily limit, the group moves to a fallback model", "群达到每日上限，改用回退模型"
)
_STOPPING = Text("With the fallback spent too, the LLM stops", "回退额度也用完，停止调用 LLM")
_STILL_WORKING = Text("Commands still work", "普通指令照常可用")
_PACING = Text(
    "The month's money lasts: only the heaviest user is slowed", "每月预算匀速使用：只有用得最多的人被限制"
)
_DREW = Text(
    "{name} drew {count} pictures, which is all of one person's share for today",
    "{name} 画了 {count} 张图，用完了一个人今天的份额",
)
_FLOODED = Text(
    "{sent} messages at once: {passed} reached the bot, {dropped} were dropped",
    "瞬间发送 {sent} 条：机器人收到 {passed} 条，丢弃 {dropped} 条",
)


class Story:
    def __init__(self, console: Console, weir: Weir, qq: QQ, bot: Bot) -> None:
        self._console = console
        self._weir = weir
        self._qq = qq
        self._bot = bot

    async def play(self) -> None:
        self._title(1, _FLOODING)
        await self._flood()

        self._title(2, _COOLING)
        for command in ("/draw", "/画图"):
            await self._exchange(2, command)
        await self._exchange(2, "/DRAW", speaker="botweir")
        await self._explain("command")

        self._title(3, _FALLING_BACK)
        for member in (3, 4, 5):
            await self._exchange(member, LONG_JOB, at=True)
        await self._explain("fallback")

        self._title(4, _STOPPING)
        await self._exchange(6, LONG_JOB, at=True)
        await self._exchange(7, LONG_JOB, at=True, speaker="botweir")
        await self._explain("spent")

        self._title(5, _STILL_WORKING)
        await self._exchange(7, "/draw")

        self._title(6, _PACING)
        await self._draw_all_day(cast.GROUPS[-1], 8)
        for member in (8, 9):
            await self._exchange(member, cast.QUESTIONS[0], at=True, group=cast.GROUPS[-1])

    async def murmur(self) -> None:
        """Keep the other groups talking, so that the dashboard moves."""
        random = Random()
        while True:
            group = random.choice(cast.GROUPS[1:])
            await self._qq.say(
                group, random.randint(1, group.members), random.choice(cast.QUESTIONS), at=True
            )
            await asyncio.sleep(random.uniform(2, 6))

    async def _flood(self) -> None:
        counts = self._weir.activity.counts
        for _ in range(_FLOOD):
            await self._qq.say(cast.STAGE, 1, _SPAM)
        while self._bot.heard[_SPAM] + counts["event"] < _FLOOD:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        self._result(_FLOODED.format(sent=_FLOOD, passed=self._bot.heard[_SPAM], dropped=counts["event"]))
        await asyncio.sleep(3 * _BEAT_SECONDS)  # the group's bucket refills

    async def _draw_all_day(self, group: cast.Group, member: int) -> None:
        user, count = cast.member_id(group, member), 0
        caller = Caller(str(group.id), str(user))
        with suppress(Refused):
            while True:
                async with self._weir.meter(
                    caller, cast.PAINTER, purpose=Purpose.IMAGE, fallback=False
                ) as call:
                    call.report(Usage(pictures=1))
                count += 1
        self._result(_DREW.format(name=cast.member_name(user), count=count))

    async def _exchange(
        self,
        member: int,
        text: str,
        *,
        at: bool = False,
        speaker: str = "bot",
        group: cast.Group = cast.STAGE,
    ) -> None:
        self._line(f"{cast.member_name(member)}: {'@bot ' * at}{text}", "dim")
        reply = await self._qq.ask(group, member, text, at=at)
        self._line(f"  {speaker}: {reply}", "" if speaker == "bot" else "yellow")
        await asyncio.sleep(_BEAT_SECONDS)

    async def _explain(self, kind: str) -> None:
        """In the words of the dashboard's Activity view."""
        # The relay may say the stop message before the bot's call has been refused.
        while not (notes := [note for note in await self._weir.activity.recent() if note.kind == kind]):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        self._result(reason(self._weir, notes[0]))

    def _title(self, number: int, title: Text) -> None:
        self._console.print(f"\n{number}. {title.zh}\n   {title.en}", style="bold cyan")

    def _result(self, text: Text) -> None:
        self._line(f"=> {text.zh}\n=> {text.en}", "green")

    def _line(self, text: str, style: str) -> None:
        self._console.print(indent(text, "   "), style=style)
