"""Whether what a bot sends is its report of a call that we refused. Only the time and the chat can say."""

import re

from ....common.recent import Recent
from ....guard.chat.complaints import reports_failure
from .heard import Chat, Heard
from .memory import KEPT_MS

# After a refusal. Most bots complain at once, and some as slowly as a person types.
_AT_ONCE_MS = 1000
_SOON_MS = 5000
_LATEST_MS = 30_000
_ANSWERING_MS = 15_000
_WORDINGS = 50
_DIGITS = re.compile(r"\d+")


def wording_of(text: str) -> int:
    """Hashed, since it outlasts the messages. Counts and times change from one to the next."""
    return hash(_DIGITS.sub("", text))


class Replies:
    def __init__(self) -> None:
        self._wordings: Recent[int, bool] = Recent(_WORDINGS)  # of this bot's complaints
        self._splits_until = 0  # it has lately sent an answer in pieces

    def complains_of(self, chat: Chat, text: str, quoted: str, now: int) -> Heard | None:
        """The message whose refusal this one reports. `quoted` is the id of the message that it quotes."""
        refused = chat.refused
        others = [ask for ask in chat.asks if not ask.refused_at and self._is_owed(ask, now)]
        if refused is None or (age := now - refused.refused_at) > _LATEST_MS:
            if not others and any(ask.calls and now - ask.since < _SOON_MS for ask in chat.asks):
                self._splits_until = now + KEPT_MS
            return None
        if quoted and (named := next((ask for ask in chat.asks if ask.message.id == quoted), None)):
            refused, is_sure = named, True
        else:
            is_sure = not others and now - chat.heard_at > _AT_ONCE_MS and age < _SOON_MS
        if not (text and refused.refused_at):
            return None
        wording = wording_of(text)
        # A command may have a result that needs no model.
        if is_sure and not refused.message.commands:
            self._wordings.put(wording, True)
            return refused
        has_answers = any(ask.calls and not ask.running and ask.since > refused.refused_at for ask in others)
        is_due = not others or (age < _AT_ONCE_MS and not has_answers)
        return refused if is_due and (self._wordings.get(wording) or reports_failure(text)) else None

    def _is_owed(self, ask: Heard, now: int) -> bool:
        """Whether the bot may have something to say to it."""
        if ask.running:
            return True
        if not ask.calls:
            is_unlikely = ask.is_answered or ask.message.kind == "nudge"
            return now - ask.since < (_AT_ONCE_MS if is_unlikely else _SOON_MS)
        return now - ask.since < _ANSWERING_MS and (not ask.is_answered or now < self._splits_until)
