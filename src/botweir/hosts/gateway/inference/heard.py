"""One message that the bot was given, and how far the bot has got with it. Times are in milliseconds."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ....guard.chat.message import Message
from .words import LONGEST, Passage, clip, place_of, weight, words_of

# Words that weigh less, such as 你好 or "hello", may stand in any request.
TELLING = 8
# Words that weigh this much are in no request by chance.
CONVINCING = 24

_MOST_RUNS = 8
_LONGEST_TRIGGER = 12
_SHORTEST_ID = 5
_SHORTEST_NAME = 4

Key = str | tuple[str, str]  # the end of a word, or two words in a row


class Match(NamedTuple):
    words: set[str]  # those of the request that the message accounts for
    is_exact: bool
    head: str = ""  # what the bot took off its start, as it does with a command or its own name


class Chat:
    def __init__(self) -> None:
        self.asks: deque[Heard] = deque(maxlen=32)
        self.kept = 0  # messages
        self.running = 0  # calls
        self.busy_since = 0
        self.moved_at = 0  # when the bot last got an answer for it, or replied
        self.served = 0  # the number of its newest question that has had a call
        self.heard_at = 0  # when someone last spoke, and not to the bot
        self.refused: Heard | None = None  # the last whose call was refused
        self.complained_at = 0
        self.complaints = 0  # of calls that were refused in a tie
        self.replies = 0  # the bot's, since it last had nothing to do here
        self.first = 0  # the number of the first question since then


@dataclass(slots=True, eq=False, repr=False)
class Heard:
    message: Message
    texts: Sequence[str]  # its runs of text
    account: str
    hides_words: bool  # with a quote or a picture, its request may have words that we did not see
    # What a bot may add to it, such as the text that it quotes or the names that it mentions. None: anything.
    brings: str | None
    words: list[str] = field(init=False)
    is_ask: bool = field(init=False)
    chat: Chat = field(init=False)  # once it has been passed on
    keys: list[Key] | None = None  # under which it is filed, while it is kept
    number: int = 0  # in the order in which the bot got them
    came_at: int = 0

    # Most messages are mere talk, and need none of the rest.
    body: str = ""  # its words, without a command's name
    marks: str = ""  # what it has in place of them, such as "?"
    habit: int = 0  # messages with one habit either all lead to a call, or all do not
    sort: int = 0  # the bot heeds those of one sort equally often
    is_short: bool = False
    is_vague: bool = False  # its request may have none of the words that we saw

    since: int = 0  # when the bot last got something to do for it
    holds_until: int = 0  # look-alikes wait until then, at most
    expected_until: int = 0  # its next call should have come by then
    refused_at: int = 0
    calls: int = 0
    running: int = 0
    steps: int = 0  # its calls, but for retries and those that follow tools
    last_request: int = 0  # hashed
    was_named: bool = False  # in that request
    notice: int | None = None  # the wording of what the bot said before its first call
    replies_before: int = 0  # its chat's count when it came
    came_alone: bool = False  # the bot had nothing else to do in its chat
    is_answered: bool = False  # as seems likely
    is_settled: bool = False  # answered for sure
    is_merged: bool = False  # into another question's call
    is_proven: bool = False  # a call has been for it beyond doubt
    is_tied: bool = False  # a call may have been for it, or for another
    _names: list[str] | None = None

    def __post_init__(self) -> None:
        message = self.message
        if len(message.text) > LONGEST or len(self.texts) > _MOST_RUNS:
            self.message = message = replace(message, text=clip(message.text))
            self.texts, self.hides_words = [clip(" ".join(self.texts))], True
        self.words = words = words_of(" ".join(self.texts))
        self.is_ask = message.is_for_bot
        if not self.is_ask:
            self.brings = ""
            return
        is_command = message.has_prefix or message.commands or message.addressed_by == "wake_word"
        text, first = message.text.strip(), words[0] if words else ""
        self.body = "".join(words[1:] if is_command else words)
        if not self.body:
            self.marks = "".join(text.split(maxsplit=1)[1:]) if words else text
        self.is_short = weight(self.body[:TELLING]) < TELLING
        self.is_vague = bool(is_command or self.hides_words or not words)
        self.habit = hash((message.kind, first if is_command else (text[:20], self.brings is None)))
        self.sort = self.habit if is_command else hash(message.kind)

    @property
    def is_refused(self) -> bool:
        """For sure. After a tie, the refused call may have been another's, and its own be still to come."""
        return bool(self.refused_at) and (self.is_proven or not self.is_tied)

    @property
    def runs(self) -> list[str]:
        """The words of each run of text. A bot may put a picture or a name between two."""
        if len(self.texts) == 1:
            return [" ".join(self.words)]
        return [" ".join(run) for run in map(words_of, self.texts) if run]

    def looks_like(self, other: "Heard") -> bool:
        if self.is_short and other.is_short:
            return True
        mine, theirs = self.body, other.body
        return bool(mine and theirs) and (mine.endswith(theirs) or theirs.endswith(mine))

    def match(self, passage: Passage) -> Match | None:
        words, line = self.words, passage.line
        if not words:
            return None
        found, first = passage.words.intersection(words), words[0]
        if len(words) > 3 and 4 * len(found) < len(set(words)) * (1 if self.hides_words else 2):
            return None
        if first in found and all(f" {run} " in line for run in self.runs):
            return Match(found, True)
        if first in found:
            stub = first
        elif first.isascii() or f"{first[-2:]} " not in line:
            stub = ""
        else:
            cuts = range(1, min(len(first) - 1, _LONGEST_TRIGGER))
            stub = next((first[cut:] for cut in cuts if first[cut:] in passage.words), "")
        if stub:
            found.add(stub)
        if not found:
            return None
        runs = self.runs
        runs[0] = (stub + runs[0][len(first) :]).strip()
        if stub != first and all(f" {run} " in line for run in runs if run):
            return Match(found, True, first[: len(first) - len(stub)])
        # Bots also drop options, and cut what is long.
        share = weight(found) / weight(set(words))
        return Match(found, False) if share >= (0.25 if self.hides_words else 0.6) else None

    @property
    def heads(self) -> list[str]:
        """What a bot might take off its start."""
        first = self.words[0] if self.words else ""
        return [first] if first.isascii() else [first[:cut] for cut in range(2, _LONGEST_TRIGGER)]

    @property
    def added_words(self) -> list[str]:
        """Those that a bot may put beside its own."""
        return words_of(f"{self.message.caller.nickname} {self.brings or ''}")

    @property
    def names(self) -> list[str]:
        """What a bot may call its sender, if it is too long to turn up by chance."""
        if self._names is None:
            caller = self.message.caller
            names = [caller.user] if len(caller.user) >= _SHORTEST_ID else []
            self._names = [*names, caller.nickname] if weight(caller.nickname) >= _SHORTEST_NAME else names
        return self._names

    def named_at(self, text: str) -> int:
        return max([place_of(name, text) for name in self.names if name in text], default=-1)
