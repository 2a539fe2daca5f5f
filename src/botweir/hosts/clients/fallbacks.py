"""A request can only go to its own vendor, with its own key. So it falls back only if that has the model."""

import re
import time
from contextlib import suppress

from ...common.recent import Recent
from ...weir import Weir
from .wire import Wire

_REMEMBERED = 1000
_SOLD_SECONDS = 24 * 3600
_UNSOLD_SECONDS = 60  # the list may only have failed to arrive
_LONGEST_LIST = 16 << 20
_FAMILY = re.compile(r"(?:.*/)?[a-z]*")


class Fallbacks:
    def __init__(self, weir: Weir) -> None:
        self._weir = weir
        self._known: Recent[tuple[str, str], tuple[bool, float]] = Recent(_REMEMBERED)

    def model(self) -> str | None:
        provider = self._weir.settings.over_limit_policy.fallback_provider_id
        return self._weir.host.fallback_model(provider) if provider else None

    def is_sold(self, base_url: str, model: str) -> bool | None:
        """None: that is not known."""
        is_sold, until = self._known.get((base_url, model)) or (False, 0)
        return is_sold if time.monotonic() < until else None

    def note(self, base_url: str, model: str, *, is_sold: bool) -> None:
        seconds = _SOLD_SECONDS if is_sold else _UNSOLD_SECONDS
        self._known.put((base_url, model), (is_sold, time.monotonic() + seconds))


async def ask_vendor(wire: Wire, base_path: str, model: str, main_model: str) -> bool:
    """By its list of models, which is free. With no list, glm-4-flash is taken to be where glm-4-plus is."""
    listed = bytearray()
    with suppress(Exception):  # whatever the client raises, there is no list
        answer = await wire.send("GET", f"{base_path}models", None)
        try:
            while answer.status == 200 and len(listed) < _LONGEST_LIST and (packet := await answer.read()):
                listed += packet
        finally:
            await answer.close()
    if _lists(listed, model):
        return True
    # Some lists are cut short, or leave out free models.
    return _family(model) == _family(main_model) != "" and not _lists(listed, main_model)


def _lists(listed: bytearray, model: str) -> bool:
    return any(name.encode() in listed for name in (f'"{model}"', f'"models/{model}"'))


def _family(model: str) -> str:
    found = _FAMILY.match(model.lower())
    return found[0] if found else ""
