"""Settings as a form, and an operator's changes to them."""

import asyncio
import re
from collections.abc import Callable
from typing import Any

from ...budget.periods import DAY_MS
from ...budget.rules import Rules
from ...caller import is_group
from ...common.text import Language, Text
from ...host import Choice
from ...settings.budgets import GroupRow
from ...settings.describe import Described, describe
from ...settings.parse import Mistake, SettingsError, dump, parse
from ...weir import Weir
from .budget_status import caller_of
from .names import ask_for_groups, group_names
from .params import ApiError, Params
from .shapes import Json

_HIDDEN = "••••••"
_SECRET_NAME = re.compile(r"(key|token|secret|password)s?$")
_HOST = re.compile(r"[\w.-]+(:[0-9]{1,5})?(?=[/?,]|$)")
_LOCAL = Text("can be changed only in this node's own settings", "只能在本节点自己的配置中修改")
_STALE = Text(
    "Nothing was saved: {keys} changed elsewhere after you loaded it.",
    "未保存：{keys} 在你打开之后已在别处被修改。",
)
_MISTAKEN = Text("Nothing was saved. {mistakes}", "未保存。{mistakes}")


async def settings(weir: Weir, params: Params) -> Json:
    fields = [
        field for field in describe() if weir.host.uses_gateway_settings or not field.about.gateway_only
    ]
    values = dump(weir.settings)
    return {
        "fields": [_field(field, params.language) for field in fields],
        "values": {
            field.key: _without_secrets(values[field.key]) if field.about.local else values[field.key]
            for field in fields
        },
    }


async def _known_models(weir: Weir) -> list[Choice]:
    """The host's own providers, and the models that were used lately, priced or chosen."""
    settings, today = weir.settings, weir.rules.calendar.window("day", weir.clock.now())
    used = await weir.store.reports.totals("model", today.start - 30 * DAY_MS, today.end)
    names = {*used, *(row.model for row in settings.prices), settings.over_limit_policy.fallback_provider_id}
    own = await weir.host.providers()
    return [*own, *map(Choice, sorted(names - {"", *(choice.id for choice in own)}))]


async def choices(weir: Weir, params: Params) -> Json:
    host, reports, now = weir.host, weir.store.reports, weir.clock.now()
    providers, groups, commands, spenders = await asyncio.gather(
        host.providers() if host.lists_every_provider else _known_models(weir),
        ask_for_groups(host),
        host.commands(),
        reports.totals("account", weir.rules.calendar.window("day", now - 30 * DAY_MS).start, now + 1),
    )
    labels = dict.fromkeys([*sorted(spenders), *(group.id for group in groups)], "")
    labels |= {row.group_id: row.remark for row in weir.settings.groups if row.remark}
    labels |= await group_names(weir)
    return {
        "provider": [choice._asdict() for choice in providers],
        "providers_complete": host.lists_every_provider,
        "group": [{"id": key, "label": name} for key, name in labels.items() if is_group(key)],
        "command": [choice._asdict() for choice in commands],
        "plugin": [{"id": name, "label": ""} for name in sorted(host.plugins() or ())],
    }


async def change_settings(weir: Weir, params: Params) -> Json:
    """Keys are `daily_token_limit` or `event_limit.rate`; a list is replaced whole."""
    params.only("set", "expect", "dry_run")
    changes, expected = _flat(params.mapping("set")), _flat(params.mapping("expect"))
    local = {field.key for field in describe() if field.about.local}

    def edit(values: Json) -> None:
        # Not in `expect` either, or a password could be guessed at.
        if refused := [key for key in changes | expected if key.partition(".")[0] in local]:
            raise SettingsError([Mistake((key,), _LOCAL) for key in refused])
        _check_fresh(_flat(values), expected)
        for key, value in changes.items():
            section, dot, name = key.partition(".")
            if dot and isinstance(values.get(section), dict):
                values[section][name] = value
            else:
                values[key] = value

    return await _save(weir, params, edit, lambda mistake: mistake.key)


