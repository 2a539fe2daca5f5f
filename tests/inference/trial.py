"""Three groups of three members talk to a bot behind the gateway, and the ledger is checked call by call.

The vendor bills each call a different number of tokens, which finds it again in the ledger.
"""

import asyncio
import itertools
import json
import re
import time
from collections import Counter
from dataclasses import dataclass, field
from random import Random

from tests.support.llm import Answer
from tests.support.qq import BOT_ID, until
from tests.support.real_plugins import answer

GROUPS = (910001, 910002, 910003)
SETTINGS = {
    "language": "en",
    "daily_token_limit": "100M",
    "block_message": "stopped",
    "alerts": {"enabled": False},
    "loop_breaker": {"enabled": False},  # these members are scripts, and answer as fast as one
    "send_limit": {"enabled": False},
}
QUESTIONS = (
    "今天的天气怎么样，要带伞吗{}",
    "please explain what a closure is {}",
    "{} 帮我把这句话翻译成英文：ＡＢＣ［１］",
    "what does a<b&c mean in C {}",
    "写一首关于秋天的诗{}",
)
QUOTE = [{"type": "reply", "data": {"id": "1"}}]
QUIET = 1.5  # seconds, where nothing shows that the bot is done
_FIRST_BILL = 1000
_MARK = re.compile(r"mk(\d{6})x(\d+)x\d+")


def members(group):
    return [group * 10 + seat for seat in (1, 2, 3)]


@dataclass
class Score:
    right: int = 0
    wrong_member: int = 0
    wrong_group: int = 0
    unknown: int = 0
    unknown_turns: list = field(default_factory=list, compare=False)  # for whoever reads a failure

    @property
    def calls(self):
        return self.right + self.wrong_member + self.wrong_group + self.unknown


