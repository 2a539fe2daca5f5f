"""Messages for the admins that have not reached them yet, kept across restarts."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from ..common.atomic import replace_file
from ..common.problems import log
from ..common.text import Text

_MOST = 200
_UNUSABLE = Text(
    "{path} cannot be used, so a restart loses unsent alerts: {error}",
    "无法读写 {path}，未发出的提醒会在重启后丢失：{error}",
)


class _File(BaseModel):
    version: Literal[1] = 1
    texts: list[Text]


class Outbox:
    def __init__(self, data_dir: Path) -> None:
        self._path = data_dir / "unsent-alerts.json"
        self.texts: list[Text] = []

    def load(self) -> None:
        try:
            self.texts = _File.model_validate_json(self._path.read_bytes()).texts
        except FileNotFoundError:
            pass
        except (OSError, ValidationError) as error:
            log.warning("%s", _UNUSABLE.format(path=self._path, error=error))

    def add(self, text: Text) -> None:
        self._keep([*self.texts, text][-_MOST:])

    def remove(self, sent: Sequence[Text]) -> None:
        self._keep([text for text in self.texts if text not in sent])

    def _keep(self, texts: list[Text]) -> None:
        self.texts = texts
        try:
            if texts:
                replace_file(self._path, _File(texts=texts).model_dump_json().encode())
            else:
                self._path.unlink(missing_ok=True)
        except (OSError, ValueError) as error:  # the second is a name with half a character in it
            log.warning("%s", _UNUSABLE.format(path=self._path, error=error))
