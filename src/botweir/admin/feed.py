"""What needs the operator's eye: problems, work in progress, refusals and switches."""

import asyncio

from ..activity import OBSERVED
from ..budget.periods import DAY_MS
from ..weir import Weir
from . import shapes
from .params import Params
from .reasons import reason
from .shapes import Json

MOST_NOTES = 5000


async def status(weir: Weir, params: Params) -> Json:
    language, store = params.language, weir.store
    return {
        "host": weir.host.name,
        "enabled": weir.settings.enabled,
        "now": weir.clock.now(),
        "timezone": str(weir.rules.calendar.zone),
        "currency": weir.settings.currency,
        "store": {"kind": "redis" if store.shared else "sqlite", "healthy": store.healthy},
        "problems": [
            {"key": key, "message": text.pick(language)} for key, text in weir.problems.current.items()
        ],
        "progress": [
            {"key": key, "message": text.pick(language), "done": done, "total": total}
            for key, (text, done, total) in weir.progress.items()
        ],
    }


async def activity(weir: Weir, params: Params, *, limit: int = 200) -> Json:
    reports = weir.store.reports
    notes = await weir.activity.recent(
        account=params.text("group_id"),
        user=params.text("user_id"),
        limit=params.count("limit", limit, MOST_NOTES),
    )
    counts, names = await asyncio.gather(
        reports.note_counts(weir.clock.now() - DAY_MS), reports.group_names()
    )
    nicknames = await reports.names(list({(note.account, note.user) for note in notes if note.user}))
    return {
        "counts": counts,
        "notes": [
            {
                "at": note.at,
                "kind": note.kind.removeprefix(OBSERVED),
                "observed": note.kind.startswith(OBSERVED),
                "rule": note.rule,
                **shapes.group_label(weir, note.account, names),
                "user_id": note.user,
                "nickname": nicknames.get((note.account, note.user), ""),
                "times": note.times,
                "until": note.until or None,
                "reason": reason(weir, note).pick(params.language),
            }
            async for note in shapes.in_turns(notes)
        ],
    }
