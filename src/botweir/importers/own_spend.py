"""When botweir itself was metering. The ledger says so exactly, however the process ended."""

from collections.abc import Awaitable, Callable

from ..store.base import Reports
from .statistics import Span


async def own_spend(reports: Reports, window: Span) -> Span | None:
    """The times of the first and the last call within the window."""
    span = await reports.span()
    if span is None:
        return None
    start, end = max(window[0], span[0]), min(window[1], span[1])

    async def any_within(first: int, last: int) -> bool:
        return bool(await reports.totals("purpose", first, last + 1))

    if start > end or not await any_within(start, end):
        return None
    first = await _nearest(start, end, lambda at: any_within(start, at))
    return first, await _nearest(end, first, lambda at: any_within(at, end))


async def _nearest(near: int, far: int, holds: Callable[[int], Awaitable[bool]]) -> int:
    """The instant closest to `near` at which `holds`, given that it does from there to `far`."""
    if await holds(near):
        return near
    while abs(far - near) > 1:
        middle = (near + far) // 2
        near, far = (near, middle) if await holds(middle) else (middle, far)
    return far