class Trial:
    def __init__(self, gateway, llm, qq, ask, *, pause=0.3, says=1, merges=False):
        """The bot `says` so many messages to each asker or, if it `merges`, at least to each chat.

        It is done once it has, and then kept silent for `pause` seconds.
        """
        self._pause, self._says, self._merges = pause, says, merges
        self.tool_steps = 0  # that the model takes before it answers
        self.gateway, self.llm, self.qq, self.ask = gateway, llm, qq, ask
        self._random, self._serials = Random(1), itertools.count()
        llm.script = self._answer

    def _answer(self, body):
        """Half of the answers are alike. The others are numbered, to show in which chat they turn up."""
        number, text = len(self.llm.calls), answer(body).text
        if text == "ok" and number % 2:
            text = f"answer no{number}no"
        turn = itertools.takewhile(lambda message: message["role"] != "user", reversed(body["messages"]))
        steps = sum(message["role"] == "tool" for message in turn)
        tool = ("look_up", {"page": number}) if steps < self.tool_steps else None
        delay = self._random.uniform(0.05, 0.5)
        return Answer("" if tool else text, _FIRST_BILL + number, 10, delay=delay, tool=tool)

    def question(self, group, user):
        serial = next(self._serials)
        return QUESTIONS[serial % len(QUESTIONS)].format(f"mk{group or 0:06}x{user}x{serial}")

    async def picture(self, group, user):
        image = {"type": "image", "data": {"file": "a.png", "url": f"{self.llm.origin}/a.png"}}
        await self.ask(group, user, "", extra=[image])

    async def poke(self, group, user):
        poke = {"post_type": "notice", "notice_type": "notify", "sub_type": "poke", "target_id": BOT_ID}
        await self.qq.post(**poke, group_id=group, user_id=user)

    async def settle(self, quiet=QUIET):
        seen, changed = None, 0

        def is_quiet():
            nonlocal seen, changed
            if (state := (len(self.llm.calls), len(self.qq.replies))) != seen or self.llm.in_flight:
                seen, changed = state, time.monotonic()
            return time.monotonic() - changed > max(quiet, self._pause)

        await until(is_quiet)

    async def hear_out(self, askers, since):
        """Waits for the answers themselves, so that a slow machine only makes the trial slower."""

        def has_answered(owed):
            heard = Counter((reply.group, reply.user) for reply in self.qq.replies[since:])
            return all(heard[chat] >= count * self._says for chat, count in owed.items())

        owed = Counter((group, None if group else user) for group, user in askers)
        try:
            await until(lambda: has_answered(dict.fromkeys(owed, 1) if self._merges else owed))
        except TimeoutError:
            raise AssertionError(f"{askers} got only {self.qq.replies[since:]}") from None
        await self.settle(0 if has_answered(owed) else QUIET)

    async def ordinary(self, score, askers, *, ignored=(), **how):
        def act(*who):
            return self.ask(*who, self.question(*who), **how)

        await self.round(score, askers, act, ignored=ignored)

    async def alike(self, score, askers, text):
        await self.round(score, askers, lambda group, user: self.ask(group, user, text))

    async def round(self, score, askers, act, *, ignored=()):
        """All `askers` act at once, and the bot answers all but the `ignored`. Adds to `score`."""
        first, replies = len(self.llm.calls), len(self.qq.replies)
        for asker in self._random.sample(askers, len(askers)):
            await act(*asker)
        await self.hear_out([asker for asker in askers if asker not in ignored], replies)
        if ignored:
            await self.settle()
        booked, untold = await self.ledger(), []
        said = {
            int(number): reply.group
            for reply in self.qq.replies[replies:]
            for number in re.findall(r"no(\d+)no", reply.text)
        }
        for number, call in enumerate(self.llm.calls[first:], first):
            payer, owners = booked.get(number), _owners(call, askers)
            if payer is None:
                score.unknown += 1
                score.unknown_turns.append(str(call.messages[-1])[:500])
            elif said.get(number, payer[0]) != payer[0] or payer[0] not in dict(owners or askers):
                score.wrong_group += 1
            elif payer not in (owners or askers):
                score.wrong_member += 1
            elif owners:
                score.right += 1
            else:
                untold.append(payer)
        # Where a request does not say whose it is, each asker has made as many as any other.
        share = -(-sum(not _owners(call, askers) for call in self.llm.calls[first:]) // len(askers))
        seats = Counter(group for group, _ in askers)
        strays = sum(max(0, n - share * seats[g]) for g, n in Counter(g for g, _ in untold).items())
        excess = sum(max(0, count - share) for count in Counter(untold).values())
        score.right += len(untold) - excess
        score.wrong_group += strays
        score.wrong_member += excess - strays

    async def ledger(self):
        """Each call's group and member, by its number at the vendor."""
        booked = {}
        for group in (*GROUPS, None):
            found = await self.gateway.admin("calls", group_id=group or "@private", limit=1000)
            for row in found["calls"]:
                assert row["inferred"]
                booked[row["input_tokens"] - _FIRST_BILL] = group, int(row["user_id"] or 0)
        return booked

    async def stop(self, group, user, quiet=QUIET):
        """A stopped asker tries each way in, while two groups go on. Returns what each group heard."""
        others = [(other, members(other)[0]) for other in GROUPS if other != group]
        before = {one: len(self.qq.heard(one)) for one in GROUPS}
        for act in (lambda *who: self.ask(*who, self.question(*who)), lambda *who: self.ask(*who, "你好")):
            since = len(self.qq.replies)
            await asyncio.gather(*(act(*who) for who in (others[0], (group, user), others[1])))
            await self.hear_out(others, since)
        await self.ask(group, user, "?!")
        await self.picture(group, user)
        await self.ask(group, user, "!?", before=QUOTE)
        await self.poke(group, user)
        await self.settle(quiet)
        return {one: self.qq.heard(one)[before[one] :] for one in GROUPS}


def _owners(call, askers):
    """The askers whose question, or else whose id, is in the last thing said. Empty: it does not tell."""
    last = json.dumps(next((m for m in reversed(call.messages) if m["role"] == "user"), ""))
    marked = {(int(group) or None, int(user)) for group, user in _MARK.findall(last)}
    named = [asker for asker in askers if str(asker[1]) in last]
    is_plain = len({user for _, user in askers}) == len(askers)
    return [asker for asker in askers if asker in marked] or (named if is_plain else [])
