"""Messages for the admins that have not reached them yet, kept across restarts."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from ...common.atomic import replace_file
from ...common.problems import log
from ...common.text import Text

_MOST = 200
_UNUSABLE = Text(
    "{path} cannot be used, so a restart loses unsent alerts: {error}",
    "无法读写 {path}，未发出的提醒会在重启后丢失：{error}",
)


class _File(BaseModel):
    version: Literal[1] = 1
    texts: list[Text]
    read: dict[str, list[Text]] = {}  # by each admin, or given up for them


class Outbox:
    def __init__(self, data_dir: Path) -> None:
        self._path = data_dir / "unsent-alerts.json"
        self.texts: list[Text] = []
        self._read: dict[str, list[Text]] = {}

    def load(self) -> None:
        try:
            kept = _File.model_validate_json(self._path.read_bytes())
            self.texts, self._read = kept.texts, kept.read
        except FileNotFoundError:
            pass
        except (OSError, ValidationError) as error:
            log.warning("%s", _UNUSABLE.format(path=self._path, error=error))

    def add(self, text: Text) -> None:
        self._keep([*self.texts, text][-_MOST:])

    def unread(self, admin: str) -> list[Text]:
        return [text for text in self.texts if text not in self._read.get(admin, ())]

    def read_by_anyone(self) -> list[Text]:
        return [text for text in self.texts if any(text in read for read in self._read.values())]

    def mark(self, admin: str, texts: Sequence[Text]) -> None:
        """This admin is owed these no longer."""
        if news := [text for text in self.unread(admin) if text in texts]:
            self._read.setdefault(admin, []).extend(news)
            self._keep(self.texts)

    def prune(self, admins: Sequence[str]) -> None:
        """Forget what none of these is owed."""
        owed = {text for admin in admins for text in self.unread(admin)}
        if not owed.issuperset(self.texts):
            self._keep([text for text in self.texts if text in owed])

    def _keep(self, texts: list[Text]) -> None:
        self.texts = texts
        self._read = {admin: [text for text in read if text in texts] for admin, read in self._read.items()}
        try:
            if texts:
                replace_file(self._path, _File(texts=texts, read=self._read).model_dump_json().encode())
            else:
                self._path.unlink(missing_ok=True)
        except (OSError, ValueError) as error:  # the second is a name with half a character in it
            log.warning("%s", _UNUSABLE.format(path=self._path, error=error))
