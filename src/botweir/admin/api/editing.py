"""Settings as a form, and an operator's changes to them."""

import asyncio
import copy
import re
from collections.abc import Callable, Sequence
from typing import Any

from ...budget.periods import DAY_MS
from ...budget.rows import bare
from ...budget.rules import Rules
from ...caller import is_group
from ...common.text import Language, Text
from ...host import Choice
from ...settings.budgets import GroupRow
from ...settings.describe import Described, describe
from ...settings.last_good import without_mistakes
from ...settings.merge import Clash, merged
from ...settings.model import Settings
from ...settings.parse import Mistake, SettingsError, dump, parse
from ...weir import Weir
from .budget_status import caller_of
from .checks import check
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
    host, values = weir.host, dump(weir.settings)
    is_used = {
        "http_limit": host.limits_http,
        "qq_platform_names": host.knows_platforms,
        "watch_clients": not host.uses_gateway_settings,
    }
    typed, mistakes = _not_in_force(weir)
    return {
        "fields": [_field(field, params.language) for field in fields if is_used.get(field.key, True)],
        "typed": typed,
        "mistakes": {mistake.key: mistake.reason.pick(params.language) for mistake in mistakes},
        "has_admins": bool(host.admins()),
        "values": {
            field.key: _without_secrets(values[field.key]) if field.about.local else values[field.key]
            for field in fields
        },
    }


def _not_in_force(weir: Weir) -> tuple[Json, Sequence[Mistake]]:
    """By key, what a mistake in the host's own form holds back, as it was typed there. Then the mistakes."""
    typed = weir.host.typed_settings()
    try:
        parse(typed)
    except SettingsError as error:
        typed, mistakes = dict(typed or {}), error.mistakes
    else:
        return {}, ()
    meant, in_force = _flat(dump(without_mistakes(typed))), _flat(dump(weir.settings))
    mistaken = {mistake.key.partition("[")[0] for mistake in mistakes}
    return {
        key: value
        for key, value in _flat(typed).items()
        if key in meant and not _is_local(key) and (key in mistaken or meant[key] != in_force[key])
    }, mistakes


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
    """Keys are `daily_token_limit` or `event_limit.rate`. A list is replaced whole, unless it is merged."""
    params.only("set", "expect", "merge", "dry_run")
    changes, expected = _flat(params.mapping("set")), _flat(params.mapping("expect"))
    # Whoever expects what was typed in the host's form has seen it, and so may write over it.
    typed, _ = _not_in_force(weir)
    retyped = [key for key in changes if key in typed and key in expected and expected[key] == typed[key]]

    def edit(values: Json) -> None:
        # Not in `expect` either, or a password could be guessed at.
        if refused := [key for key in changes | expected if _is_local(key)]:
            raise SettingsError([Mistake((key,), _LOCAL) for key in refused])
        current, seen = _flat(values), {key: old for key, old in expected.items() if key not in retyped}
        _put(values, changes)
        if params.switch("merge"):
            mine = parse(values)
            check(weir, mine)  # while the rows are numbered as the sender has them
            _put(values, _merge(seen, _flat(dump(mine)), current))
        else:
            _check_fresh(current, seen)

    def retype(new: Settings) -> None:
        form, values = copy.deepcopy(dict(weir.host.typed_settings() or {})), _flat(dump(new))
        _put(form, {key: values[key] for key in retyped})
        weir.host.retype_settings(form)

    return await _save(weir, params, edit, lambda mistake: mistake.key, retype if retyped else None)


async def group(weir: Weir, params: Params) -> Json:
    """One group's own settings. Given `daily_token_limit`, the cap that `context_limit_05` would give."""
    account, settings = params.text("group_id", required=True), weir.settings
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
        "global_limit": settings.daily_token_limit,
        "is_listed": not settings.limited_groups
        or bool({account, bare(account)} & {*settings.limited_groups}),
        "has_wake_words": bool(settings.wake_words) or not weir.host.uses_gateway_settings,
        "context_cap": cap,
    }


async def change_group(weir: Weir, params: Params) -> Json:
    params.only("group_id", "set", "expect", "merge", "dry_run")
    account, expected = params.text("group_id", required=True), params.mapping("expect")

    def edit(values: Json) -> None:
        row = _group_values(weir, account)
        rows, group_id = values["groups"], row["group_id"]
        mine = row | params.mapping("set") | {"group_id": group_id}
        if params.switch("merge"):
            (mine,) = dump(parse({"groups": [mine]}))["groups"]
            mine |= _merge(expected, mine, row)
        else:
            _check_fresh(row, expected)
        index = next((i for i, old in enumerate(rows) if old["group_id"] == group_id), len(rows))
        rows[index : index + 1] = [mine]

    return await _save(weir, params, edit, lambda mistake: str(mistake.path[-1]))


async def _save(
    weir: Weir,
    params: Params,
    edit: Callable[[Json], None],
    key_of: Callable[[Mistake], str],
    retype: Callable[[Settings], None] | None = None,
) -> Json:
    """A dry run answers 200 whatever it finds: AstrBot's bridge drops the body of any other answer."""
    dry_run = params.switch("dry_run")

    def checked(values: Json) -> None:
        edit(values)
        check(weir, new := parse(values))
        if retype and not dry_run:
            retype(new)

    try:
        if dry_run:
            checked(values := dump(weir.settings))
            in_force = parse(values) == weir.settings and not retype
        else:
            await weir.change_settings(checked)
            in_force = True
    except SettingsError as error:
        mistakes = {key_of(mistake): mistake.reason.pick(params.language) for mistake in error.mistakes}
        refusal = ApiError(_MISTAKEN.format(mistakes=error.text), mistakes=mistakes, stale=[])
    except _Stale as error:
        refusal = ApiError(_STALE.format(keys=", ".join(error.args)), 409, mistakes={}, stale=error.args)
    else:
        return {"saved": not dry_run, "in_force": in_force, "mistakes": {}, "stale": []}
    if not dry_run:
        raise refusal
    return {"saved": False, "in_force": False, **refusal.details}


class _Stale(Exception):
    """Its arguments are the keys that no longer have the values that the sender saw."""


def _check_fresh(current: Json, expected: Json) -> None:
    if stale := [key for key, value in expected.items() if current.get(key) != value]:
        raise _Stale(*stale)


def _merge(expected: Json, mine: Json, current: Json) -> Json:
    values, stale = {}, []
    for key in expected.keys() & mine.keys():
        try:
            values[key] = merged(key, expected[key], mine[key], current[key])
        except Clash:
            stale.append(key)
    if stale:
        raise _Stale(*sorted(stale))
    return values


def _is_local(key: str) -> bool:
    return any(field.about.local and field.key == key.partition(".")[0] for field in describe())


def _put(values: Json, flat: Json) -> None:
    for key, value in flat.items():
        section, dot, name = key.partition(".")
        if dot and isinstance(values.get(section), dict):
            values[section][name] = value
        else:
            values[key] = value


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
        "labels": field.labels(language),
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
