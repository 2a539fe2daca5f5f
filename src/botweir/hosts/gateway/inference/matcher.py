"""Finds the chat behind a call, and then the member. Where the evidence leaves two chats, it names neither.

The evidence, strongest first: whose words the request carries, whose name, and whose call is expected.
"""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from ....caller import Caller
from ....common.recent import Recent
from ....guard.chat.message import Message
from .heard import TELLING, Chat, Heard, Match
from .memory import KEPT_MS, Memory
from .phrasing import Phrasing
from .progress import EXPECTED, OPEN, PAST, Progress
from .words import Passage, Prompt, place_of, weight, words_of

T = TypeVar("T")

# Where no call is expected, a chat's words must weigh this much, or make up this share of the turn.
_CONVINCING, _CONVINCING_SHARE = 24, 0.15
_MOST_SEARCHED = 3
_MOST_RIVALS = 8  # from one chat
_LOG_LENGTH = 400  # of a system prompt's end, where some bots put the chat
_TRIGGERS = 20


class Finding(NamedTuple):
    """With no `source`, the caller is unknown."""

    source: Heard | None = None  # the message that the call is for
    merged: Sequence[Heard] = ()  # other questions from its chat, which the same call answers
    is_for_chat: bool = False  # and for none of its members
    rivals: Sequence[Heard] = ()  # from several chats, between which nothing decides
    is_doubtful: bool = False  # only the time speaks for `source`: enough to refuse it, and not to charge it


class _Case:
    """What speaks for one chat."""

    __slots__ = ("foremost", "is_repeat", "matches", "stage", "words")

    def __init__(self) -> None:
        self.stage = PAST
        self.foremost: list[Heard] = []  # its messages at that stage
        self.matches: dict[Heard, Match] = {}
        self.words: set[str] = set()
        self.is_repeat = False  # one of them has sent this very turn before

    def add(self, heard: Heard, stage: int) -> None:
        if stage < self.stage:
            self.stage, self.foremost = stage, []
        if stage == self.stage and heard not in self.foremost:
            self.foremost.append(heard)

    @property
    def is_quoted(self) -> bool:
        """By its own words, or by those of an earlier message that it may itself be quoting."""
        may_quote = any(match.is_exact and weight(match.words) >= TELLING for match in self.matches.values())
        return any(heard in self.matches or (may_quote and heard.hides_words) for heard in self.foremost)


