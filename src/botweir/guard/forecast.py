"""Where a budget's spend is heading."""

from typing import NamedTuple

from ..budget.meters import Meter
from ..budget.periods import DAY_MS
from ..budget.verdict import Budget, Reading
from .core import Core

_LATELY_MS = 7 * DAY_MS  # so that weekdays and weekends both count


class Forecast(NamedTuple):
    total: int  # at the period's end
    runs_out_at: int | None  # None: the limit lasts, or is reached already


async def forecast(core: Core, reading: Reading) -> Forecast:
    """If spend goes on as in the last week, with nobody slowed further."""
    meter, used, now = reading.budget.meter, reading.level.used, core.clock.now()
    calendar, span = core.rules.calendar.copy(), await core.store.reports.span()
    # Days before the bot's first spend were not quiet ones.
    first = max(meter.start, now - _LATELY_MS, span[0] if span else now)
    start = max(meter.start, calendar.window("day", min(first, now)).start)
    (lately,) = await core.store.levels([meter._replace(start=start)])
    elapsed = max(now - start, DAY_MS)  # one busy hour is no pace
    total = used + lately.used * max(0, meter.end - now) // elapsed
    is_heading_over = used < reading.limit < total
    return Forecast(total, now + (reading.limit - used) * elapsed // lately.used if is_heading_over else None)


async def month_in_money(core: Core) -> Reading:
    """All of this month's spend, whether or not a budget limits it."""
    meter = Meter((), (), (), "cost", *core.rules.calendar.window("month", core.clock.now()))
    (reading,) = await core.read([Budget("", "global", "month", meter, 0, 0, "exempt")])
    return reading


async def lasting_pools(core: Core) -> list[Reading]:
    """The whole bot's budgets that are monthly or paced."""
    pools = core.rules.pools(core.clock.now())
    return await core.read([pool for pool in pools if pool.limit and (pool.pace or pool.period == "month")])
