"""What a call used, from any provider's report."""

from collections.abc import Mapping
from typing import NamedTuple

# No real call comes near this; it keeps a broken report from overflowing the ledger.
_MOST_TOKENS = 10**9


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
    prompt, output = _count(report, "prompt_tokens"), _count(report, "completion_tokens")
    details = _get(report, "prompt_tokens_details") or _get(report, "input_tokens_details")
    cache_read = _count(report, "cache_read_input_tokens")
    cache_creation = _count(report, "cache_creation_input_tokens")
    if not prompt:
        # Anthropic counts cache traffic beside `input_tokens`; everyone else counts it inside.
        prompt = _count(report, "input_tokens") + cache_read + cache_creation
    output = output or _count(report, "output_tokens")
    total = _count(report, "total_tokens")
    if not prompt:
        prompt = max(0, total - output)
    # Gemini leaves thinking out of the output but not out of the total.
    output = max(output, total - prompt)
    cached = min(
        prompt,
        _count(details, "cached_tokens")
        or cache_read
        or _count(report, "prompt_cache_hit_tokens")
        or _count(report, "cached_tokens"),
    )
    written = min(prompt - cached, cache_creation or _count(details, "cache_write_tokens"))
    return Usage(prompt - cached, cached, output, written) if prompt or output else None


def _get(report: object, name: str) -> object:
    return report.get(name) if isinstance(report, dict | Mapping) else getattr(report, name, None)


def _count(report: object, name: str) -> int:
    value = _get(report, name)
    if isinstance(value, str) and value.isdecimal() and len(value) < 20:
        value = int(value)
    return int(min(value, _MOST_TOKENS)) if isinstance(value, int | float) and value > 0 else 0
