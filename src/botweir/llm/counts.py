"""The numbers in a usage report, under one name each, however a vendor or its SDK spells them."""

from collections.abc import Mapping
from typing import Any

from .values import fields_of, snake_case

# No real call comes near this; it keeps a broken report from overflowing the ledger.
_MOST = 10**9
_TICKS_PER_DOLLAR = 10**10

_SPELLINGS = {
    "prompt": "prompt_tokens prompt_token_count prompt_eval_count total_input_tokens",
    "input": "input_tokens request_tokens",
    "uncached": "input_other",
    "tool_prompt": "tool_use_prompt_token_count total_tool_use_tokens",
    "output": "completion_tokens output_tokens response_tokens candidates_token_count response_token_count"
    " eval_count total_output_tokens output",
    "thoughts": "thoughts_token_count total_thought_tokens",
    "reasoning": "reasoning_tokens",
    "total": "total_tokens total_token_count",
    "cached": "cached_tokens prompt_cache_hit_tokens cached_content_token_count total_cached_tokens"
    " cached_input_tokens cached_prompt_text_tokens cache_read_tokens cache_read input_cached",
    "written": "cache_write_tokens cached_creation_tokens cache_creation_tokens cache_creation",
    # Anthropic's and Bedrock's names, which say that the cache is not part of `input`.
    "cached_beside": "cache_read_input_tokens",
    "written_beside": "cache_creation_input_tokens cache_write_input_tokens",
    "written_briefly": "ephemeral_5m_input_tokens claude_cache_creation_5_m_tokens",
    "written_hour": "ephemeral_1h_input_tokens claude_cache_creation_1_h_tokens",
    "image": "image_tokens image",
    "audio": "audio_tokens audio",
    "pictures": "image_count generated_images",
    "characters": "characters usage_characters",
    "seconds": "seconds duration prompt_audio_seconds",
    "searches": "web_search_requests search_units num_sources_used",
    "dollars": "cost total_cost",
    "ticks": "cost_in_usd_ticks",
    "upstream_dollars": "upstream_inference_cost",
    "own_key": "is_byok",
}
_NAMES = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings.split()}
# The parts of a report, and what each puts before the names of its pictures and sound.
_PARTS = {
    **dict.fromkeys(("prompt_tokens_details", "input_tokens_details", "input_token_details"), ""),
    **dict.fromkeys(("completion_tokens_details", "output_tokens_details", "output_token_details"), "out_"),
    **dict.fromkeys(("candidates_tokens_details", "response_tokens_details"), "out_"),
    **dict.fromkeys(("cache_tokens_details", "cached_tokens_details"), "cached_"),
    **dict.fromkeys(("cache_creation", "server_tool_use", "cost_details", "cost"), ""),
}

Counts = dict[str, float]


def counts_in(report: object) -> Counts:
    """Only those above zero. Of two spellings of one count, the larger."""
    counts: Counts = {}
    _gather(report, counts, "", depth=2)
    if "ticks" in counts:
        counts["dollars"] = counts["ticks"] / _TICKS_PER_DOLLAR
    elif "own_key" in counts:
        # With the user's own key, OpenRouter's `cost` is only its fee.
        counts["dollars"] = counts.get("dollars", 0) + counts.get("upstream_dollars", 0)
    return {name: min(count, _MOST) for name, count in counts.items() if count}


def _gather(report: object, counts: Counts, prefix: str, depth: int) -> None:
    for key, value in _fields(report).items():
        if not value or not isinstance(key, str):
            continue
        spelling = snake_case(key[:60])
        if isinstance(value, str):
            value = int(value) if value.isdecimal() and len(value) < 20 else 0
        if isinstance(value, (int, float)):
            if value > 0 and (name := _NAMES.get(spelling)):
                name = prefix + name if name in ("image", "audio") else name
                counts[name] = max(counts.get(name, 0), min(value, _MOST * _TICKS_PER_DOLLAR))
        elif depth and spelling in _PARTS:
            _gather(value, counts, _PARTS[spelling], depth - 1)


def _fields(report: object) -> Mapping[Any, Any]:
    if isinstance(report, list):
        # Gemini lists its details, as {modality: IMAGE, tokenCount: 258}.
        kinds = {"IMAGE": "image", "AUDIO": "audio"}
        return {
            kinds.get(str(row.get("modality")).rpartition(".")[2]): row.get("tokenCount")
            or row.get("token_count")
            for row in map(fields_of, report)
        }
    fields = fields_of(report)
    if isinstance(report, Mapping) or any(not name.startswith("_") for name in fields):
        return fields
    # Protocol buffers and classes with slots show their fields only when asked.
    return {name: getattr(report, name, None) for name in (*_NAMES, *_PARTS)}
