"""Conditions that the operator must hear about."""

import logging

from .text import Text

log = logging.getLogger("botweir")

_MOST = 100


class Problems:
    """Each problem is logged once and stays on the dashboard until it is cleared."""

    def __init__(self) -> None:
        self.current: dict[str, Text] = {}

    def report(self, key: str, text: Text) -> None:
        if self.current.get(key) == text:
            return
        self.current[key] = text
        if len(self.current) > _MOST:
            del self.current[next(iter(self.current))]
        log.warning("%s", text)

    def clear(self, key: str) -> None:
        self.current.pop(key, None)
