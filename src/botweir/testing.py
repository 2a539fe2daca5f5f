"""For your own tests: a clock that moves only when it is told to."""

from datetime import datetime

__all__ = ["ManualClock"]


class ManualClock:
    """Pass it as `clock` to a `Weir` or a `Limiter`."""

    def __init__(self, start: str | datetime = "2027-03-10T12:00:00+00:00") -> None:
        self.set(start)

    def __call__(self) -> int:
        return self.ns

    def set(self, moment: str | datetime) -> None:
        """`moment` is a datetime or its ISO text. With no zone it is in local time."""
        when = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
        self.ns = round(when.timestamp() * 10**6) * 1000

    def advance(self, seconds: float) -> None:
        self.ns += round(seconds * 10**9)
