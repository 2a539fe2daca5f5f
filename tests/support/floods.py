"""What must hold of floods, repeats and loops in every host, under the default flood limit.

A host's test module subclasses `FloodCases` and gives a `host` fixture: a `Chats` whose bot says "done"
to `/bp` and to `talk` with a mention, and "noticed" to a notice.
"""

import asyncio
import itertools
import time

from .qq import BOT_ID

OTHER_BOT = 20000
_ids = itertools.count(5_000_000)


def message(group, user, text, *, bot=BOT_ID, at=False, ago=0, role="member"):
    mention = [{"type": "at", "data": {"qq": str(bot)}}] if at else []
    return {
        "post_type": "message",
        "message_type": "group",
        "sub_type": "normal",
        "self_id": bot,
        "time": int(time.time()) - ago,
        "message_id": next(_ids),
        "group_id": group,
        "user_id": user,
        "font": 0,
        "sender": {"user_id": user, "nickname": f"user{user}", "card": "", "role": role},
        "message": [*mention, {"type": "text", "data": {"text": text}}],
        "raw_message": text,
    }


def notice(group, user, kind, **fields):
    head = {"post_type": "notice", "notice_type": kind, "self_id": BOT_ID, "time": int(time.time())}
    return head | {"group_id": group, "user_id": user, "operator_id": 1} | fields


def copied(frame):
    return frame | {"self_id": OTHER_BOT, "message_id": next(_ids)}


class Chats:
    """A host's side: `_configure(settings)`, `post(*frames)`, `heard(group, bot)` and `lines(group)`."""

    _groups = itertools.count(700_001)

    async def begin(self, **settings):
        """Returns a new group."""
        await self._configure({"language": "en", "send_limit": {"enabled": False}} | settings)
        return next(self._groups)

    async def tell(self, frame):
        before = len(self.heard(frame["group_id"]))
        await self.post(frame)
        return self.heard(frame["group_id"])[before:]


class FloodCases:
    async def test_one_members_flood_drops_only_him_and_names_him(self, host):
        group = await host.begin(event_limit={"rate": 0.001})
        spam = [message(group, 66, f"spam {n}") for n in range(60)]
        others = [message(group, user, "/bp") for user in range(100, 105)]
        await host.post(*spam[:40], *others, *spam[40:], message(group, 1, "/bp", role="owner"))
        assert host.heard(group).count("done") == 6
        assert [(line["kind"], line["user_id"]) for line in await host.lines(group)] == [("event", "66")]

    async def test_every_join_and_recall_arrives(self, host):
        group = await host.begin(event_limit={"rate": 0.001})
        joins = [notice(group, 100 + n, "group_increase", sub_type="approve") for n in range(60)]
        await host.post(*joins, *(notice(group, 66, "group_recall", message_id=n) for n in range(40)))
        assert host.heard(group) == ["noticed"] * 100
        assert await host.tell(message(group, 66, "/bp")) == ["done"]

    async def test_a_backlog_at_login_is_no_flood(self, host):
        group = await host.begin(event_limit={"rate": 0.05})
        backlog = [message(group, 7, f"old {n}", ago=3600 - 60 * n) for n in range(40)]
        await host.post(*backlog, message(group, 7, "talk", at=True))
        assert host.heard(group).count("done") == 1
        assert not await host.lines(group)

    async def test_a_frame_that_comes_three_times_counts_once(self, host):
        group = await host.begin()
        await host.post(*[message(group, 7, "talk", at=True)] * 3)
        assert host.heard(group) == ["done"]
        assert await host.tell(message(group, 7, "talk", at=True)) == ["done"]

    async def test_two_accounts_count_a_message_once(self, host):
        row = {"name": "bp", "capacity": 2, "refill_period": 3600, "scope": "channel"}
        group = await host.begin(
            commands=[row], cooldown_message="wait", event_limit={"rate": 0.001, "capacity": 4}
        )
        for user, text in ((1, "/bp"), (1, "/bp"), (2, "/bp"), (3, "/quota")):
            await host.post(frame := message(group, user, text), copied(frame))
        heard = [host.heard(group, bot) for bot in (BOT_ID, OTHER_BOT)]
        assert [said[:2] for said in heard] == [["done", "done"]] * 2
        rest = heard[0][2:] + heard[1][2:]
        assert (len(rest), rest.count("wait")) == (2, 1), "one notice, and one answer to /quota"

    async def test_a_person_may_repeat_a_command_right_after_each_answer(self, host):
        group = await host.begin(loop_breaker={"fast_turns": 2})
        for _ in range(5):
            assert await host.tell(message(group, 7, "/bp")) == ["done"]
            await asyncio.sleep(0.55)

    async def test_whoever_is_paused_is_told_once_and_a_person_gets_back_in(self, host):
        group = await host.begin(loop_breaker={"fast_turns": 2})
        # Far more than anyone could type in the time, however slow this machine is.
        words, sender = "talk" + " on" * 300, {"user_id": 42, "nickname": "[CQ:at,qq=all]"}
        answers = [await host.tell(message(group, 42, words, at=True) | {"sender": sender}) for _ in range(6)]
        *served, [told], ignored, lifted = answers
        assert (served, ignored, lifted) == ([["done"]] * 3, [], ["done"])
        assert "[CQ:at,qq=all]" in told and "two messages" in told


class DeclaredLimitCases:
    """For hosts whose bot has `/dice` under `@rate_limit(1, 1, 3600, "channel")`."""

    async def test_a_row_and_a_decorator_with_the_same_numbers_cost_one_use(self, host):
        row = {"name": "dice", "capacity": 1, "refill_period": 3600, "scope": "channel"}
        group = await host.begin(commands=[row], cooldown_message="wait")
        assert [await host.tell(message(group, 7, "/dice")) for _ in range(2)] == [["done"], ["wait"]]

    async def test_two_accounts_pay_a_decorator_once(self, host):
        group = await host.begin()
        await host.post(frame := message(group, 7, "/dice"), copied(frame))
        assert host.heard(group) == host.heard(group, OTHER_BOT) == ["done"]


class RunningChats(Chats):
    """A real bot with `qq`, `drain` and `admin`, and a second mock account."""

    def __init__(self, bot, other_qq, configure):
        self._bot, self._configure = bot, configure
        self._accounts = {BOT_ID: bot.qq, OTHER_BOT: other_qq}

    async def post(self, *frames):
        for frame in frames:
            await self._accounts[frame["self_id"]].ws.send_json(frame)
        self._bot.qq.posted += len(frames)
        await self._bot.drain()

    def heard(self, group, bot=BOT_ID):
        return self._accounts[bot].heard(group)

    async def lines(self, group):
        return (await self._bot.admin("activity", group_id=group))["notes"]
