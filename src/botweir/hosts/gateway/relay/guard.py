"""Asks the core about each event, and says what it has to say in the chat."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Hashable
from functools import lru_cache, partial
from typing import Any, TypeVar

from ....admin.quota import command
from ....budget.refusal import Refused
from ....caller import Caller
from ....common.problems import log
from ....common.recent import Recent
from ....common.text import Text
from ....weir import Weir
from ...onebot import identity
from .account import Account
from .directory import Directory
from .frames import Call, Params, Report, read_message
from .message import content
from .vocabulary import Intent, Vocabulary

T = TypeVar("T")
Check = Callable[[], Coroutine[Any, Any, bool]]
# Whose event it is, how many seconds it must wait, a check that it must still pass, and whether that
# check needs an answer from QQ, which could not arrive if the frames behind it waited.
Passage = tuple[Caller, float, Check | None, bool]
_Plan = Callable[[], Check | None]

_COMMANDS = 1000
_COPIES = 1000
_REFUSALS = 200
_LONGEST_COMPLAINT = 16_384


class Guard:
    def __init__(self, weir: Weir) -> None:
        self.weir = weir
        self.directory = Directory()
        self.accounts: dict[str, Account] = {}
        self.listeners: set[Hashable] = set()  # the accepted links that carry events
        self._copies: Recent[Hashable, tuple[list[Awaitable[bool]], Counter[Hashable]]] = Recent(_COPIES)
        self._refusals: Recent[Text, Refused] = Recent(_REFUSALS)
        self._errands: set[asyncio.Task[Any]] = set()
        self._learn_words()

    def screen(self, event: Report, account: Account, link: Hashable) -> Passage | None:
        """None: drop the event. The bot's own messages and meta events are never screened."""
        weir = self.weir
        if event.post_type != "message":
            caller = Caller(identity(event.group_id), identity(event.user_id))
            delay = weir.traffic.event_delay(caller)
            return None if delay is None else (caller, delay, None, False)

        caller = self.directory.sender(event)
        texts, mentions, quote = content(event.message)
        addressed = not caller.in_group or account.self_id in mentions or bool(quote and account.sent(quote))
        if weir.settings is not self._settings:
            self._learn_words()
        intent = self._vocabulary.intent(texts, addressed)
        is_for_bot = addressed or intent is not None
        delay = weir.traffic.event_delay(caller, length=len("".join(texts)), addressed=is_for_bot)
        if delay is None:
            return None
        if not (is_for_bot or quote):
            return caller, delay, None, False

        plan = partial(self._plan, account, caller, mentions, event.time, link)
        if quote and not addressed:
            # Its author matters only to a wake word, and to a command with no prefix.
            if_ours = self._vocabulary.intent(texts, addressed=True)
            if if_ours != intent or (intent and intent.wakes):
                plans = partial(plan, if_ours, addressed=True), partial(plan, intent, addressed=False)
                return caller, delay, partial(_by_author, account, quote, *plans), True
        return caller, delay, plan(intent, addressed=addressed), False

    def announce(self, refused: Refused) -> None:
        self._refusals.put(refused.text, refused)
        if account := self.accounts.get(self.directory.addressed(refused.caller) or ""):
            self.run(self._say_why(account, refused))

    def replaces(self, call: Call, account: Account, to: Caller) -> bool:
        """Whether this message quotes the proxy's refusal, and so gives way to the stop message.

        AstrBot, for one, reports every failed call in the chat, which would let anyone make it flood.
        """
        raw = (call.params if isinstance(call.params, Params) else Params()).message
        if len(raw) > _LONGEST_COMPLAINT or b"botweir" not in bytes(raw):
            return False
        said = "".join(content(read_message(raw))[0])
        for text, refused in self._refusals.all().items():
            if text.en in said or text.zh in said:
                # The call may have named no caller; only now do we learn the chat.
                self.run(
                    self._say_why(account, Refused(refused.reason, to, refused.reading, self.weir.rules))
                )
                return True
        return False

    def run(self, errand: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Do something that no frame should wait for."""
        task = asyncio.create_task(errand)
        self._errands.add(task)
        task.add_done_callback(self._errand_done)
        return task

    def close(self) -> None:
        for errand in self._errands:
            errand.cancel()

    def _errand_done(self, errand: asyncio.Task[Any]) -> None:
        self._errands.discard(errand)
        if not errand.cancelled() and (error := errand.exception()):
            log.error("botweir: the relay could not finish a task", exc_info=error)

    def _learn_words(self) -> None:
        self._settings = self.weir.settings
        table = self.weir.cooldowns.table
        self._vocabulary = Vocabulary(self._settings, table.names)
        self._limits = lru_cache(_COMMANDS)(table.limits)

    def _plan(
        self,
        account: Account,
        caller: Caller,
        mentions: tuple[str, ...],
        time: object,
        link: Hashable,
        intent: Intent | None,
        *,
        addressed: bool,
    ) -> Check | None:
        """What a message must still pass."""
        if intent is None:
            if addressed:
                self._expect_call(account, caller, is_chat=True)
            return None
        command: Check | None = None
        if intent.quota is not None or self._limits(intent.commands):
            command = partial(self._command, account, caller, intent, mentions)
            if len(self.listeners) > 1 and caller.in_group:
                said = (caller.account, caller.user, str(time), intent, mentions)
                command = partial(self._once, said, link, command)
        if intent.wakes and not addressed:
            return partial(self._wake, account, caller, intent, command)
        self._expect_call(account, caller, is_chat=intent.wakes and not intent.commands)
        return command

    async def _command(
        self, account: Account, caller: Caller, intent: Intent, mentions: tuple[str, ...]
    ) -> bool:
        if intent.quota is not None:
            ours = {"all", *(known.self_id for known in self.accounts.values())}
            people = [user for user in mentions if user not in ours]
            reply = await command.quota(self.weir, caller, intent.quota, people)
        elif cooldown := await self.weir.cooldowns.charge(caller, self._limits(intent.commands)):
            reply = cooldown.notice
        else:
            return True
        if reply:
            self.run(account.say(caller, reply))
        return False

    async def _once(self, said: Hashable, link: Hashable, check: Check) -> bool:
        """Two accounts in one group each report a command. It is one use, and both share its fate."""
        verdicts, seen = copies = self._copies.get(said) or ([], Counter())
        self._copies.put(said, copies)
        seen[link] += 1
        if seen[link] > len(verdicts):
            verdicts.append(self.run(check()))
        return await asyncio.shield(verdicts[seen[link] - 1])

    async def _wake(self, account: Account, caller: Caller, intent: Intent, command: Check | None) -> bool:
        if not await self.weir.traffic.admit_wake_word(caller):
            return False
        self._expect_call(account, caller, is_chat=not intent.commands)
        return command is None or await command()

    def _expect_call(self, account: Account, caller: Caller, *, is_chat: bool) -> None:
        """The message goes on even if the budget is spent: it may be for a feature that needs no model."""
        self.directory.note_addressed(caller, account.key)
        if is_chat:
            self.run(self._say_if_stopped(account, caller))

    async def _say_if_stopped(self, account: Account, caller: Caller) -> None:
        if refused := await self.weir.admission.precheck(caller, record=False):
            await self._say_why(account, refused)

    async def _say_why(self, account: Account, refused: Refused) -> None:
        if account.send_queues and (notice := await self.weir.refusals.notice(refused)):
            await account.say(refused.caller, notice)


async def _by_author(account: Account, quote: str, if_ours: _Plan, otherwise: _Plan) -> bool:
    check = if_ours() if await account.wrote(quote) else otherwise()
    return check is None or await check()
