"""Whom their shares are holding back now."""

import json
from typing import NamedTuple

from ..budget.verdict import Reading
from ..caller import Caller
from .core import Core
from .pacing import Pacing

_LINES = 2000
MOST = 100


class Slowed(NamedTuple):
    caller: Caller
    share: Reading


async def slowed(core: Core, pacing: Pacing) -> list[Slowed]:
    """Of those who met their share most recently, heaviest first. A grant since then takes one off."""
    now, callers = core.clock.now(), dict[tuple[str, str, str], Caller]()
    for note in await core.activity.recent(limit=_LINES, holding='"share"'):
        if (
            note.until > now
            and len(callers) < MOST
            and (detail := json.loads(note.detail)).get("pace") == "share"
        ):
            plugin = detail["plugins"][0] if detail["scope"] == "plugin" else ""
            caller = core.roles.as_seen(Caller(note.account, note.user, plugin=plugin))
            callers["" if plugin else note.account, note.user, plugin] = caller
    shares = [
        (caller, budget)
        for caller in callers.values()
        for budget in await pacing.budgets(caller, now)
        if budget.pace == "share" and budget.mode == "enforced"
    ]
    readings = await core.read([budget for _, budget in shares])
    found = {
        caller: Slowed(caller, reading)
        for (caller, _), reading in zip(shares, readings, strict=True)
        if reading.state != "normal"
    }
    return sorted(found.values(), key=lambda one: -one.share.level.used)