class Matcher:
    def __init__(self) -> None:
        self.memory = Memory()
        self.progress = Progress()
        self._phrasing = Phrasing()
        # The bot's name or command, where the settings do not list it. Hashed, since it outlasts the text.
        self._triggers: Recent[int, bool] = Recent(_TRIGGERS)
        self._last_prompts: deque[tuple[int, Chat, str]] = deque(maxlen=4)

    def read(self, message: Message, texts: Sequence[str], account: str, *, has_more: bool = False) -> Heard:
        heard = Heard(message, texts, account, has_more=has_more)
        if (
            self._triggers.newest
            and not heard.is_ask
            and any(map(self._triggers.get, map(hash, heard.heads)))
        ):
            message.has_prefix = True
            return Heard(message, texts, account, has_more=has_more)
        return heard

    def wait(self, heard: Heard, now: int) -> int:
        """For how long to keep this message, or its call's answer, from the bot before asking again."""
        return self.progress.wait(heard, self.memory.chats.get(heard.message.caller.chat), now)

    def passed_on(self, heard: Heard, now: int) -> None:
        self.memory.add(heard, now)
        self.progress.passed_on(heard, now)

    def expire(self, now: int) -> None:
        self.memory.expire(now)
        self.progress.expire(now)
        while self._last_prompts and (now - self._last_prompts[0][0] > KEPT_MS or not self.memory):
            self._last_prompts.popleft()

    def latest(self, caller: Caller, now: int) -> Heard | None:
        """The question behind a call that names its caller."""
        chat = self.memory.chats.get(caller.chat)
        asks = [ask for ask in chat.asks if caller.user in ("", ask.message.caller.user)] if chat else []
        return min(reversed(asks), key=lambda ask: self.progress.stage(ask, now), default=None)

    def find(self, prompt: Prompt, now: int, group: str = "") -> Finding:
        """With `group`, which the call has named, only the member is to be found."""
        cases = self._cases(prompt, now, group)
        if len(cases) > 1:
            cases = _by_words(cases)
        if len(cases) > 1:
            cases = self._by_names(cases, prompt)
        if len(cases) > 1:
            cases = self._by_progress(cases, prompt)
        if len(cases) == 1:
            return self._weighed(self._within(cases[0], prompt), cases[0], prompt, now)
        if not (cases or group):
            self._phrasing.note_unprompted(prompt.turn)
        rivals = [heard for case in cases if case.stage != PAST for heard in case.foremost[-_MOST_RIVALS:]]
        for case in cases:
            self._learn(case.foremost[-1], case)
        return Finding(rivals=rivals)

    def called(self, heard: Heard, merged: Sequence[Heard], prompt: Prompt | None, now: int) -> None:
        self.progress.called(heard, merged, now)
        if prompt:
            self.memory.note_turn(heard, prompt.turn)
            self._last_prompts.append((now, heard.chat, prompt.near))

    # The chat

    def _cases(self, prompt: Prompt, now: int, group: str) -> list[_Case]:
        in_hand, passage = self.progress.in_hand(now), prompt.turn
        matches, repeats = self.memory.search(passage), self.memory.with_turn(passage)
        matches |= {ask: match for ask in in_hand[:8] if ask not in matches and (match := ask.match(passage))}
        vague = [ask for ask in in_hand if ask.is_vague]
        vague = [ask for ask in vague if not self.progress.seems_ignored(ask, now)] or vague
        cases = self._gather(matches, repeats, vague, prompt, passage, now)
        if not any(self._is_shown(case, prompt) for case in cases):
            passage = Passage(prompt.setting[-_LOG_LENGTH:])
            matches = {
                heard: match
                for heard, match in self.memory.search(passage).items()
                if match.is_exact and weight(match.words) >= TELLING
            }
            for ask in in_hand[:_MOST_SEARCHED]:
                if not ask.is_short and prompt.holds(ask.message.text.strip()[-40:]):
                    matches[ask] = Match(set(ask.words), True)
            # Between two calls for a question, the bot may make one in words of its own.
            halfway = [ask for ask in in_hand if _is_halfway(ask, now)]
            cases = self._gather(matches, (), [*halfway, *vague], prompt, passage, now) or cases
        return [case for case in cases if not group or case.foremost[0].message.caller.account == group]

    def _is_shown(self, case: _Case, prompt: Prompt) -> bool:
        return bool(case.matches or case.is_repeat) or any(self._fits(ask, prompt) for ask in case.foremost)

    def _fits(self, ask: Heard, prompt: Prompt) -> bool:
        """Whether a request with none of this question's words is what the bot would make of it."""
        if ask.named_at(prompt.near) >= 0:
            return True
        phrasing, turn, text = self._phrasing, prompt.turn, ask.message.text.strip()
        if phrasing.is_unprompted(turn, ask):
            return False
        if ask.hides_words and (prompt.shows_attachment or (text and text in turn.text)):
            return True
        is_bare = not self.progress.is_free(ask) and phrasing.is_bare(turn, ask)
        return is_bare or phrasing.has_followed(turn, ask)

    def _weighed(self, finding: Finding, case: _Case, prompt: Prompt, now: int) -> Finding:
        """A scheduled job may start at any moment, so that a call was expected is no proof."""
        ask, turn = finding.source, prompt.turn
        if ask is None or not ask.is_ask:
            return finding
        # A command's name, such as "news", may stand in any request.
        if (match := case.matches.get(ask)) and (ask.body or weight(match.words) >= TELLING):
            if match.is_exact and not match.words.isdisjoint(turn.words):
                self._phrasing.note_wrapping(turn, case.words)
        elif not (weight(case.words) >= _CONVINCING or self._fits(ask, prompt)):
            goes_on = case.is_repeat or (
                (prompt.follows_tools or _is_halfway(ask, now))
                and not self._phrasing.is_unprompted(turn, ask)
            )
            if not (ask.is_proven and goes_on):
                self._phrasing.note_followed(ask, turn)
                return finding._replace(is_doubtful=True)
        ask.is_proven = True
        return finding

    def _gather(
        self,
        matches: dict[Heard, Match],
        repeats: Sequence[Heard],
        others: Sequence[Heard],
        prompt: Prompt,
        passage: Passage,
        now: int,
    ) -> list[_Case]:
        stages = {heard: self.progress.stage(heard, now) for heard in (*matches, *repeats)}
        # A question whose words are there comes before one in its chat that merely could be meant.
        # But a refused question may stay in the turn, with no answer to end it.
        spoken_for = {
            ask.chat
            for ask, match in matches.items()
            if ask.is_ask and stages[ask] != PAST and match.is_exact and not ask.running
            if not ask.refused_at or ask in repeats
        }
        stages |= {ask: self.progress.stage(ask, now) for ask in others if ask.chat not in spoken_for}
        if prompt.follows_tools:
            # Tools take as long as they like, and only a question that has had a call can have run any.
            halfway = [ask for ask in stages if ask.calls and not ask.running and stages[ask] != PAST]
            stages = dict.fromkeys(halfway, EXPECTED) or stages
        cases: dict[Chat, _Case] = {}
        for heard in _without_lookalikes(stages, matches):
            case = cases.get(heard.chat) or cases.setdefault(heard.chat, _Case())
            case.add(heard, stages[heard])
            case.is_repeat |= heard in repeats and stages[heard] != PAST
            if match := matches.get(heard):
                case.matches[heard] = match
                case.words |= match.words
        for chat, case in cases.items():
            # A summary of earlier talk is made for the question that the bot has in hand.
            if case.stage != EXPECTED and len(case.matches) > 1:
                for ask in chat.asks:
                    if self.progress.stage(ask, now) == EXPECTED and not ask.is_answered:
                        case.add(ask, EXPECTED)
        convincing = [case for case in cases.values() if _is_convincing(case, prompt, passage)]
        return convincing or [
            case for case in cases.values() if case.stage == OPEN and any(ask.is_ask for ask in case.foremost)
        ]

    def _by_names(self, cases: list[_Case], prompt: Prompt) -> list[_Case]:
        def is_shown(name: str, heard: Heard) -> bool:
            if place_of(name, prompt.near) < 0:
                return False
            # Anyone can type another's name or take it, and a nickname may be a word of the bot's own.
            user = heard.message.caller.user
            return not any(
                name in other.message.text
                or (name in other.message.caller.nickname and other.message.caller.user != user)
                for case in cases
                for other in (*case.foremost, *case.matches)
                if other.chat is not heard.chat
            ) and (
                name == user
                or not any(name in text for _, chat, text in self._last_prompts if chat is not heard.chat)
            )

        def is_named(case: _Case) -> bool:
            return case.stage != PAST and any(
                is_shown(name, one) for one in case.foremost for name in one.names
            )

        named = [case for case in cases if is_named(case)]
        # A chat whose own name is there too, if not beyond doubt, is not ruled out.
        return [
            case
            for case in cases
            if not named or any(heard.named_at(prompt.near) >= 0 for heard in case.foremost)
        ]

    def _by_progress(self, cases: list[_Case], prompt: Prompt) -> list[_Case]:
        first = _least(cases, lambda case: (case.stage, not case.is_quoted))
        if prompt.follows_tools or not all(
            self.progress.seems_done(ask) for case in first for ask in case.foremost
        ):
            return first
        # A question that we took to be queued may only be late.
        return [
            case
            for case in cases
            if case in first
            or (
                case.stage == OPEN
                and any(ask.is_ask and not ask.calls and ask in case.matches for ask in case.foremost)
            )
        ]

    # The member

    def _within(self, case: _Case, prompt: Prompt) -> Finding:
        matches, foremost = case.matches, case.foremost
        asks = [heard for heard in foremost if heard.is_ask]
        if not asks or case.stage == PAST:
            newest = max(foremost, key=lambda heard: heard.since)
            self._learn(newest, case)
            speakers = {heard.message.caller.user for heard in _fullest(foremost, matches)}
            is_ask = newest.is_ask or (len(speakers) == 1 and newest in matches and matches[newest].head)
            return Finding(newest, is_for_chat=not is_ask or len(speakers) > 1)
        if len(asks) == 1:
            return Finding(asks[0])
        quoted = _fullest([ask for ask in asks if ask in matches], matches)
        named = [ask for ask in asks if ask.named_at(prompt.turn.text) >= 0]
        if len({ask.body for ask in quoted}) > 1 and not named:
            named = quoted
        if named := [ask for ask in named if ask in quoted or ask.is_vague]:
            # The last to speak pays. If the bot asks again with the same turn, it is for the next.
            first, *merged = sorted(named, key=lambda ask: (ask.calls, -ask.number))
            merged = [ask for ask in merged if not ask.calls and (ask in quoted or ask.names != first.names)]
            return Finding(first, merged)
        return Finding(
            min(
                quoted or asks,
                key=lambda ask: (
                    ask.running,
                    -ask.named_at(prompt.setting),
                    _misfit(ask, prompt),
                    ask.since,
                    ask.number,
                ),
            )
        )

    def _learn(self, heard: Heard, case: _Case) -> None:
        if case.stage == PAST:
            return
        if heard.is_ask:
            self.progress.may_have_called(heard)
        elif len(case.matches) == 1 and heard in case.matches and (head := case.matches[heard].head):
            self._triggers.put(hash(head), True)


