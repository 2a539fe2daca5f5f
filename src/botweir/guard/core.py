"""What every part of a running weir shares."""

from collections.abc import Callable, Sequence
from pathlib import Path

from ..budget.periods import Calendar, mistyped_zone
from ..budget.prices.tariffs import Tariff
from ..budget.rules import Rules
from ..budget.verdict import Budget, Reading
from ..common.problems import Problems
from ..common.text import Text
from ..host import Host
from ..settings.model import Settings
from ..store.connect import make_store
from .activity import Activity
from .clock import Clock
from .histories import Histories
from .once import Once
from .periods import Periods
from .roles import Roles

_NO_SUCH_ZONE = Text(
    "TZ={name} is not a time zone, so days may begin at the wrong hour. Use a name such as Asia/Shanghai, "
    "there or in the `timezone` setting.",
    "TZ={name} 不是有效的时区，每日刷新的时间可能不对。请在 TZ 或“时区”设置中填写 Asia/Shanghai 这样的名称。",
)


class Core:
    def __init__(self, settings: Settings, data_dir: Path, host: Host, wall_ns: Callable[[], int]) -> None:
        self.data_dir = data_dir
        self.host = host
        self.problems = Problems()
        self.progress: dict[str, tuple[Text, int, int]] = {}  # background work: what, done, total
        self.clock = Clock(wall_ns, self.problems, data_dir)
        self.store = make_store(settings.store, data_dir, self.problems, self.clock.wall)
        self.activity = Activity(self.store, self.clock.now)
        self.once = Once(self.store, self.clock.wall)
        self.periods = Periods(self.store)
        self.roles = Roles()
        self.histories = Histories(self.clock.now, lambda: self.rules)
        self._adopt(settings)
        self.priced_by = self.rules.prices.version  # the prices that the ledger was last brought in line with

    def _adopt(self, settings: Settings) -> None:
        self._zone = settings.timezone or self.host.timezone()
        self.rules = Rules(settings, Calendar(self._zone, settings.refresh_time, self.periods.begun))
        self.settings = settings
        if not self._zone and (name := mistyped_zone()):
            self.problems.report("zone", _NO_SUCH_ZONE.format(name=name))
        else:
            self.problems.clear("zone")

    async def _resume_periods(self) -> None:
        self.clock.open()
        await self.periods.open(self.rules.calendar.copy(), self.clock.now())
        self._adopt(self.settings)

    async def _sync_periods(self) -> None:
        if await self.periods.sync() or self._zone != (self.settings.timezone or self.host.timezone()):
            self._adopt(self.settings)
        await self.clock.keep()

    def tariff(self, model: str, seller: str = "") -> Tariff:
        return self.rules.prices.of(model, seller or self.host.seller(model))

    def note_spend(self, at: int) -> None:
        """From here on, no change of clock, zone or reset time begins the periods that hold `at` afresh."""
        self.clock.note_spend(at)
        self.periods.begin(self.rules.calendar, at)

    async def read(self, budgets: Sequence[Budget]) -> list[Reading]:
        levels = await self.store.levels([budget.meter for budget in budgets]) if budgets else []
        return list(map(Reading, budgets, levels))
