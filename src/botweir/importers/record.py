"""What has been imported into a data folder, and which times its ledger already accounts for."""

import secrets
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from ..common.atomic import replace_file
from ..common.text import BotweirError, Text
from .statistics import Mark, Span

_FILE = "imports.json"
_METERED_UNTIL = "metered-until"

_DAMAGED = Text(
    "{path} is damaged or comes from a newer botweir, so nothing is imported. Deleting it counts nothing "
    "twice.",
    "{path} 已损坏或来自更新版本的 botweir，因此不做任何导入。删除该文件不会造成重复计数。",
)
_UNUSABLE = Text("{path} cannot be used: {error}", "无法读写 {path}：{error}")


def _new_id() -> str:
    return secrets.token_hex(8)


class BackfillJob(BaseModel):
    """Rows of AstrBot's statistics to book. It is saved first, so a second try makes the same batches."""

    id: str = Field(default_factory=_new_id)
    ids: Span
    today: int  # rows since then go first
    before: int


class Record(BaseModel):
    version: Literal[1] = 1
    id: str = Field(default_factory=_new_id)
    settings: str | None = None  # a digest of the old plugin's settings, once they were looked for
    history_taken: bool = False
    since: int = 0  # the latest start or import
    # Times from one start to the next, not yet searched for botweir's own calls.
    windows: list[Span] = []
    counted: list[Span] = []  # from the first of those calls to the last
    read: Span | None = None  # the time that AstrBot's statistics have supplied
    last_row: Mark | None = None
    # The times booked from each group's old history while AstrBot's statistics were not at hand.
    from_history: dict[str, Span] = {}
    jobs: list[BackfillJob] = []


class RecordFile:
    """Raises BotweirError, with the path, when a file cannot be read or written."""

    def __init__(self, data_dir: Path) -> None:
        self._path = data_dir / _FILE
        self._metered_until = data_dir / _METERED_UNTIL

    def load(self) -> Record:
        try:
            return Record.model_validate_json(self._path.read_bytes())
        except FileNotFoundError:
            return Record()
        except ValidationError:
            raise BotweirError(_DAMAGED.format(path=self._path)) from None
        except OSError as error:
            raise BotweirError(_UNUSABLE.format(path=self._path, error=error.strerror)) from None

    def save(self, record: Record) -> None:
        try:
            replace_file(self._path, record.model_dump_json().encode(), sync=True)
        except OSError as error:
            raise BotweirError(_UNUSABLE.format(path=self._path, error=error.strerror)) from None

    def metered_until(self) -> int:
        """No call of this node started later. 0: unknown."""
        try:
            return int(self._metered_until.read_bytes())
        except (OSError, ValueError):
            return 0

    def set_metered_until(self, at: int) -> None:
        try:
            self._metered_until.write_bytes(b"%d" % at)
        except OSError:
            # A stale time would have calls counted twice; an unknown one at worst leaves some out.
            with suppress(OSError):
                self._metered_until.unlink()
