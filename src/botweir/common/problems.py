"""Conditions that the operator must hear about."""

import logging

from .text import Text

log = logging.getLogger("botweir")

_MOST = 100


class Problems:
    """Each problem is logged once and stays on the dashboard until it is cleared."""

    def __init__(self) -> None:
        self.current: dict[str, Text] = {}
        self._urgent: set[str] = set()

    @property
    def urgent(self) -> dict[str, Text]:
        return {key: text for key, text in self.current.items() if key in self._urgent}

    def report(self, key: str, text: Text, *, urgent: bool = False) -> None:
        """An `urgent` problem cannot wait until someone opens the dashboard: admins hear of it in chat."""
        if urgent:
            self._urgent.add(key)
        if self.current.get(key) == text:
            return
        self.current[key] = text
        if len(self.current) > _MOST:
            self.clear(next(iter(self.current)))
        log.warning("%s", text)

    def clear(self, key: str) -> None:
        self.current.pop(key, None)
        self._urgent.discard(key)

    def clear_all(self, *prefixes: str) -> None:
        for key in [key for key in self.current if key.startswith(prefixes)]:
            self.clear(key)
