"""A month of made-up calls that obey the demo's limits."""

from collections.abc import Iterator
from datetime import timedelta
from itertools import accumulate
from random import Random

from ....budget.meters import Call, Purpose
from ....budget.periods import HOUR_MS
from ....budget.rules import Rules
from ....llm.usage import Usage
from . import cast, prompts

DAYS = 30

# How busy each hour of the clock is.
_HOURS = (5, 3, 1, 0.4, 0.2, 0.3, 1, 2, 4, 5, 6, 7, 10, 8, 6, 6, 6, 7, 9, 11, 14, 15, 13, 9)
# Purpose, model, usual prompt and output, and how often.
_KINDS = (
    (Purpose.CHAT, cast.MAIN, 6500, 380, 66),
    (Purpose.TOOL, cast.MAIN, 8000, 160, 16),
    (Purpose.CAPTION, cast.VISION, 2200, 140, 7),
    (Purpose.PLUGIN, cast.CHEAP, 5000, 400, 6),
    (Purpose.EMBEDDING, cast.EMBEDDING, 900, 0, 3),
    (Purpose.COMPRESSION, cast.CHEAP, 16000, 900, 2),
)
_KIND_WEIGHTS = list(accumulate(kind[-1] for kind in _KINDS))


def made_up_calls(rules: Rules, now: int) -> list[Call]:
    random, calendar, calls = Random(1), rules.calendar, list[Call]()
    for days_ago in range(DAYS, -1, -1):
        day = calendar.day_of(now) - timedelta(days=days_ago)
        start, end = calendar.start_of(day), min(now, calendar.start_of(day + timedelta(days=1)))
        hours = {at: _HOURS[calendar.local(at).hour] for at in range(start, end, HOUR_MS)}
        # Busier at weekends, and growing through the month.
        trend = (1.25 if day.weekday() >= 5 else 1) * (1 - days_ago / DAYS / 3)
        for group in cast.GROUPS:
            share = group.appetite * trend * random.uniform(0.7, 1.3) if days_ago else group.today
            drafts = list(_drafts(random, group, share * group.limit))
            times = sorted(
                random.randrange(hour, min(end, hour + HOUR_MS))
                for hour in random.choices(list(hours), list(hours.values()), k=len(drafts))
            )
            for at, draft in zip(times, drafts, strict=True):
                call = draft._replace(id=f"demo-{len(calls)}", at=at, day_start=start)
                calls.append(
                    rules.prices.of(call.model).priced(call, Usage(call.input, call.cached, call.output))
                )
    return calls


def _drafts(random: Random, group: cast.Group, demand: float) -> Iterator[Call]:
    """A day's calls in order, still without their ids, times and costs."""
    members = [cast.member_id(group, number) for number in range(1, group.members + 1)]
    # A few people do most of the talking.
    talk = list(accumulate(1 / rank for rank in range(2, group.members + 2)))
    used = 0
    while used < min(demand, group.limit + cast.FALLBACK_TOKENS):
        [(purpose, model, prompt, output, _)] = random.choices(_KINDS, cum_weights=_KIND_WEIGHTS)
        [user] = random.choices(members, cum_weights=talk)
        prompt, output = (int(size * random.lognormvariate(-0.1, 0.45)) for size in (prompt, output))
        has_history, trimmed = purpose in (Purpose.CHAT, Purpose.TOOL), 0
        if has_history and group is cast.CAPPED and random.random() < 0.4:
            prompt, trimmed = min(prompt, group.limit // 200), random.randrange(2000, 12_000)
        if has_history and group is prompts.LONG_WINDED:
            prompt *= 6
        cached = int(prompt * random.uniform(0.4, 0.9)) if has_history and random.random() < 0.8 else 0
        call = Call(
            id="",
            at=0,
            day_start=0,
            account=str(group.id),
            user=str(user),
            model=cast.CHEAP if used >= group.limit and model == cast.MAIN else model,
            purpose=purpose,
            input=prompt - cached,
            cached=cached,
            output=output,
            cost=None,
            estimated=random.random() < 0.01,
            trimmed=trimmed,
            excerpt=random.choice(cast.QUESTIONS),
            nickname=cast.member_name(user),
            group_name=group.name,
            inferred=True,
        )
        if purpose == Purpose.PLUGIN:
            call = call._replace(plugin=prompts.MEMORY)
        if group is prompts.LISTENED_TO and model == cast.MAIN and random.random() < 0.85:
            call = call._replace(
                plugin=prompts.LISTENER, purpose=Purpose.PLUGIN, user="", nickname="", excerpt=""
            )
        yield prompts.with_prompt(random, group, call)
        used += prompt + output
