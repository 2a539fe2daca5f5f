"""Asks the core about each event, and says what it has to say in the chat."""

import asyncio
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, TypeVar

from ....admin.quota import command
from ....budget.refusal import Refused
from ....caller import Caller
from ....common.problems import log
from ....guard.chat.message import Address, Message
from ....guard.chat.payers import Charge
from ....weir import Weir
from ...onebot import identity, kind_of, seconds
from ..inference.heard import Heard
from .account import BotAccount
from .askers import Askers
from .brought import brought_by, brought_by_quoting
from .directory import Directory
from .frames import Action, ActionParams, Report, read_message
from .message import content
from .vocabulary import Intent, Vocabulary

T = TypeVar("T")
Check = Callable[[], Coroutine[Any, Any, bool]]
# Reads the message for the matcher, once all is known of it.
Hear = Callable[[], Heard | None]
# Whose event it is, how many seconds it must wait, a check that it must still pass, whether that check
# needs an answer from QQ, which could not arrive if the frames behind it waited, and how to read it.
Passage = tuple[Caller, float, Check | None, bool, Hear]

_LONGEST_COMPLAINT = 16_384


class Screen:
    def __init__(self, weir: Weir) -> None:
        self.weir = weir
        self.directory = Directory()
        self.accounts: dict[str, BotAccount] = {}
        self.askers = Askers(weir)
        self._tasks: set[asyncio.Task[Any]] = set()
        self._learn_words()

    def admit(self, event: Report, account: BotAccount, receiver: str) -> Passage | None:
        """None: drop the event. The bot's own messages and meta events are never screened."""
        if event.post_type != "message":
            return self._admit_notice(event, account, receiver)

        caller = self.directory.sender(event)
        texts, mentions, quote, kinds = content(event.message)
        message = Message(caller, "".join(texts), receiver, identity(event.message_id), seconds(event.time))
        intent = self._read(message, texts, _address(caller, account, mentions, quote))
        delay = self._arrive(account, message)
        if delay is None:
            return None
        hear = partial(self._hear, account, message, texts, mentions, quote, kinds)
        if not (intent or quote or message.addressed_by):
            return caller, delay, None, False, hear
        # A quote's author matters only to a wake word, and to a command with no prefix.
        is_open = quote and not message.is_direct
        if is_open and ((intent and intent.wakes) or self._vocabulary.intent(texts, True) != intent):
            return (
                caller,
                delay,
                partial(self._by_author, account, message, texts, mentions, quote),
                True,
                hear,
            )
        return caller, delay, self._plan(account, message, intent, mentions), False, hear

    def announce(self, refused: Refused, heard: Heard | None) -> None:
        """`heard` is the message that led to the call, if it is known."""
        self.weir.complaints.note(Charge(refused.caller), refused)
        if heard and (account := self.accounts.get(heard.account)):
            self.run(self._say_why(account, refused, heard.message))

    def replaces(self, action: Action, account: BotAccount, to: Caller) -> bool:
        """Note a message of the bot's. True: it reports a refused call, and gives way to the stop message.

        Most bots report every failed call in the chat, which would let anyone make them flood.
        """
        complaints = self.weir.complaints
        if not (complaints.are_expected or self.askers.knows(to)):
            return False
        raw = (action.params if isinstance(action.params, ActionParams) else ActionParams()).message
        texts, _, quote, kinds = content(read_message(raw) if len(raw) <= _LONGEST_COMPLAINT else None)
        said = "".join(texts)
        if self.askers.replied(to, "" if kinds else said, quote):
            return True
        if refused := complaints.are_expected and complaints.quoted(said):
            here = complaints.placed(refused, to)
            self.run(self._say_why(account, here, Message(to, addressed_by="dialogue")))
        return bool(refused)

    def run(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Do something that no frame should wait for."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._task_done)
        return task

    def close(self) -> None:
        self.askers.close()
        for task in self._tasks:
            task.cancel()

    def _task_done(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("botweir: the relay could not finish a task", exc_info=error)

    def _learn_words(self) -> None:
        self._settings = self.weir.settings
        self._vocabulary = Vocabulary(self._settings, self.weir.messages.limited_commands, command.NAMES)

    def _admit_notice(self, event: Report, account: BotAccount, receiver: str) -> Passage | None:
        caller = self.directory.caller(identity(event.group_id), identity(event.user_id), "")
        kind = kind_of(event.post_type, event.notice_type, event.sub_type)
        message = Message(caller, kind=kind, bot=receiver, sent_at=seconds(event.time))
        delay = self._arrive(account, message)
        if delay is None:
            return None
        if event.sub_type == "poke" and identity(event.target_id) == account.self_id != caller.user:
            message.addressed_by = "mention" if caller.in_group else "private"
        return caller, delay, None, False, partial(self.askers.read, message, (), account.key, False, "")

    def _hear(
        self,
        account: BotAccount,
        message: Message,
        texts: list[str],
        mentions: tuple[str, ...],
        quote: str,
        kinds: tuple[str, ...],
    ) -> Heard | None:
        brings: str | None = ""
        if mentions or kinds:
            people = [user for user in mentions if user != account.self_id]
            brings = brought_by(self.directory, message.caller.account, people, kinds)
        heard = self.askers.read(message, texts, account.key, bool(quote or kinds), None if quote else brings)
        # With so few words of its own, it would be a rival for every call until we know what it quotes.
        if quote and heard and heard.is_short and brings is not None and self.askers.are_inferred:
            self.run(self._read_quote(account, heard, quote, brings))
        return heard

    async def _read_quote(self, account: BotAccount, heard: Heard, quote: str, brings: str) -> None:
        quoted = brought_by_quoting(
            self.directory, heard.message.caller.account, await account.message(quote)
        )
        heard.brings = None if quoted is None else f"{brings} {quoted}"

    def _arrive(self, account: BotAccount, message: Message) -> float | None:
        passes, reply, delay = self.weir.messages.arrive(message)
        if reply:
            self._say(account, message.caller, reply)
        return delay if passes else None

    def _read(self, message: Message, texts: list[str], address: Address) -> Intent | None:
        """Fill in what the message asks for."""
        if self.weir.settings is not self._settings:
            self._learn_words()
        message.addressed_by = address
        if intent := self._vocabulary.intent(texts, bool(address)):
            message.addressed_by = address or ("wake_word" if intent.wakes else "")
            message.has_prefix = not intent.wakes or message.text.lstrip().startswith(self._vocabulary.signs)
            message.commands = intent.commands
        return intent

    async def _by_author(
        self, account: BotAccount, message: Message, texts: list[str], mentions: tuple[str, ...], quote: str
    ) -> bool:
        intent = self._read(message, texts, "quote" if await account.wrote(quote) else "")
        check = self._plan(account, message, intent, mentions)
        return check is None or await check()

    def _plan(
        self, account: BotAccount, message: Message, intent: Intent | None, mentions: tuple[str, ...]
    ) -> Check | None:
        """What a message must still pass."""
        if intent and intent.quota is not None:
            return partial(self._answer_quota, account, message, intent.quota, mentions)
        if intent and (intent.commands or intent.wakes):
            return partial(self._check, account, message, intent.wakes)
        if message.is_for_bot:
            self._expect_call(account, message, is_chat=intent is None)
        return None

    async def _answer_quota(
        self, account: BotAccount, message: Message, arguments: str, mentions: tuple[str, ...]
    ) -> bool:
        if self.weir.messages.claim(message):
            ours = {"all", *(known.self_id for known in self.accounts.values())}
            people = [user for user in mentions if user not in ours]
            self._say(
                account, message.caller, await command.quota(self.weir, message.caller, arguments, people)
            )
        return False

    async def _check(self, account: BotAccount, message: Message, wakes: bool) -> bool:
        if wakes and not await self.weir.messages.admit_chat(message):
            return False
        verdict = await self.weir.messages.admit_command(message, message.commands)
        if verdict.passes:
            self._expect_call(account, message, is_chat=not message.commands)
        self._say(account, message.caller, verdict.reply)
        return verdict.passes

    def _expect_call(self, account: BotAccount, message: Message, *, is_chat: bool) -> None:
        """The message goes on even if the budget is spent: it may be for a feature that needs no model."""
        if is_chat:
            self.run(self._say_if_stopped(account, message))

    async def _say_if_stopped(self, account: BotAccount, message: Message) -> None:
        if refused := await self.weir.precheck(message.caller, record=False):
            self.askers.notices.note_stopped(message)
            await self._say_why(account, refused, message)

    async def _say_why(self, account: BotAccount, refused: Refused, message: Message) -> None:
        if account.send_queues and (notice := await self.weir.messages.explain(refused, message)):
            await account.say(refused.caller, notice)

    def _say(self, account: BotAccount, to: Caller, text: str | None) -> None:
        if text:
            self.run(account.say(to, text))


def _address(caller: Caller, account: BotAccount, mentions: tuple[str, ...], quote: str) -> Address:
    if not caller.in_group:
        return "private"
    return "mention" if account.self_id in mentions else "quote" if quote and account.sent(quote) else ""
