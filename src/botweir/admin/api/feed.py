"""What needs the operator's eye: problems, work in progress, refusals and switches."""

import asyncio

from ...budget.periods import DAY_MS
from ...guard.activity import OBSERVED, REFUSALS
from ...guard.notices.reasons import reason
from ...store.base import ActivityLine
from ...weir import Weir
from . import shapes
from .lifted import lifted
from .month import is_whole_month
from .names import group_names
from .params import Params
from .shapes import Json

MOST_NOTES = 5000

_SHOWN = ("all", "refusals", "changes", "observed")


async def status(weir: Weir, params: Params) -> Json:
    language, store = params.language, weir.store
    return {
        "host": weir.host.name,
        "limits_http": weir.host.limits_http,
        "has_monthly_budget": any(map(is_whole_month, weir.rules.pools(weir.clock.now()))),
        "enabled": weir.settings.enabled,
        "now": weir.clock.now(),
        "timezone": str(weir.rules.calendar.zone),
        "currency": weir.settings.currency,
        "usd_rate": f"{weir.rules.prices.per_dollar.normalize():f}",
        "store": {"kind": "redis" if store.shared else "sqlite", "healthy": store.healthy},
        "problems": [
            {"key": key, "message": text.pick(language)} for key, text in weir.problems.current.items()
        ],
        "set_up": [
            {"key": step.key, "done": step.is_done, "message": step.text.pick(language)}
            for step in weir.host.set_up()
        ],
        "progress": [
            {"key": key, "message": text.pick(language), "done": done, "total": total}
            for key, (text, done, total) in weir.progress.items()
        ],
    }


async def activity(weir: Weir, params: Params, *, limit: int = 200) -> Json:
    reports, limit = weir.store.reports, min(params.count("limit", limit, 10**9), MOST_NOTES)
    show, wanted = params.choice("show", _SHOWN, "all"), shapes.folded(params.text("search"))
    notes = await weir.activity.recent(
        account=params.text("group_id"),
        user=params.text("user_id"),
        limit=MOST_NOTES if wanted or show != "all" else limit + 1,
    )
    if show != "all":
        notes = [note for note in notes if _topic(note) == show]
    if not wanted:
        notes = notes[: limit + 1]
    counts, names, nicknames = await asyncio.gather(
        reports.activity_counts(weir.clock.now() - DAY_MS),
        group_names(weir),
        reports.names(list({(note.account, note.user) for note in notes if note.user})),
    )

    def who(note: ActivityLine) -> Json:
        nickname = nicknames.get((note.account, note.user), "")
        return shapes.group_label(weir, note.account, names) | {"user_id": note.user, "nickname": nickname}

    def words(note: ActivityLine) -> Json:
        said = reason(weir, note)
        return who(note) | {"rule": note.rule, "en": said.en, "zh": said.zh}

    if wanted:
        notes = [note async for note in shapes.in_turns(notes) if shapes.matches(wanted, words(note))]
    shown, now = notes[:limit], weir.clock.now()
    return {
        "counts": counts,
        "more": len(notes) > limit,
        "notes": [
            {
                "at": note.at,
                "kind": note.kind.removeprefix(OBSERVED),
                "observed": note.kind.startswith(OBSERVED),
                "rule": note.rule,
                **who(note),
                "times": note.times,
                "until": None if is_lifted else note.until or None,
                "ended": is_lifted or 0 < note.until <= now,
                "reason": reason(weir, note).pick(params.language),
            }
            async for note, is_lifted in shapes.in_turns(zip(shown, await lifted(weir, shown), strict=True))
        ],
    }


def _topic(note: ActivityLine) -> str:
    if note.kind.startswith(OBSERVED):
        return "observed"
    return "refusals" if note.kind in REFUSALS else "changes"