async def group(weir: Weir, params: Params) -> Json:
    """One group's own settings. Given `daily_token_limit`, the cap that `context_limit_05` would give."""
    account = params.text("group_id", required=True)
    values = _group_values(weir, account)
    trial = dict(values)
    if params.has("daily_token_limit"):
        trial["daily_token_limit"] = params.text("daily_token_limit")
    try:
        rows = parse({"groups": [trial]}).groups
    except SettingsError:
        cap = None
    else:
        rules = Rules(weir.settings.model_copy(update={"groups": rows}))
        cap = rules.share_cap(caller_of(weir, account))
    return {
        "fields": [_field(field, params.language) for field in describe(GroupRow)],
        "values": values,
        "global_limit": weir.settings.daily_token_limit,
        "context_cap": cap,
    }


async def change_group(weir: Weir, params: Params) -> Json:
    params.only("group_id", "set", "expect", "dry_run")
    account = params.text("group_id", required=True)

    def edit(values: Json) -> None:
        row = _group_values(weir, account)
        _check_fresh(row, params.mapping("expect"))
        rows, group_id = values["groups"], row["group_id"]
        index = next((i for i, old in enumerate(rows) if old["group_id"] == group_id), len(rows))
        rows[index : index + 1] = [row | params.mapping("set") | {"group_id": group_id}]

    return await _save(weir, params, edit, lambda mistake: str(mistake.path[-1]))


async def _save(
    weir: Weir, params: Params, edit: Callable[[Json], None], key_of: Callable[[Mistake], str]
) -> Json:
    """A dry run answers 200 whatever it finds: AstrBot's bridge drops the body of any other answer."""

    def checked(values: Json) -> None:
        edit(values)
        weir.admission.check_fallback(parse(values))

    dry_run = params.switch("dry_run")
    try:
        if dry_run:
            checked(dump(weir.settings))
        else:
            await weir.change_settings(checked)
    except SettingsError as error:
        mistakes = {key_of(mistake): mistake.reason.pick(params.language) for mistake in error.mistakes}
        refusal = ApiError(_MISTAKEN.format(mistakes=error.text), mistakes=mistakes, stale=[])
    except _Stale as error:
        refusal = ApiError(_STALE.format(keys=", ".join(error.args)), 409, mistakes={}, stale=error.args)
    else:
        return {"saved": not dry_run, "mistakes": {}, "stale": []}
    if not dry_run:
        raise refusal
    return {"saved": False, **refusal.details}


class _Stale(Exception):
    """Its arguments are the keys that no longer have the values that the sender saw."""


def _check_fresh(current: Json, expected: Json) -> None:
    if stale := [key for key, value in expected.items() if current.get(key) != value]:
        raise _Stale(*stale)


def _flat(values: Json) -> Json:
    flat: Json = {}
    for key, value in values.items():
        flat |= {f"{key}.{name}": v for name, v in value.items()} if isinstance(value, dict) else {key: value}
    return flat


def _group_values(weir: Weir, account: str) -> Json:
    row = weir.rules.group(account)
    if row:
        return row.model_dump(mode="json")
    return {field.key: field.default for field in describe(GroupRow)} | {"group_id": account}


def _field(field: Described, language: Language) -> Json:
    about = field.about
    return {
        "key": field.key,
        "kind": field.kind,
        "title": about.title.pick(language),
        "help": about.help.pick(language),
        "source": about.source,
        "local": about.local,
        "required": field.required,
        "default": field.default,
        "choices": field.choices,
        "fields": [_field(inner, language) for inner in field.fields],
    }


def _without_secrets(value: Any, key: str = "") -> Any:
    if value and _SECRET_NAME.search(key):
        return _HIDDEN
    if isinstance(value, dict):
        return {name: _without_secrets(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_without_secrets(item) for item in value]
    if not isinstance(value, str) or "://" not in value:
        return value
    # Only the scheme and host: a secret may sit in the user, the path or the query, escaped or not.
    scheme, _, rest = value.partition("://")
    user, _, address = rest.rpartition("@")
    found = None if "?" in user else _HOST.match(address)
    host = found[0] if found else ""
    return value if host == rest else f"{scheme}://{host}…"
