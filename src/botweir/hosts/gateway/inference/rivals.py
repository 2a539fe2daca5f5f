"""The check on what the clock suggests: whether a request fits another message as well, or better."""

from collections import deque

from .heard import CONVINCING, TELLING, Chat, Heard, Match
from .memory import KEPT_MS, Memory
from .progress import Progress
from .words import Prompt, place_of, weight, words_of

Matches = dict[Heard, Match]


class Rivals:
    def __init__(self, memory: Memory, progress: Progress) -> None:
        self._memory, self._progress, self._outstanding = memory, progress, progress.outstanding
        self._last_prompts: deque[tuple[int, Chat, str]] = deque(maxlen=4)

    def note(self, chat: Chat, prompt: Prompt, now: int) -> None:
        self._last_prompts.append((now, chat, prompt.near))

    def expire(self, now: int) -> None:
        while self._last_prompts and (now - self._last_prompts[0][0] > KEPT_MS or not self._memory):
            self._last_prompts.popleft()

    def of(
        self, leaders: list[Heard], said: set[str], matches: Matches, prompt: Prompt, now: int
    ) -> list[Heard]:
        """The other messages that the call may be for. `said` are the last leader's chat's words in it."""
        outstanding, leader = self._outstanding, leaders[-1]
        for ask in outstanding.like(leader) if leader in matches else ():
            if ask not in matches and (match := ask.match(prompt.turn)):
                matches[ask] = match
        pool = {*matches, *outstanding.wordless(), *self._memory.with_turn(prompt.turn)}
        if leader not in matches:
            pool.update(self._memory.named_in(prompt.turn))
        if not (pool := pool.difference(leaders)):
            return []
        is_named = any(one.named_at(prompt.near) >= 0 for one in leaders)
        rest = said - matches[leader].words if leader in matches else said  # such as its chat's log

        def is_rival(other: Heard) -> bool:
            if outstanding.may_call(other):
                could_be = self._may_make(other, leader, matches, prompt, now)
            else:  # we may be wrong to think that it is over
                could_be = not is_named and other.is_ask and other.chat is not leader.chat
                could_be = could_be and (
                    _outdoes(other, leader, matches)
                    or bool(self._shown_names(other, prompt, prompt.turn.text))
                )
            return (
                could_be
                and _fits_as_well(other, leader, matches, prompt)
                and _accounts_for(rest, other, matches)
            )

        rivals = sorted(filter(is_rival, pool), key=lambda one: -one.number)
        if any(one.chat is not leader.chat for one in (*leaders, *rivals)):
            return rivals
        # Within one chat, only a name or a "?" counts for more than the clock.
        is_unshown = leader.is_vague and leader not in matches and misfit(leader, prompt) >= 0
        if is_unshown and (shown := [one for one in rivals if one.marks and misfit(one, prompt) < 0]):
            return shown
        may_yield = not is_named and (leader in matches or leader.is_vague)
        return [one for one in rivals if may_yield and one.named_at(prompt.turn.text) >= 0]

    def narrowed(self, heards: list[Heard], matches: Matches, prompt: Prompt) -> list[Heard]:
        """Those that neither a name nor another's words rule out."""
        if len(heards) == 1:
            return heards
        if named := [(one, name) for one in heards for name in self._shown_names(one, prompt, prompt.near)]:
            heards = [
                other
                for other in heards
                if _may_be_named(other, prompt)
                or all(_could_bring(other, name, matches.keys() - {one}) for one, name in named)
            ]
        may_call = self._outstanding.may_call
        quoted = [one for one in heards if one in matches and matches[one].is_exact and may_call(one)]
        best = max(quoted, key=lambda one: weight(matches[one].words), default=None)
        if best is None and all(one.chat is heards[0].chat and one not in matches for one in heards):
            return [one for one in heards if one.marks and misfit(one, prompt) < 0] or heards
        if best is None or weight(matches[best].words) < TELLING:
            return heards
        return [one for one in heards if one is best or _fits_as_well(one, best, matches, prompt)]

    def _may_make(self, ask: Heard, leader: Heard, matches: Matches, prompt: Prompt, now: int) -> bool:
        """Whether this is a kind of call that the question may come to next."""
        # Its earlier call may have been taken for a neighbour's.
        if prompt.follows_tools and not any(_is_under_way(one) for one in ask.chat.asks):
            return ask in matches and leader not in matches
        if ask.refused_at and ask.was_named:  # a retry is the same request again
            return ask.named_at(prompt.near) >= 0
        seems_ignored = self._progress.is_free(ask) or self._progress.seems_ignored(ask, now)
        if seems_ignored and ask.habit != leader.habit:
            # A slow bot seems to ignore what it only answers late, so any sign of the question counts.
            is_borrowed = leader in matches and ask.brings is not None
            return ask in matches or is_borrowed or misfit(ask, prompt) < 0 or ask.named_at(prompt.near) >= 0
        return True

    def _shown_names(self, heard: Heard, prompt: Prompt, text: str) -> list[str]:
        """A name may also be a word of the bot's own, such as its owner's, which every chat's calls have."""
        return [
            name
            for name in heard.names
            if place_of(name, text) >= 0
            and (
                (name == heard.message.caller.user and name in prompt.turn.text)
                or not any(name in near for _, chat, near in self._last_prompts if chat is not heard.chat)
            )
        ]


