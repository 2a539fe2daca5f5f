"""Groups' real names. Many QQ clients put none in their messages, so the ledger never learns them."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

from ...host import Choice, Host
from ...weir import Weir

_last_heard: WeakKeyDictionary[Host, dict[str, str]] = WeakKeyDictionary()


async def ask_for_groups(host: Host) -> Sequence[Choice]:
    """This may wait seconds for QQ, so views use what was last heard."""
    groups = await host.groups()
    _last_heard.setdefault(host, {}).update((group.id, group.label) for group in groups if group.label)
    return groups


async def group_names(weir: Weir) -> dict[str, str]:
    return await weir.store.reports.group_names() | _last_heard.get(weir.host, {})
