"""What a plugin posts because its call was refused, which gives way to the stop message.

Plugins report each failed call in the chat, so anyone in a stopped group could make the bot flood it.
"""

import re
import time
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ...budget.meters import Call
from ...budget.refusal import Refused
from ...budget.verdict import Reading
from ...caller import Caller
from ...common.recent import Recent
from ...common.text import Text
from ...host import AFTERLIFE_SECONDS
from ..core import Core
from .message import Message
from .messages import Messages
from .payers import Charge

_REFUSALS = 200
_PAYERS = 2000
_QUOTED = 24  # characters of a refusal; plugins cut errors short
_LONGEST_OWN_WORDS = 300
_FAILURE = re.compile(
    r"error|fail|exception|retry|try again|unavailable|went wrong|timed? ?out"
    r"|(?<![a-z])api(?![a-z])|(?<!\d)402(?!\d)"
    r"|错误|[出报]错|失败|异常|重试|再试|次尝试|稍后|不可用|超时|故障|出了?点?问题|余额",
    re.IGNORECASE,
)

_Payer = tuple[str, str, str]  # account, user, plugin


# No circuit breaker opens at this many errors in a row.
MOST_ERRORS = 2


class _Noted(NamedTuple):
    at: float
    message: Message | None
    refused: Refused | None  # None: by the wake rules, which say nothing


class Complaints:
    def __init__(self, core: Core, messages: Messages) -> None:
        self._core = core
        self._messages = messages
        self._by_text: Recent[Text, Refused] = Recent(_REFUSALS)
        self._refused: Recent[_Payer, _Noted | None] = Recent(_PAYERS)
        self._answered: Recent[_Payer, float] = Recent(_PAYERS)
        self._in_a_row: Counter[str] = Counter()
        self._until = 0.0

    @property
    def are_expected(self) -> bool:
        """False: nothing was refused lately, so no outgoing message need be looked at."""
        return time.monotonic() < self._until

    def note(self, charge: Charge, refused: Refused | None) -> None:
        """A call was refused; with None, by the wake rules."""
        now = time.monotonic()
        self._until = now + AFTERLIFE_SECONDS
        self._refused.put(_payer(charge.caller), _Noted(now, charge.message, refused))
        if refused:
            self._by_text.put(refused.text, refused)
            self._in_a_row[charge.caller.plugin] += 1

    def answered(self, call: Call, readings: Sequence[Reading]) -> None:
        """Told of each settled call. What its plugin says next may be the answer."""
        self._answered.put(payer := _payer(call), time.monotonic())
        if self._refused.get(payer):
            self._refused.put(payer, None)
        self._in_a_row.pop(call.plugin, None)

    def was_answered(self, caller: Caller, since: float) -> bool:
        return (self._answered.get(_payer(caller)) or since) > since

    def in_a_row(self, plugin: str) -> int:
        """Its refusals since its last answer, in any chat. A circuit breaker counts the same."""
        return self._in_a_row[plugin]

    def quoted(self, text: str) -> Refused | None:
        """The refusal whose words are in a text, as an error has them."""
        is_signed = "botweir" in text
        if not (is_signed or " | " in text):
            return None
        known = [*reversed(self._by_text.all().values())]
        whole = (one for one in known if one.text.en in text or (is_signed and one.text.zh in text))
        cut = (one for one in known if is_signed and one.text.en[:_QUOTED] in text)
        return next(whole, None) or next(cut, None)

    def is_complaint(self, sender: Charge, text: str) -> bool:
        """Whether an outgoing message is there only because a call was refused.

        `sender` is what a call from the code that sends it would be charged. `text` is empty if the
        message has a picture or the like.
        """
        if self.quoted(text):
            return True
        noted, since = self._noted(sender), time.monotonic() - AFTERLIFE_SECONDS
        if not (noted and 0 < len(text) <= _LONGEST_OWN_WORDS):
            return False
        if noted.message and sender.message:  # what answered an earlier message is no result of this one
            since = max(since, noted.message.arrived)
        # A command may have a result that needs no model, and an earlier call may have given an answer.
        has_result = noted.message is None or bool(noted.message.commands)
        has_result = has_result or self.was_answered(sender.caller, since)
        return not has_result or reports_failure(text)

    async def instead(self, sender: Charge, text: str, to: Caller) -> str | None:
        """What to say in place of a complaint, if anything: the stop message, once a minute at most."""
        noted = self._noted(sender)
        refused = noted.refused if noted else self.quoted(text)
        if refused is None:
            return None
        return await self._messages.explain(self.placed(refused, to), Message(to, addressed_by="dialogue"))

    def placed(self, refused: Refused, to: Caller) -> Refused:
        """The call may have named no chat. Its complaint tells which it was."""
        if refused.caller.chat == to.chat:
            return refused
        return Refused(refused.reason, to, refused.reading, self._core.rules)

    def _noted(self, sender: Charge) -> _Noted | None:
        noted = self._refused.get(_payer(sender.caller))
        if noted is None or time.monotonic() - noted.at > AFTERLIFE_SECONDS:
            return None
        is_for_another = noted.message and sender.message and noted.message.number != sender.message.number
        return None if is_for_another else noted


def reports_failure(text: str) -> bool:
    """Whether it reads as a plugin's own error or retry notice."""
    return len(text) <= _LONGEST_OWN_WORDS and bool(_FAILURE.search(text))


def _payer(who: Call | Caller) -> _Payer:
    return who.account, who.user, who.plugin
