"""The import that runs beside a live AstrBot. A fault becomes a problem, and the bot carries on."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..common.problems import log
from ..common.text import BotweirError, Text
from ..settings import last_good
from ..weir import Weir
from . import old_history, old_settings
from .files import Folder
from .merge import set_keys, take
from .takeover import Takeover, find_usage

_FIRST_RETRY_SECONDS = 1
_LAST_RETRY_SECONDS = 60

_WILL_RETRY = Text("{error} (botweir will try again.)", "{error}（botweir 稍后会重试。）")
_MEND_FORM = Text(
    "The old plugin's settings are imported once botweir's own have no mistake.",
    "修正 botweir 自己的配置后，才会导入旧插件的配置。",
)
_BROKE = Text("The import failed; the log has the cause.", "导入失败，原因见日志。")


class Startup:
    def __init__(self, weir: Weir, astrbot_data: Path) -> None:
        """Make this before the weir meters a call."""
        self.ready = asyncio.Event()  # the old settings and today's usage are in force, if they can be
        self._weir = weir
        self._astrbot_data = astrbot_data
        self._started = weir.clock.now()
        self._takeover: Takeover | None = None
        self._is_booked = False

    async def run(self) -> None:
        """Returns when nothing is left to import."""
        pause = _FIRST_RETRY_SECONDS
        try:
            while not await self._round():
                self.ready.set()
                await asyncio.sleep(pause)
                pause = min(2 * pause, _LAST_RETRY_SECONDS)
        except Exception:  # nobody awaits this task, so a bug must be told here
            log.exception("%s", _BROKE)
            self._weir.problems.report("import", _BROKE)
        finally:
            self.ready.set()

    async def _round(self) -> bool:
        """Try each step that is not done, so that one damaged file holds up nothing else."""
        with self._reporting("record"):
            self._takeover = self._takeover or Takeover(self._weir, self._started, meters_astrbot=True)
        takeover = self._takeover
        if takeover is None:
            return False
        record, history = takeover.record, None
        folder = await asyncio.to_thread(Folder.find, self._astrbot_data)
        if record.settings is None:
            with self._reporting("settings"):
                await self._take_settings(takeover, folder)
        if not record.history_taken:
            with self._reporting("history"):
                history = await asyncio.to_thread(old_history.read, folder)
        if history is not None or not self._is_booked:
            with self._reporting("usage"):
                await takeover.book(await asyncio.to_thread(find_usage, folder), history, self.ready)
                self._is_booked = True
        return record.settings is not None and record.history_taken and self._is_booked

    async def _take_settings(self, takeover: Takeover, folder: Folder) -> None:
        weir = self._weir
        if found := await asyncio.to_thread(old_settings.read, folder, weir.settings):
            # A value with a mistake is not in force, and would be taken for one that was never set.
            if last_good.PROBLEM in weir.problems.current:
                raise BotweirError(_MEND_FORM)
            await take(weir, [found], set_keys(weir.settings, written=False))
        takeover.settings_taken(found)

    @contextmanager
    def _reporting(self, step: str) -> Iterator[None]:
        try:
            yield
        except BotweirError as error:
            self._weir.problems.report(f"import/{step}", _WILL_RETRY.format(error=error.text))
        else:
            self._weir.problems.clear(f"import/{step}")
