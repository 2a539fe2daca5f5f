"""What every part of a running weir shares."""

from collections.abc import Callable, Sequence
from pathlib import Path

from ..budget.rules import Rules
from ..budget.verdict import Budget, Reading
from ..common.problems import Problems
from ..common.text import Text
from ..host import Host
from ..settings.model import Settings
from ..store.connect import make_store
from .activity import Activity
from .clock import Clock
from .once import Once


class Core:
    def __init__(self, settings: Settings, data_dir: Path, host: Host, wall_ns: Callable[[], int]) -> None:
        self._adopt(settings)
        self.data_dir = data_dir
        self.host = host
        self.problems = Problems()
        self.progress: dict[str, tuple[Text, int, int]] = {}  # background work: what, done, total
        self.clock = Clock(wall_ns, self.problems)
        self.store = make_store(settings.store, data_dir, self.problems, self.clock.wall)
        self.activity = Activity(self.store, self.clock.now)
        self.once = Once(self.store, self.clock.wall)

    def _adopt(self, settings: Settings) -> None:
        self.rules = Rules(settings)
        self.settings = settings

    async def read(self, budgets: Sequence[Budget]) -> list[Reading]:
        levels = await self.store.levels([budget.meter for budget in budgets]) if budgets else []
        return list(map(Reading, budgets, levels))
