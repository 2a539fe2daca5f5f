"""Reading the arguments and the answers of AstrBot's providers."""

import traceback
from collections.abc import Mapping, Sequence
from typing import Any

from astrbot.core.provider.modalities import sanitize_contexts_by_modalities

from ...llm.usage import Usage, parse_usage

_TEXTS = ("prompt", "system_prompt", "extra_user_content_parts")
_MEDIA = {"image_urls": "image", "audio_urls": "audio"}
# What AstrBot's providers call the vendor's answer.
_ANSWERS = ("completion", "result", "response")
_OUTPUT_CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


def besides_contexts(kwargs: Mapping[str, Any]) -> list[object]:
    """All else that is sent, in a form that can be weighed."""
    tools = getattr(kwargs.get("func_tool"), "tools", ())
    results = kwargs.get("tool_calls_result") or []
    return [
        [kwargs.get(name) for name in _TEXTS],
        [{"type": "image"} for name in _MEDIA for _ in kwargs.get(name) or ()],
        # A schema is quicker to spell out than to walk, and its punctuation is sent too.
        [(tool.name, tool.description, str(tool.parameters)) for tool in tools],
        [result.to_openai_messages() for result in (results if isinstance(results, list) else [results])],
    ]


def output_cap(provider: Any) -> int | None:
    body = provider.provider_config.get("custom_extra_body")
    caps = (body.get(name) for name in _OUTPUT_CAPS) if isinstance(body, dict) else ()
    return next((cap for cap in caps if isinstance(cap, int) and cap > 0), None)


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
    if moved.get("contexts") and modalities and not fits:
        moved["contexts"], _ = sanitize_contexts_by_modalities(moved["contexts"], modalities)
    return moved


def words(response: Any) -> object:
    return response.completion_text, response.reasoning_content


def usage(response: Any) -> Usage | None:
    """The vendor's own report where AstrBot kept it, since AstrBot drops thinking and some cache hits."""
    counted = response.usage
    own = counted and Usage(counted.input_other, counted.input_cached, counted.output)
    return larger(_reported(response.raw_completion), parse_usage(own))


def total(responses: Sequence[Any]) -> Usage | None:
    """An answer that was handed up through several providers counts once."""
    if not responses:
        return None
    distinct = {id(response): response for response in responses}
    columns = zip(*filter(None, map(usage, distinct.values())), strict=True)
    return parse_usage(Usage(*map(sum, columns)))


def larger(*reports: Usage | None) -> Usage | None:
    return max(filter(None, reports), key=lambda report: report.tokens, default=None)


def usage_behind(error: Exception) -> Usage | None:
    """AstrBot raises on an empty or filtered answer, which the vendor bills. Its frames still hold it."""
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    scopes = (
        frame.f_locals for frame in frames if ".provider.sources." in frame.f_globals.get("__name__", "")
    )
    return next(filter(None, (_reported(scope.get(name)) for scope in scopes for name in _ANSWERS)), None)


def _reported(answer: object) -> Usage | None:
    if gemini := getattr(answer, "usage_metadata", None):
        counts = {"prompt_tokens": gemini.prompt_token_count, "total_tokens": gemini.total_token_count}
        return parse_usage(counts | {"cached_tokens": gemini.cached_content_token_count})
    return parse_usage(getattr(answer, "usage", None))
