"""The text that a bot may add to a question, and that its sender can therefore choose. None: any text."""

from collections.abc import Sequence

from ...onebot import identity
from ..inference.words import LONGEST
from .directory import Directory
from .frames import Sender, Subject
from .message import content

# Segments that a bot may unfold into text.
_FOLDED = frozenset({"forward", "node", "json", "xml", "file", "markdown"})


def brought_by(directory: Directory, group: str, mentions: Sequence[str], kinds: Sequence[str]) -> str | None:
    """By a message with these mentions and other kinds of segment."""
    if not _FOLDED.isdisjoint(kinds):
        return None
    return _if_short(" ".join(f"{user} {directory.caller(group, user, '').nickname}" for user in mentions))


def brought_by_quoting(directory: Directory, group: str, quoted: Subject | None) -> str | None:
    if quoted is None or quoted.message is None:
        return None
    texts, mentions, _, kinds = content(quoted.message)
    if (names := brought_by(directory, group, mentions, kinds)) is None:
        return None
    author = quoted.sender if isinstance(quoted.sender, Sender) else Sender()
    return _if_short(
        " ".join([*texts, names, *map(identity, (author.user_id, author.nickname, author.card))])
    )


def _if_short(text: str) -> str | None:
    return text if len(text) <= LONGEST else None