def _is_halfway(ask: Heard, now: int) -> bool:
    return bool(ask.calls) and not (ask.is_answered or ask.refused_at) and now < ask.holds_until


def _misfit(ask: Heard, prompt: Prompt) -> int:
    """For a message with no words: -1 if the turn has its "?" or its picture, 1 if it lacks its marks."""
    if marks := "" if ask.words else ask.message.text.strip():
        return -1 if marks in prompt.turn.text else 1
    return -(ask.hides_words and prompt.shows_attachment)


def _without_lookalikes(stages: dict[Heard, int], matches: dict[Heard, Match]) -> Iterable[Heard]:
    """Drop messages that merely share most words with one that is there in full, and as much expected."""
    exact = [heard for heard in stages if heard in matches and matches[heard].is_exact]
    if not exact or len(exact) == len(matches):
        return stages
    words, stage = (
        set().union(*(matches[heard].words for heard in exact)),
        min(map(stages.__getitem__, exact)),
    )
    return [
        heard
        for heard in stages
        if (match := matches.get(heard)) is None
        or match.is_exact
        or stages[heard] < stage
        or weight(match.words - words) >= TELLING
    ]


def _is_convincing(case: _Case, prompt: Prompt, passage: Passage) -> bool:
    if case.stage == EXPECTED or case.is_repeat:
        return True
    said = weight(case.words)
    if case.stage == PAST and not any(match.is_exact for match in case.matches.values()):
        return False
    if said >= _CONVINCING or said > _CONVINCING_SHARE * passage.weight:
        return True
    return case.stage == OPEN and any(heard.named_at(prompt.near) >= 0 for heard in case.foremost)


def _by_words(cases: list[_Case]) -> list[_Case]:
    """Drop each chat that leaves much more unexplained than the best does.

    So whoever repeats another chat's words explains the request as well as that chat does.
    """
    best = max(cases, key=lambda case: (weight(case.words), -case.stage))

    def stays(case: _Case) -> bool:
        if case is best or not (lacking := best.words - case.words):
            return True
        if case.stage < best.stage and any(heard.hides_words for heard in case.foremost):
            return True
        for heard in case.foremost:
            lacking.difference_update(words_of(heard.message.caller.nickname))
        return weight(lacking) <= 2 * weight(case.words - best.words)

    return [case for case in cases if stays(case)]


def _fullest(messages: list[Heard], matches: dict[Heard, Match]) -> list[Heard]:
    """Those whose words are not just a part of another's."""
    said = [matches[heard].words if heard in matches else set() for heard in messages]
    return [
        heard for heard, words in zip(messages, said, strict=True) if not any(words < more for more in said)
    ]


def _least(items: list[T], key: Callable[[T], tuple[int, bool]]) -> list[T]:
    least = min(map(key, items), default=None)
    return [item for item in items if key(item) == least]
