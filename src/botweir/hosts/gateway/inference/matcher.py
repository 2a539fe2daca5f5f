"""Finds the chat behind a call, and then the member. Where the evidence leaves two chats, it names neither.

The evidence, strongest first: whose words the request carries, whose name, and whose call is expected.
The last only suggests a chat: a bot may be late, so each other question that is still open is a rival.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from ....caller import Caller
from ....common.recent import Recent
from ....guard.chat.message import Message
from .heard import CONVINCING, TELLING, Chat, Heard, Match
from .memory import Memory
from .phrasing import Phrasing
from .progress import EXPECTED, OPEN, PAST, Progress
from .rivals import Rivals, misfit
from .words import Passage, Prompt, weight, words_of

# Where no call is expected, a chat's words must be convincing, or make up this share of the turn.
_CONVINCING_SHARE = 0.15
_MOST_SEARCHED = 3
_MOST_RIVALS = 32
_LOG_LENGTH = 400  # of a system prompt's end, where some bots put the chat
_TRIGGERS = 20


class Finding(NamedTuple):
    """With no `source`, the caller is unknown."""

    source: Heard | None = None  # the message that the call is for
    merged: Sequence[Heard] = ()  # other questions from its chat, which the same call answers
    is_for_chat: bool = False  # and for none of its members
    rivals: Sequence[Heard] = ()  # the call may be for any of them, and nothing decides
    is_doubtful: bool = False  # only the time singles `source` out: enough to refuse it, and not to charge it

    @property
    def is_sure(self) -> bool:
        return self.source is not None and not self.is_doubtful

    @property
    def candidates(self) -> list[Heard]:
        return [self.source, *self.rivals] if self.source else [*self.rivals]


class _Case:
    """What speaks for one chat."""

    __slots__ = ("foremost", "is_repeat", "matches", "stage", "words")

    def __init__(self) -> None:
        self.stage = PAST
        self.foremost: list[Heard] = []  # its messages at that stage
        self.matches: dict[Heard, Match] = {}
        self.words: set[str] = set()
        self.is_repeat = False  # one of them has sent this very turn before

    def add(self, heard: Heard, stage: int, match: Match | None = None) -> None:
        if match:
            self.matches[heard] = match
            self.words |= match.words
        if stage < self.stage:
            self.stage, self.foremost = stage, []
        if stage == self.stage and heard not in self.foremost:
            self.foremost.append(heard)

    @property
    def is_summary(self) -> bool:
        """Whether it takes several of its messages to account for the words."""
        return len(self.matches) > 1 and all(match.words != self.words for match in self.matches.values())

    @property
    def is_quoted(self) -> bool:
        """By its own words, or by those of an earlier message that it may itself be quoting."""
        may_quote = any(match.is_exact and weight(match.words) >= TELLING for match in self.matches.values())
        return any(heard in self.matches or (may_quote and heard.hides_words) for heard in self.foremost)


class Matcher:
    def __init__(self) -> None:
        self.progress = Progress()
        self.memory = Memory(self.progress.outstanding.close)
        self._rivals = Rivals(self.memory, self.progress)
        self._phrasing = Phrasing()
        # The bot's name or command, where the settings do not list it. Hashed, since it outlasts the text.
        self._triggers: Recent[int, bool] = Recent(_TRIGGERS)
        self._ask_triggers: Recent[int, bool] = Recent(_TRIGGERS)  # in messages that address it anyway

    def read(
        self,
        message: Message,
        texts: Sequence[str],
        account: str,
        has_more: bool = False,
        brings: str | None = "",
    ) -> Heard:
        heard = Heard(message, texts, account, has_more, brings)
        triggers = self._ask_triggers if heard.is_ask else self._triggers
        if triggers.newest and any(map(triggers.get, map(hash, heard.heads))):
            return Heard(replace(message, has_prefix=True), texts, account, has_more, brings)
        return heard

    def wait(self, heard: Heard, now: int, waited: int = 0) -> int:
        """For how long to keep this message, or its call's answer, from the bot before asking again."""
        return self.progress.wait(heard, self.memory.chats.get(heard.message.caller.chat), now, waited)

    def passed_on(self, heard: Heard, now: int) -> None:
        self.memory.add(heard, now)
        if heard.is_ask:
            self.progress.passed_on(heard, now)

    def expire(self, now: int) -> None:
        self.memory.expire(now)
        self.progress.expire(now)
        self._rivals.expire(now)

    def latest(self, caller: Caller, now: int) -> Heard | None:
        """The question behind a call that names its caller."""
        chat = self.memory.chats.get(caller.chat)
        asks = [ask for ask in chat.asks if caller.user in ("", ask.message.caller.user)] if chat else []
        return min(reversed(asks), key=lambda ask: self.progress.stage(ask, now), default=None)

    def find(self, prompt: Prompt, now: int, group: str = "") -> Finding:
        """With `group`, which the call has named, only the member is to be found."""
        cases, matches = self._cases(prompt, now)
        if group:
            cases = [case for case in cases if case.foremost[0].message.caller.account == group]
        if not cases:
            if not group:
                self._phrasing.note_unprompted(prompt.turn)
            # A bot may make anything of a word or two, such as its own name.
            asks = [ask for ask in self.progress.in_hand(now) if ask.is_short and not ask.calls]
            asks += [ask for ask in self.progress.outstanding.wordless() if misfit(ask, prompt) < 0]
            return Finding(
                rivals=[ask for ask in dict.fromkeys(asks) if group in ("", ask.message.caller.account)]
            )
        if len(cases) > 1:
            cases = _by_words(cases)
        if len(cases) > 1:
            cases = self._by_progress(cases, prompt)
        likely = self._within(cases[0], prompt) if len(cases) == 1 else Finding()
        leaders = [likely.source] if likely.source else [one for case in cases for one in case.foremost]
        others = self._rivals.of(leaders, cases[-1].words, matches, prompt, now)
        others = [one for one in others if not group or one.message.caller.account == group]
        left = self._rivals.narrowed([*leaders, *others], matches, prompt)

        if all(one.chat is left[0].chat for one in left):
            if likely.source not in left:
                if not any(self._is_open(one, now) for one in left):
                    return Finding(left[0], is_doubtful=True)
                cases = [self._case_of(left, matches, prompt, now)]
                likely = self._within(cases[0], prompt)
            return self._weighed(likely, cases[0], prompt, now)
        tied = [one for one in left if self._is_open(one, now)]
        self.progress.outstanding.tied(tied)
        if likely.source in left:
            # A refused question's retry is no reason to refuse a call that is more likely another's.
            rivals = [one for one in tied if one is not likely.source and not one.is_refused]
            return likely._replace(merged=(), rivals=rivals[:_MOST_RIVALS], is_doubtful=True)
        for case in cases:
            self._learn(case.foremost[-1], case)
        return Finding(rivals=tied[-_MOST_RIVALS:])

    def under_stops(self, finding: Finding, stopped: list[Heard]) -> tuple[Finding, list[Heard]]:
        """Stopped candidates get no benefit of the doubt, since nobody pays for a call that is refused.

        Also returns those whose chats may hear of the refusal.
        """
        if finding.source in stopped:
            return finding._replace(is_doubtful=False), stopped[:1]
        self.progress.outstanding.tied(stopped)
        if finding.source is None and stopped and len(stopped) == len(finding.rivals):
            return Finding(stopped[-1]), stopped
        return finding, stopped

    def called(self, heard: Heard, merged: Sequence[Heard], prompt: Prompt | None, now: int) -> None:
        is_step = not (prompt and (prompt.follows_tools or hash(prompt.near) == heard.last_request))
        self.progress.called(heard, merged, now, is_step=is_step)
        if prompt:
            heard.last_request = hash(prompt.near)
            heard.was_named = heard.named_at(prompt.near) >= 0
            if not heard.is_tied:
                self.memory.note_turn(heard, prompt.turn)
            self._rivals.note(heard.chat, prompt, now)

    # The chat

    def _cases(self, prompt: Prompt, now: int) -> tuple[list[_Case], dict[Heard, Match]]:
        in_hand, passage = self.progress.in_hand(now), prompt.turn
        matches, repeats = self.memory.search(passage), self.memory.with_turn(passage)
        newest = [one for one in in_hand[:8] if one not in matches]
        if not any(one.is_ask and match.is_exact and not one.is_settled for one, match in matches.items()):
            newest += self.memory.latest_talk()
        matches |= {one: match for one in newest if (match := one.match(passage))}
        vague = [ask for ask in in_hand if ask.is_vague]
        vague = [ask for ask in vague if not self.progress.seems_ignored(ask, now)] or vague
        vague += [
            ask
            for ask in self.progress.outstanding.wordless()
            if not (ask.body or ask in vague or (ask.is_answered and self.progress.is_free(ask)))
            and (misfit(ask, prompt) < 0 or ask.named_at(passage.text) >= 0)
        ]
        cases = self._gather(matches, repeats, vague, prompt, passage, now)
        if any(self._is_shown(case, prompt) for case in cases):
            return cases, matches
        passage = Passage(prompt.setting[-_LOG_LENGTH:])
        logged = {
            heard: match
            for heard, match in self.memory.search(passage).items()
            if match.is_exact and weight(match.words) >= TELLING
        }
        for ask in in_hand[:_MOST_SEARCHED]:
            if not ask.is_short and prompt.holds(ask.message.text.strip()[-40:]):
                logged[ask] = Match(set(ask.words), True)
        # Between two calls for a question, the bot may make one in words of its own.
        halfway = [ask for ask in in_hand if _is_halfway(ask, now)]
        return self._gather(logged, (), [*halfway, *vague], prompt, passage, now) or cases, matches | logged

    def _is_open(self, heard: Heard, now: int) -> bool:
        return self.progress.stage(heard, now) != PAST or self.progress.outstanding.may_call(heard)

    def _case_of(self, heards: list[Heard], matches: dict[Heard, Match], prompt: Prompt, now: int) -> _Case:
        case, repeats = _Case(), self.memory.with_turn(prompt.turn)
        for heard in heards:
            case.add(heard, self.progress.stage(heard, now), matches.get(heard))
            case.is_repeat |= heard in repeats
        return case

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

    def _is_job(self, ask: Heard, prompt: Prompt) -> bool:
        """Whether the turn has come by itself before, and holds the question's few words by chance."""
        return self._phrasing.is_unprompted(prompt.turn, ask) and ask.named_at(prompt.near) < 0

    def _weighed(self, finding: Finding, case: _Case, prompt: Prompt, now: int) -> Finding:
        """A scheduled job may start at any moment, so that a call was expected is no proof."""
        ask, turn = finding.source, prompt.turn
        if ask is None or not ask.is_ask:
            return finding
        # A command's name, such as "news", may stand in any request.
        if (match := case.matches.get(ask)) and (ask.body or weight(match.words) >= TELLING):
            if weight(case.words) < CONVINCING and self._is_job(ask, prompt):
                return self._doubted(finding)
            if match.head not in turn.line and not ask.is_vague and weight(match.words) >= TELLING:
                self._ask_triggers.put(hash(match.head), True)
            if match.is_exact and not match.words.isdisjoint(turn.words):
                self._phrasing.note_wrapping(turn, case.words)
        elif not (weight(case.words) >= CONVINCING or self._fits(ask, prompt)):
            goes_on = case.is_repeat or (
                (prompt.follows_tools or _is_halfway(ask, now))
                and not self._phrasing.is_unprompted(turn, ask)
            )
            if not (ask.is_proven and goes_on):
                self._phrasing.note_followed(ask, turn)
                return self._doubted(finding)
        ask.is_proven = True
        return finding

    def _doubted(self, finding: Finding) -> Finding:
        """The question's own call may be still to come."""
        self.progress.outstanding.tied([finding.source] if finding.source else [])
        return finding._replace(is_doubtful=True)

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
            case.add(heard, stages[heard], matches.get(heard))
            case.is_repeat |= heard in repeats and stages[heard] != PAST
        for chat, case in cases.items():
            # A summary of earlier talk is made for the question that the bot has in hand.
            if case.stage != EXPECTED and case.is_summary:
                for ask in chat.asks:
                    if self.progress.stage(ask, now) == EXPECTED and not ask.is_answered:
                        case.add(ask, EXPECTED)
        convincing = [case for case in cases.values() if _is_convincing(case, prompt, passage)]
        return convincing or [
            case for case in cases.values() if case.stage == OPEN and any(ask.is_ask for ask in case.foremost)
        ]

    def _by_progress(self, cases: list[_Case], prompt: Prompt) -> list[_Case]:
        stage = min(case.stage for case in cases)
        first = [case for case in cases if case.stage == stage]
        first = [case for case in first if case.is_quoted] or first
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
                    misfit(ask, prompt),
                    self.progress.outstanding.has_had_its_calls(ask),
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
    if said >= CONVINCING or said > _CONVINCING_SHARE * passage.weight:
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
