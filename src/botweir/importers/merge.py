"""Laying another program's settings under the operator's own, and saying what happened."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from pydantic import BaseModel

from ..common.problems import log
from ..common.text import Text
from ..settings.model import Settings
from ..weir import Weir

_MOST_LISTED = 20
_LONGEST_VALUE = 120

_TAKEN = Text("Imported the settings of {source}: {keys}", "已导入 {source} 的配置：{keys}")
_NOTHING_NEW = Text("The settings of {source} change nothing.", "{source} 的配置没有带来任何变化。")
_KEPT = Text(
    "Already set in botweir, and left as they are: {keys}", "以下各项已在 botweir 中设置，保持不变：{keys}"
)


class FoundSettings(NamedTuple):
    source: str
    values: Mapping[str, Any]  # valid settings, as JSON values; only the keys that the source has
    notes: Sequence[Text]  # what differs from the way the source behaved


def say(weir: Weir, source: str, text: Text) -> None:
    log.info("%s", text)
    weir.activity.add_alone("import", source, en=text.en, zh=text.zh)


def listed(names: Iterable[str]) -> str:
    names = list(names)
    more = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED]) + (f", … (+{more})" if more > 0 else "")


def set_keys(settings: Settings, *, written: bool) -> set[str]:
    """The dotted keys that the operator has set.

    With `written`, every key in their file. A form holds all keys, so there only a changed value counts.
    """

    def of(section: BaseModel, prefix: str) -> Iterable[str]:
        for key, field in type(section).model_fields.items():
            value = getattr(section, key)
            if isinstance(value, BaseModel):
                yield from of(value, f"{prefix}{key}.")
            elif value != field.default or (written and key in section.model_fields_set):
                yield prefix + key

    return set(of(settings, ""))


async def take(weir: Weir, sources: Sequence[FoundSettings], own: set[str]) -> None:
    """Save every found value whose key is not in `own`, all or none."""
    merges = [_Merge(own) for _ in sources]

    def edit(values: dict[str, Any]) -> None:
        for merge, found in zip(merges, sources, strict=True):
            merge.section(values, found.values, "")

    await weir.change_settings(edit)
    for merge, (source, _, notes) in zip(merges, sources, strict=True):
        summary = _TAKEN if merge.taken else _NOTHING_NEW
        say(weir, source, summary.format(source=source, keys=listed(merge.taken)))
        for note in [*([_KEPT.format(keys=listed(merge.kept))] if merge.kept else []), *notes]:
            say(weir, source, note)


class _Merge:
    def __init__(self, own: set[str]) -> None:
        self._own = own
        self.taken: list[str] = []
        self.kept: list[str] = []

    def section(self, values: dict[str, Any], found: Mapping[str, Any], prefix: str) -> None:
        for key, value in found.items():
            name = prefix + key
            if name == "groups":
                self._groups(values[key], value)
            elif isinstance(value, dict):
                self.section(values[key], value, f"{name}.")
            elif value != values[key] and name in self._own:
                self.kept.append(name)
            elif value != values[key]:
                values[key] = value
                shown = json.dumps(value, ensure_ascii=False)
                self.taken.append(f"{name} = {shown[:_LONGEST_VALUE]}{'…' * (len(shown) > _LONGEST_VALUE)}")

    def _groups(self, rows: list[dict[str, Any]], found: Sequence[Mapping[str, Any]]) -> None:
        by_id = {row["group_id"]: row for row in rows}
        filled: dict[str, None] = {}
        for options in found:
            group = options["group_id"]
            if group not in by_id:
                rows.append(by_id.setdefault(group, {"group_id": group}))
            for key, value in options.items():
                if by_id[group].get(key) in (None, ""):
                    by_id[group][key] = value
                    filled[group] = None
                elif by_id[group][key] != value:
                    self.kept.append(f"groups[{group}].{key}")
        if filled:
            self.taken.append(f"groups ({listed(filled)})")
