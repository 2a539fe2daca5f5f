"""What a call used, from any provider's report."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from .counts import Counts, counts_in
from .values import fields_of

_REPORTS = ("usage", "usage_metadata", "usageMetadata")
# Steps that Anthropic bills, and leaves out of the report's own counts.
_EXTRA_STEPS = ("compaction", "advisor_message")


class Usage(NamedTuple):
    """`input`, `cached` and `output` are all the tokens. The other counts of tokens are parts of them."""

    input: int = 0  # without the cached part
    cached: int = 0
    output: int = 0  # with reasoning
    cache_write: int = 0  # the part of `input` that was written to a cache
    cache_write_hour: int = 0  # the part of `cache_write` that is kept for an hour, not five minutes
    image_input: int = 0
    audio_input: int = 0
    audio_cached: int = 0
    image_output: int = 0
    audio_output: int = 0
    # A call may report these beside its tokens. A model is priced by one or the other.
    pictures: int = 0  # drawn
    characters: int = 0  # spoken
    seconds: int = 0  # of sound heard, rounded up
    searches: int = 0  # of the web, or a reranker's search units
    nanodollars: int = 0  # what the vendor says that it charged. 0: it does not say

    @property
    def tokens(self) -> int:
        return self.input + self.cached + self.output


def sum_usage(parts: Iterable[Usage | None]) -> Usage | None:
    return parse_usage(Usage(*map(sum, zip(*filter(None, parts), strict=True))))


def parse_usage(report: object) -> Usage | None:
    """Read a `usage` mapping or SDK object, or a whole answer that holds one. None if it reports nothing."""
    if isinstance(report, Usage):
        return report if any(report) else None
    fields = fields_of(report)
    if inner := next(filter(None, map(fields.get, _REPORTS)), None):
        report, fields = inner, fields_of(inner)
    usage = _usage(counts_in(fields.get("billed_units") or report))
    if isinstance(steps := fields.get("iterations"), list):
        extra = (step for step in steps if fields_of(step).get("type") in _EXTRA_STEPS)
        return sum_usage([usage, *(_usage(counts_in(step)) for step in extra)])
    return usage if any(usage) else None


def usage_in(answer: Mapping[str, object]) -> Usage | None:
    """Read the report inside a whole answer, or inside one event of a stream."""
    report = next(filter(None, map(answer.get, _REPORTS)), None)
    return parse_usage(report) if report else None


def _usage(counts: Counts) -> Usage:
    def count(name: str) -> int:
        return int(counts[name]) if name in counts else 0

    cached, hour = max(count("cached"), count("cached_beside")), count("written_hour")
    written = max(count("written"), count("written_beside"), count("written_briefly") + hour)
    output, total = count("output"), count("total")
    prompt = count("prompt") or count("input") or count("uncached")
    if prompt:
        prompt += count("tool_prompt")
        prompt += _cache_left_out(counts, prompt, total - prompt - output, cached, written)
    else:
        prompt = max(cached + written, total - output)
    # Gemini and xAI leave thinking out of the output but not out of the total.
    output = max(output, total - prompt) if total else output + count("thoughts")
    fresh = prompt - cached
    image = min(fresh, max(0, count("image") - count("cached_image")))
    image_output = min(output, count("out_image"))
    return Usage(
        fresh,
        cached,
        output,
        written,
        hour,
        image,
        min(fresh - image, max(0, count("audio") - count("cached_audio"))),
        min(cached, count("cached_audio")),
        image_output,
        min(output - image_output, count("out_audio")),
        count("pictures"),
        count("characters"),
        math.ceil(counts.get("seconds", 0)),
        count("searches"),
        round(counts.get("dollars", 0) * 10**9),
    )


def _cache_left_out(counts: Counts, prompt: int, surplus: int, cached: int, written: int) -> int:
    """Resellers count the cache inside the prompt, beside it in the total, or outside both."""
    is_unexplained = surplus not in (0, counts.get("reasoning"), counts.get("thoughts"))
    if is_unexplained and surplus == written and cached <= prompt:
        return written
    is_anthropic = not counts.keys() & {"prompt", "cached", "written"}
    is_beside = is_anthropic or "uncached" in counts or (is_unexplained and surplus == cached + written)
    return cached + written if is_beside or cached + written > prompt else 0
