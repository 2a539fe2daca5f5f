"""A new install's first questions: whether to ask them, and what an answer would buy."""

import asyncio
from typing import NamedTuple

from ...budget.lots import GUESS
from ...budget.meters import NANO
from ...budget.periods import DAY_MS
from ...budget.prices.tariffs import Prices
from ...common.units import Purpose
from ...llm.usage import Usage
from ...settings.describe import describe
from ...settings.model import Settings
from ...settings.parse import SettingsError, parse
from ...store.base import Totals, Value
from ...weir import Weir
from . import shapes
from .params import Params
from .shapes import Json

_KEY = "welcomed"  # the upgrade of a used ledger sets it too
_LIFE_MS = 36_500 * DAY_MS
# People fill these in while they install, before they have chosen any limit.
_INSTALLING = ("language", "timezone", "admins")

_LATELY_DAYS = 30
_FEWEST_REPLIES = 20
_MOST_MODELS = 12
# With no history to go by: a conversation that has run for a while, and a few sentences in answer.
_USUAL_PROMPT, _USUAL_OUTPUT, _USUAL_CACHED = 40_000, 300, 0.5


class _Reply(NamedTuple):
    """A mean reply, before any new cap."""

    prompt: int = _USUAL_PROMPT
    output: int = _USUAL_OUTPUT
    cached: float = _USUAL_CACHED  # the share of the prompt
    beside: int = 0  # the money that went on everything else, for each reply
    a_day: int | None = None  # None: there is no history


async def welcome(weir: Weir, params: Params) -> Json:
    usual = Settings()
    has_chosen = any(
        getattr(weir.settings, field.key) != getattr(usual, field.key)
        for field in describe()
        if not (field.about.local or field.about.gateway_only or field.key in _INSTALLING)
    )
    return {"due": not (has_chosen or await weir.store.update([_KEY], lambda old, _: (None, bool(old[0]))))}


async def end_welcome(weir: Weir, params: Params) -> Json:
    params.only()
    await weir.store.update([_KEY], lambda _, now: ([Value("1", now + _LIFE_MS)], None))
    return {"due": False}


async def estimate(weir: Weir, params: Params) -> Json:
    """The replies a day that a monthly budget buys, with each model that the bot has."""
    now, calendar, trial = weir.clock.now(), weir.rules.calendar.copy(), _trial(weir.settings, params)
    prices = weir.rules.prices if trial.currency == weir.settings.currency else Prices(trial, calendar)
    month = calendar.window("month", now)
    a_day = None
    if trial.monthly_budget is not None:
        a_day = int(trial.monthly_budget * NANO) // round((month.end - month.start) / DAY_MS)

    start = calendar.window("day", now - _LATELY_DAYS * DAY_MS).start
    reply, models = await asyncio.gather(
        _mean_reply(weir, start, now), _models(weir, start, now, params.text("model"))
    )
    cap = trial.context_cap or -1
    prompt = min(reply.prompt, cap) if cap > 0 else reply.prompt
    cached = int(prompt * reply.cached)
    beside = int(reply.beside * prices.per_dollar / weir.rules.prices.per_dollar)

    def row(provider: str, model: str, seller: str) -> Json:
        cost, source = prices.of(model, seller).cost(Usage(prompt - cached, cached, reply.output), now)
        cost += beside
        return {
            "provider": provider,
            "model": model,
            "cost": shapes.money(cost),
            "guessed": source == GUESS,
            "replies": a_day // cost if cost and a_day is not None else None,
        }

    return {
        "a_day": None if a_day is None else shapes.money(a_day),
        "prompt": prompt,
        "output": reply.output,
        "replies_lately": reply.a_day,
        "models": [row(provider, model, weir.host.seller(model)) for provider, model in models],
    }


def _trial(settings: Settings, params: Params) -> Settings:
    keys = ("monthly_budget", "context_cap", "currency", "usd_rate")
    try:
        typed = parse({key: params.text(key) if params.has(key) else getattr(settings, key) for key in keys})
    except SettingsError:  # it is still being typed
        return settings.model_copy(update={"monthly_budget": None})
    return settings.model_copy(update={key: getattr(typed, key) for key in keys})


async def _mean_reply(weir: Weir, start: int, now: int) -> _Reply:
    spend = await weir.store.reports.totals("purpose", start, now + 1)
    replies = Totals.of(spend.pop(name, shapes.NO_SPEND) for name in (Purpose.CHAT, Purpose.IMPORTED))
    span, prompt = await weir.store.reports.span(), replies.input + replies.cached
    if replies.calls < _FEWEST_REPLIES or not (span and prompt):
        return _Reply()
    return _Reply(
        prompt // replies.calls,
        replies.output // replies.calls,
        replies.cached / prompt,
        sum(other.cost for other in spend.values()) // replies.calls,
        round(replies.calls * DAY_MS / max(DAY_MS, now - max(start, span[0]))),
    )


async def _models(weir: Weir, start: int, now: int, typed: str) -> list[tuple[str, str]]:
    """Each with the `fallback_provider_id` that reaches it, the most used first."""
    spend = await weir.store.reports.totals("model", start, now + 1)
    found = [(choice.id, choice.label or choice.id) for choice in await weir.host.providers()]
    if not weir.host.lists_every_provider:
        talkers = [model for model, totals in spend.items() if totals.output]
        listed = {"", *(model for _, model in found)}
        found += [(model, model) for model in dict.fromkeys([typed, *talkers]) if model not in listed]
    found.sort(key=lambda pair: (pair[1] != typed, -spend.get(pair[1], shapes.NO_SPEND).calls))
    return found[:_MOST_MODELS]
