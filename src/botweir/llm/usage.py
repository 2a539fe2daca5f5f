"""What a call used, from any provider's report."""

from collections.abc import Mapping
from typing import NamedTuple

from .values import fields_of

# No real call comes near this; it keeps a broken report from overflowing the ledger.
_MOST_TOKENS = 10**9
# Gemini's counts, as its SDK and its JSON spell them. Thinking shows in the total.
_GEMINI = {
    "prompt_token_count": "prompt_tokens",
    "promptTokenCount": "prompt_tokens",
    "candidates_token_count": "completion_tokens",
    "candidatesTokenCount": "completion_tokens",
    "cached_content_token_count": "cached_tokens",
    "cachedContentTokenCount": "cached_tokens",
    "total_token_count": "total_tokens",
    "totalTokenCount": "total_tokens",
}


class Usage(NamedTuple):
    input: int = 0  # without the cached part
    cached: int = 0
    output: int = 0  # with reasoning
    cache_write: int = 0  # the part of `input` that was written to a cache

    @property
    def tokens(self) -> int:
        return self.input + self.cached + self.output


def parse_usage(report: object) -> Usage | None:
    """Read a `usage` mapping or SDK object. None if it reports nothing."""
    if isinstance(report, Usage):
        return report if report.tokens else None
    fields = fields_of(report)
    counts = _counts(fields)
    details = _counts(fields_of(fields.get("prompt_tokens_details") or fields.get("input_tokens_details")))
    cache_read = counts.get("cache_read_input_tokens", 0)
    cache_creation = counts.get("cache_creation_input_tokens", 0)
    output = counts.get("completion_tokens") or counts.get("output_tokens", 0)
    total = counts.get("total_tokens", 0)
    prompt = (
        counts.get("prompt_tokens")
        # Anthropic counts cache traffic beside `input_tokens`; everyone else counts it inside.
        or counts.get("input_tokens", 0) + cache_read + cache_creation
        or max(0, total - output)
    )
    # Gemini leaves thinking out of the output but not out of the total.
    output = max(output, total - prompt)
    cached = min(
        prompt,
        details.get("cached_tokens")
        or cache_read
        or counts.get("prompt_cache_hit_tokens")
        or counts.get("cached_tokens", 0),
    )
    written = min(prompt - cached, cache_creation or details.get("cache_write_tokens", 0))
    return Usage(prompt - cached, cached, output, written) if prompt or output else None


def usage_in(answer: Mapping[str, object]) -> Usage | None:
    """Read the report inside a whole answer, or inside one event of a stream."""
    report = answer.get("usage") or answer.get("usage_metadata") or answer.get("usageMetadata")
    return parse_usage(report) if report else None


def _counts(fields: Mapping[str, object]) -> dict[str, int]:
    counts = {}
    for name, value in fields.items():
        if isinstance(value, str) and value.isdecimal() and len(value) < 20:
            value = int(value)
        if isinstance(value, (int, float)) and value > 0:
            counts[_GEMINI.get(name, name)] = int(value) if value < _MOST_TOKENS else _MOST_TOKENS
    return counts
