"""Choices that read well and still cannot work. A save refuses those that it would bring in."""

from collections.abc import Iterator

from ...common.text import Text
from ...settings.model import Settings
from ...settings.parse import Mistake, SettingsError
from ...weir import Weir

_SMALLEST_CAP = 200

_TINY_CAP = Text(
    "{cap} tokens hold hardly a sentence; for thousands, write {cap}k",
    "{cap} 个 token 连一两句话都放不下；如果指的是千，请写成 {cap}k",
)
_FOR_NOBODY = Text(
    "this tier is for nobody; name users, groups or roles", "这一行不适用于任何人；请填写用户、群或角色"
)


def check(weir: Weir, new: Settings) -> None:
    if mistakes := list(_mistakes(weir.settings, new)):
        raise SettingsError(mistakes)
    weir.admission.check_fallback(new)


def _mistakes(old: Settings, new: Settings) -> Iterator[Mistake]:
    old_caps = {old.context_cap, *(row.context_cap for row in old.groups)}
    caps = [((), new.context_cap), *((("groups", i), row.context_cap) for i, row in enumerate(new.groups))]
    for path, cap in caps:
        if cap and 0 < cap < _SMALLEST_CAP and cap not in old_caps:
            yield Mistake((*path, "context_cap"), _TINY_CAP.format(cap=cap))
    for index, tier in enumerate(new.tiers):
        if not (tier.users or tier.groups or tier.roles) and tier not in old.tiers:
            yield Mistake(("tiers", index, "users"), _FOR_NOBODY)
