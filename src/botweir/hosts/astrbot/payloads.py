"""Reading the arguments and the answers of AstrBot's providers."""

import traceback
from collections.abc import Mapping, Sequence
from typing import Any

from ...common.text import Text
from ...llm.api import OUTPUT_CAPS
from ...llm.usage import Usage, parse_usage, sum_usage, usage_in
from ...llm.values import fields_of
from .patches import internal

_UNFITTED = Text(
    "the fallback model may be sent pictures that it cannot read", "回退模型可能收到它无法识别的图片"
)
_sanitize = internal("astrbot.core.provider.modalities:sanitize_contexts_by_modalities", _UNFITTED)

_TEXTS = ("prompt", "system_prompt", "extra_user_content_parts")
_BASES = ("api_base", "embedding_api_base", "rerank_api_base")
_MEDIA = {"image_urls": "image", "audio_urls": "audio"}
# What AstrBot's providers call the vendor's answer.
_ANSWERS = ("completion", "result", "response")


def besides_contexts(kwargs: Mapping[str, Any]) -> dict[str, object]:
    """All else that is sent, in a form that can be weighed."""
    results = kwargs.get("tool_calls_result") or []
    return {
        **{name: kwargs.get(name) for name in _TEXTS},
        "tools": list(map(tool_text, tools_in(kwargs.get("func_tool")))) or None,
        "": [
            [{"type": kind, "url": url} for name, kind in _MEDIA.items() for url in kwargs.get(name) or ()],
            [result.to_openai_messages() for result in (results if isinstance(results, list) else [results])],
        ],
    }


def tools_in(tool_set: object) -> Sequence[Any]:
    return getattr(tool_set, "tools", ())


def tool_text(tool: Any) -> str:
    """A schema is quicker to spell out than to walk, and its punctuation is sent too."""
    return f"{tool.name}{tool.description}{tool.parameters}"


def output_cap(provider: Any) -> int | None:
    body = provider.provider_config.get("custom_extra_body")
    caps = (body.get(name) for name in OUTPUT_CAPS) if isinstance(body, dict) else ()
    return next((cap for cap in caps if isinstance(cap, int) and cap > 0), None)


def seller(provider: Any) -> str:
    """The base URL that a provider's calls go to."""
    config = provider.provider_config
    return str(next(filter(None, map(config.get, _BASES)), ""))


def supports(provider: Any, modality: str) -> bool:
    modalities = provider.provider_config.get("modalities")
    return not modalities or modality in modalities


def fitted(kwargs: Mapping[str, Any], provider: Any, meant_for: Any) -> dict[str, Any]:
    """The same call, for another provider's own model and with only what it can take."""
    needs = {**_MEDIA, "func_tool": "tool_use"}
    unfit = {"model", *(name for name, modality in needs.items() if not supports(provider, modality))}
    moved = {name: value for name, value in kwargs.items() if name not in unfit}
    modalities, fitted_to = (p.provider_config.get("modalities") for p in (provider, meant_for))
    # An agent has fitted the conversation to its own provider, and fitting it again copies all of it.
    fits = kwargs.get("abort_signal") and fitted_to and set(fitted_to) <= set(modalities or ())
    if moved.get("contexts") and modalities and not fits and _sanitize:
        moved["contexts"], _ = _sanitize(moved["contexts"], modalities)
    return moved


def words(response: Any) -> object:
    return response.completion_text, response.reasoning_content


def usage(response: Any) -> Usage | None:
    """The vendor's own report where AstrBot kept it, since AstrBot drops thinking and some cache hits."""
    counted = response.usage
    own = counted and Usage(counted.input_other, counted.input_cached, counted.output)
    return larger(usage_in(fields_of(response.raw_completion)), parse_usage(own))


def total(responses: Sequence[Any]) -> Usage | None:
    """An answer that was handed up through several providers counts once."""
    distinct = {id(response): response for response in responses}
    return sum_usage(map(usage, distinct.values()))


def larger(*reports: Usage | None) -> Usage | None:
    return max(filter(None, reports), key=lambda report: report.tokens, default=None)


def reply_behind(error: Exception) -> object:
    """AstrBot raises on an empty or filtered reply, which the vendor bills. Only its frames still hold it."""
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    scopes = (
        frame.f_locals for frame in frames if ".provider.sources." in frame.f_globals.get("__name__", "")
    )
    replies = (fields_of(scope.get(name)) for scope in scopes for name in _ANSWERS)
    return next((reply for reply in replies if usage_in(reply) or "choices" in reply), None)
