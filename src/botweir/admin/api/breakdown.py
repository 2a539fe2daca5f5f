"""Where the money went: what prompts are made of, and what breaks the vendor's cache."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ...budget.lots import GUESS
from ...budget.meters import PromptSum
from ...guard.calls.prompts import BREAK, CAP_WRITTEN
from ...llm.parts import PARTS
from ...llm.usage import Usage
from ...store.base import Totals
from ...weir import Weir
from . import shapes
from .history import edges_of
from .params import Params
from .shapes import Json

_MOST_ROWS = 50


class Worth(NamedTuple):
    cost: int = 0
    is_guess: bool = False


class CacheBreak(NamedTuple):
    worth: Worth  # of the tokens as they were paid for, less their price from the cache
    tokens: int
    calls: int
    cause: str
    plugin: str
    last: int


async def breakdown(weir: Weir, params: Params) -> Json:
    reports, account = weir.store.reports, params.text("group_id")
    _, edges = await edges_of(weir, params)
    sums, models = await asyncio.gather(
        reports.prompts(edges[0], edges[-1], account), reports.totals("model", edges[0], edges[-1], account)
    )
    total, added = Totals.of(models.values()), Counter[tuple[str, str]]()
    for each in sums:
        if each.kind in PARTS and each.plugin:
            added[each.kind, each.plugin] += each.input
    return {
        "total": shapes.full_spend(total) | {"inferred_calls": total.inferred},
        "prompt": parts_of(sums),
        "added": [
            {"part": part, "plugin": plugin, "tokens": tokens}
            for (part, plugin), tokens in added.most_common(_MOST_ROWS)
        ],
        "cache_breaks": [break_row(found) for found in cache_breaks(weir, sums, models)[:_MOST_ROWS]],
    }


def parts_of(sums: Sequence[PromptSum]) -> dict[str, int]:
    return {part: sum(each.input for each in sums if each.kind == part) for part in PARTS}


def cache_breaks(weir: Weir, sums: Iterable[PromptSum], models: dict[str, Totals]) -> list[CacheBreak]:
    """Dearest first. A model that served nothing from a cache may have none, so its breaks cost nothing."""
    found: defaultdict[tuple[str, str], list[PromptSum]] = defaultdict(list)
    for each in sums:
        if each.kind.startswith(BREAK):
            found[each.kind.removeprefix(BREAK), each.plugin].append(each)
    breaks = (
        CacheBreak(
            worth(weir, (each for each in own if models.get(each.model, shapes.NO_SPEND).cached)),
            sum(each.input for each in own),
            sum(each.calls for each in own),
            *key,
            max(each.last for each in own),
        )
        for key, own in found.items()
    )
    return sorted(breaks, reverse=True)


def break_row(found: CacheBreak) -> Json:
    return {
        "cause": found.cause,
        "plugin": found.plugin or None,
        "calls": found.calls,
        "tokens": found.tokens,
        "cost": shapes.money(max(0, found.worth.cost)),
        "guessed": found.worth.is_guess,
    }


def worth(weir: Weir, sums: Iterable[PromptSum]) -> Worth:
    """At today's prices, fresh tokens and cached ones each at their own. Either count may be negative."""
    total, is_guess, now = 0, False, weir.clock.now()
    for each in sums:
        tariff, fresh = weir.tariff(each.model, each.seller), abs(each.input)
        # A price by the call is the same either way.
        base, source = tariff.cost(Usage(), now, each.calls)
        for count, usage in (
            (each.input, Usage(fresh, cache_write=fresh if each.kind == CAP_WRITTEN else 0)),
            (each.cached, Usage(cached=abs(each.cached))),
        ):
            cost = tariff.cost(usage, now, each.calls)[0] - base
            total += cost if count > 0 else -cost
        is_guess |= source == GUESS
    return Worth(total, is_guess)