def misfit(ask: Heard, prompt: Prompt) -> int:
    """For a message with no words: -1 if the turn has its "?" or its picture, 1 if it lacks its marks."""
    if ask.marks:
        return -1 if ask.marks in prompt.turn.text else 1
    return -(ask.hides_words and prompt.shows_attachment)


def _is_under_way(ask: Heard) -> bool:
    return bool(ask.calls or ask.is_tied) and not ask.is_settled


def _outdoes(other: Heard, leader: Heard, matches: Matches) -> bool:
    """Whether `other` is there in full, and `leader` only by the words that the two share."""
    theirs, ours = matches.get(other), matches.get(leader)
    return bool(theirs and ours and theirs.is_exact and not ours.is_exact and ours.words < theirs.words)


def _fits_as_well(other: Heard, leader: Heard, matches: Matches, prompt: Prompt) -> bool:
    """Whether `other` shows in the request too, and could have led to the words that speak for `leader`."""
    theirs, ours = matches.get(other), matches.get(leader)
    if ours is None:
        return theirs is not None or (other.is_vague and misfit(other, prompt) <= misfit(leader, prompt))
    if theirs is None and (other.body or not other.is_vague or misfit(other, prompt) > 0):
        return False
    said = theirs.words if theirs else set()
    lacking = ours.words - said
    if not lacking or (other.brings is None and (theirs is None or theirs.is_exact)):
        return True
    lacking.difference_update(other.added_words)
    if theirs or misfit(other, prompt) < 0:  # some bots add what they have overheard in its chat
        talk = [match.words for one, match in matches.items() if one.chat is other.chat and not one.is_ask]
        lacking.difference_update(*talk)
    if theirs and ours.is_exact and not theirs.is_exact:
        return not lacking
    return weight(lacking) <= 2 * weight(said - ours.words)


def _accounts_for(words: set[str], other: Heard, matches: Matches) -> bool:
    if other.brings is None or weight(words) < CONVINCING:
        return True
    said = [match.words for one, match in matches.items() if one.chat is other.chat]
    return weight(words.difference(*said, other.added_words)) < CONVINCING


def _may_be_named(heard: Heard, prompt: Prompt) -> bool:
    """Anyone can choose a nickname that is too short to prove anything."""
    nickname = heard.message.caller.nickname
    return heard.named_at(prompt.near) >= 0 or bool(nickname and nickname in prompt.near)


def _could_bring(other: Heard, name: str, company: set[Heard]) -> bool:
    """Anyone can type another's name, take it, or quote it. `company` is what else the request holds."""
    spelling = "".join(words_of(name)) or name
    return other.brings is None or any(
        spelling in "".join([*one.words, *one.added_words, one.message.text, one.message.caller.nickname])
        for one in (other, *company)
        if one.chat is other.chat
    )
