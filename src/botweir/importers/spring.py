"""A Spring Boot `application.yaml`, flattened as Spring does it: profiles, placeholders and relaxed names."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from ..common.text import Text
from ..settings.document import MOST_BYTES, Document
from .files import Damaged, read_bytes

SUFFIXES = (".yaml", ".yml")

_MOST_DOCUMENTS = 100
_MOST_PLACEHOLDERS = 100
_LONGEST_VALUE = 10_000
_SEPARATOR = re.compile(r"^---(?=\s|$)", re.MULTILINE)
# Maven replaces these when it builds the jar; until then the file is not YAML.
_MAVEN_TOKEN = re.compile(r"(?<=[:-] ) *(@[\w.-]+@\S*)")
_PLACEHOLDER = re.compile(r"\$\{([^${}:]+)(?::([^{}]*))?\}")
_PROFILE_NAME = re.compile(r"[\w.+-]+")

_TOO_MANY = Text("it holds more than 100 documents", "其中的文档超过 100 个")
_UNRESOLVED = Text(
    "{name} has no value here; set that environment variable, or write the value in the file",
    "{name} 没有值；请设置该环境变量，或把值直接写进文件",
)
_ENDLESS = Text("its placeholders refer to each other without end", "占位符互相引用，无法解析")
_WHICH_PROFILE = Text(
    "the file does not say plainly whether the profile {profile} is active; name the profiles with --profile",
    "无法从文件判断 profile {profile} 是否生效；请用 --profile 指定",
)


class Property(NamedTuple):
    path: Path
    key: str  # as it was written
    value: str


def relaxed(key: str) -> str:
    """`awaitTask`, `await-task` and `AWAIT_TASK` are one name."""
    return re.sub(r"[-_\s]", "", key).lower()


def read(path: Path, prefixes: tuple[str, ...], profiles: str | None) -> dict[str, Property]:
    """The properties under these relaxed prefixes, by relaxed name. Raises BotweirError."""
    documents = list(_documents(path))
    base = {
        name: item for document in documents if not _condition(document) for name, item in document.items()
    }
    if profiles is None:
        chosen = base.get("spring.profiles.active")
        profiles = os.environ.get("SPRING_PROFILES_ACTIVE") or (_resolve(chosen, base) if chosen else "")
    is_unknown = "@" in profiles  # chosen when the jar is built
    active = _names(profiles) or ["default"]
    for name in ("spring.profiles.include", *(f"spring.profiles.group.{relaxed(one)}" for one in active)):
        active += _names(_resolve(base[name], base)) if name in base else []

    def matters(document: Mapping[str, Property]) -> bool:
        return any(name.startswith(prefixes) for name in document)

    for sibling in _siblings(path, "*") if is_unknown else ():
        if any(map(matters, _documents(sibling))):
            raise Damaged(path, _WHICH_PROFILE.format(profile=sibling.stem.removeprefix(f"{path.stem}-")))
    for name in filter(_PROFILE_NAME.fullmatch, active):
        documents += (document for sibling in _siblings(path, name) for document in _documents(sibling))
    merged: dict[str, Property] = {}
    for document in documents:
        condition = _condition(document)
        if condition and matters(document) and (is_unknown or "(" in condition):
            raise Damaged(path, _WHICH_PROFILE.format(profile=condition[:100]))
        if not condition or _holds(condition, active):
            merged |= document
    return {
        name: item._replace(value=_resolve(item, merged))
        for name, item in merged.items()
        if name.startswith(prefixes)
    }


def _siblings(path: Path, profile: str) -> list[Path]:
    return [
        found for suffix in SUFFIXES for found in sorted(path.parent.glob(f"{path.stem}-{profile}{suffix}"))
    ]


def _documents(path: Path) -> Iterator[dict[str, Property]]:
    data = read_bytes(path, MOST_BYTES)
    # Only ASCII names and numbers are read, so comments may be in any encoding.
    text = data.decode(json.detect_encoding(data), "replace")
    parts = _SEPARATOR.split(_MAVEN_TOKEN.sub(r'"\1"', text))
    if len(parts) > _MOST_DOCUMENTS:
        raise Damaged(path, _TOO_MANY)
    line = 0
    for part in parts:
        padded = "\n" * line + part  # errors keep their line numbers
        values = Document(path, padded.encode(), is_ours=False).values
        line += part.count("\n")
        yield {relaxed(key): Property(path, key, value) for key, value in _flatten(values or {}, "")}


def _flatten(values: Mapping[str, object], prefix: str) -> Iterator[tuple[str, str]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        elif isinstance(value, list):
            yield prefix + key, ", ".join(map(str, value))
        elif value is not None:
            yield prefix + key, str(value)


def _names(profiles: str) -> list[str]:
    return [name.strip() for name in profiles.split(",") if name.strip()]


def _condition(document: Mapping[str, Property]) -> str:
    found = document.get("spring.config.activate.onprofile") or document.get("spring.profiles")
    return found.value if found else ""


def _holds(condition: str, active: list[str]) -> bool:
    choices = (choice.replace(" ", "").split("&") for choice in re.split("[,|]", condition))
    return any(
        all((name.lstrip("!") in active) != name.startswith("!") for name in names) for names in choices
    )


def _resolve(item: Property, known: Mapping[str, Property]) -> str:
    value = item.value
    for _ in range(_MOST_PLACEHOLDERS):
        found = _PLACEHOLDER.search(value) if len(value) < _LONGEST_VALUE else None
        if not found:
            return value
        name, fallback = found[1].strip(), found[2]
        if other := known.get(relaxed(name)):
            fallback = other.value
        filled = os.environ.get(name, fallback)
        if filled is None:
            raise Damaged(item.path, _UNRESOLVED.format(name=found[0]), item.key)
        value = value[: found.start()] + filled + value[found.end() :]
    raise Damaged(item.path, _ENDLESS, item.key)
