"""Recognises a message that comes again: to the same bot account, or to another in the same group."""

from collections.abc import Hashable

from ..common.recent import Recent

_TEXTS = 5000
_ALIKE = 64  # how many reports of one person's messages with the same words and time are told apart
_REMEMBERED_MS = 600_000
_UNSTAMPED_COPY_MS = 3000

# The account, its id for the message, when that arrived, and our number for it. Plain tuples of plain
# values cost the garbage collector nothing.
_Report = tuple[str, str, int, int]


class Copies:
    def __init__(self) -> None:
        self._said: Recent[int, tuple[_Report, ...]] = Recent(_TEXTS)
        self._bot: str | None = None
        self._has_several_bots = False

    def number(self, said: Hashable, sent_at: int, report: _Report) -> int | None:
        """The number that another account's copy of this message got, or else the one in `report`.

        `said` is the place, the sender and the words. None: this account has had the message already.
        """
        bot, message_id, now, _ = report
        if bot != self._bot:
            self._bot, self._has_several_bots = bot, self._bot is not None
        key = hash((said, sent_at))
        alike = self._said.get(key) or ()
        for earlier in alike:
            if message_id and earlier[:2] == report[:2] and now - earlier[2] < _REMEMBERED_MS:
                return None
        if self._has_several_bots:
            report = bot, message_id, now, self._original(said, sent_at, bot, now) or report[3]
        self._said.put(key, (*alike[1 - _ALIKE :], report) if alike else (report,))
        return report[3]

    def _original(self, said: Hashable, sent_at: int, bot: str, now: int) -> int | None:
        """The oldest message like this that the account has yet to report."""
        # Accounts number a message differently, and some stamp it with their own clock.
        stamps = (sent_at - 1, sent_at, sent_at + 1) if sent_at else (0,)
        near = [report for stamp in stamps for report in self._said.get(hash((said, stamp))) or ()]
        since = now - (_REMEMBERED_MS if sent_at else _UNSTAMPED_COPY_MS)
        reported = {number for account, _, _, number in near if account == bot}
        return min(
            (number for _, _, at, number in near if at > since and number not in reported), default=None
        )
