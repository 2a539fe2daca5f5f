"""The bot's "Thinking…", which comes before its call. In a stopped chat, no answer would follow it."""

from ....common.recent import Recent
from ....guard.chat.message import Message
from .heard import Chat, Heard
from .replies import wording_of

_WORDINGS = 50
_STOPPED = 1000
_SOON_MS = 5000


class Notices:
    def __init__(self) -> None:
        self._before: Recent[int, int] = Recent(_WORDINGS)  # the habit of a question whose call it preceded
        self._known: Recent[int, bool] = Recent(_WORDINGS)
        self._stopped: Recent[int, bool] = Recent(_STOPPED)

    def note_stopped(self, question: Message) -> None:
        """It is no command, and a call for it will be refused."""
        self._stopped.put(question.number, True)

    def is_in_vain(self, chat: Chat, text: str, now: int) -> bool:
        """Note a text of the bot's. True: it is such a notice, and only stopped members await anything."""
        if not (text and chat.asks) or (ask := chat.asks[-1]).calls:
            return False
        wording = wording_of(text)
        if ask.came_alone:
            ask.notice = wording
        waiting = [ask for ask in chat.asks if ask.running or now - ask.since < _SOON_MS]
        waiting = [ask for ask in waiting if not (ask.is_settled or ask.refused_at)]
        waiting = [ask for ask in waiting if ask.message.kind != "nudge"]  # most bots ignore pokes
        is_known = bool(waiting and self._known.get(wording))
        return is_known and all(self._stopped.get(ask.message.number) for ask in waiting)

    def called(self, ask: Heard) -> None:
        """Words that have come before the calls of two different questions are the answer to neither."""
        if ask.notice is not None:
            if self._before.get(ask.notice) not in (None, ask.habit):
                self._known.put(ask.notice, True)
            self._before.put(ask.notice, ask.habit)
