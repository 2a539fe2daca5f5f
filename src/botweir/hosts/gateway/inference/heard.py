"""One message that the bot was given, and how far the bot has got with it. Times are in milliseconds."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ....guard.chat.message import Message
from .words import LONGEST, Passage, clip, place_of, weight, words_of

# Words that weigh less, such as 你好 or "hello", may stand in any request.
TELLING = 8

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
    __slots__ = ("asks", "busy_since", "heard_at", "kept", "refused", "running", "served")

    def __init__(self) -> None:
        self.asks: deque[Heard] = deque(maxlen=32)
        self.kept = 0  # messages
        self.running = 0  # calls
        self.busy_since = 0
        self.served = 0  # the number of its newest question that has had a call
        self.heard_at = 0  # when someone last spoke, and not to the bot
        self.refused: Heard | None = None  # the last whose call was refused


class Heard:
    __slots__ = (
        "account",
        "body",
        "calls",
        "chat",
        "expected_until",
        "habit",
        "hides_words",
        "holds_until",
        "is_answered",
        "is_ask",
        "is_proven",
        "is_short",
        "is_vague",
        "keys",
        "message",
        "number",
        "refused_at",
        "running",
        "runs",
        "since",
        "sort",
        "variety",
        "words",
    )
    chat: Chat  # once it has been passed on

    def __init__(self, message: Message, texts: Sequence[str], account: str, *, has_more: bool) -> None:
        """`texts` are its runs of text. `has_more`: it also has a quote, a picture or the like."""
        is_long = len(message.text) > LONGEST or len(texts) > _MOST_RUNS
        self.message = replace(message, text=clip(message.text)) if is_long else message
        self.account = account
        self.runs: list[str] = []
        words: list[str] = []
        for text in [clip(" ".join(texts))] if is_long else texts:
            if run := words_of(text):
                self.runs.append(" ".join(run))
                words += run
        self.words, self.variety = words, len(set(words))
        self.is_ask = message.is_for_bot
        self.hides_words = has_more or is_long  # its request may have words that we did not see
        self.body, self.habit, self.sort, self.is_short, self.is_vague = "", 0, 0, False, False
        if self.is_ask:  # most messages are mere talk, and need none of this
            is_command = message.has_prefix or message.commands or message.addressed_by == "wake_word"
            self.body = "".join(words[1:] if is_command else words)
            self.is_short = weight(self.body[:TELLING]) < TELLING
            self.is_vague = bool(is_command or self.hides_words or not words)  # it may have none that we saw
            # Messages with one habit either all lead to a call, or all do not.
            first = words[0] if words else ""
            self.habit = hash((message.kind, first if is_command else message.text.strip()[:20]))
            self.sort = self.habit if is_command else hash(message.kind)  # the bot heeds these equally often
        self.keys: list[Key] | None = None  # under which it is filed, while it is kept
        self.number = 0  # in the order in which the bot got them
        self.since = 0  # when the bot last got something to do for it
        self.holds_until = 0  # look-alikes wait until then, at most
        self.expected_until = 0  # its next call should have come by then
        self.calls = self.running = self.refused_at = 0
        self.is_answered = False
        self.is_proven = False  # a call has been for it beyond doubt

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
        if len(words) > 3 and 4 * len(found) < self.variety * (1 if self.hides_words else 2):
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
        runs = [(stub + self.runs[0][len(first) :]).strip(), *self.runs[1:]]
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
    def names(self) -> list[str]:
        """What a bot may call its sender, if it is too long to turn up by chance."""
        caller = self.message.caller
        names = [caller.user] if len(caller.user) >= _SHORTEST_ID else []
        return [*names, caller.nickname] if weight(caller.nickname) >= _SHORTEST_NAME else names

    def named_at(self, text: str) -> int:
        return max((place_of(name, text) for name in self.names), default=-1)
