"""What each unit of a call costs, and the sum for a call."""

from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import NamedTuple, Self

from ...llm.usage import Usage
from ..meters import NANO

MILLION = 1_000_000

# The price that stands in for one that is not given.
_SAME_AS = {
    "cached": "input",
    "cache_write": "input",
    "cache_write_hour": "cache_write",
    "image_input": "input",
    "audio_input": "input",
    "audio_cached": "cached",
    "image_output": "output",
    "audio_output": "output",
}


class Rate(NamedTuple):
    """Billionths of the currency for a million of each count of `Usage`, and for a million calls."""

    input: int = 0
    cached: int = 0
    output: int = 0
    cache_write: int = 0
    cache_write_hour: int = 0
    image_input: int = 0
    audio_input: int = 0
    audio_cached: int = 0
    image_output: int = 0
    audio_output: int = 0
    pictures: int = 0
    characters: int = 0
    seconds: int = 0
    searches: int = 0
    calls: int = 0

    @classmethod
    def of(cls, factor: Decimal, **prices: Decimal | float | None) -> Self:
        """From prices for a million, each times `factor`."""
        given = {name: round(Decimal(str(p)) * factor * NANO) for name, p in prices.items() if p is not None}
        for name, other in _SAME_AS.items():
            given.setdefault(name, given.get(other, 0))
        return cls(**given)

    def cost(self, usage: Usage, calls: int = 1) -> int:
        """Rounded up."""
        total = usage.input * self.input + usage.cached * self.cached + usage.output * self.output
        if any(usage[3:]):
            total += (
                usage.cache_write * (self.cache_write - self.input)
                + usage.cache_write_hour * (self.cache_write_hour - self.cache_write)
                + usage.image_input * max(0, self.image_input - self.input)
                + usage.audio_input * max(0, self.audio_input - self.input)
                + usage.audio_cached * (self.audio_cached - self.cached)
                + usage.image_output * (self.image_output - self.output)
                + usage.audio_output * (self.audio_output - self.output)
                + usage.pictures * self.pictures
                + usage.characters * self.characters
                + usage.seconds * self.seconds
                + usage.searches * self.searches
            )
        return -(-(total + calls * self.calls) // MILLION)

    def dearest(self) -> Self:
        """With every token at the price of the dearest kind that it may turn out to be."""
        surcharge = max(self.image_input, self.audio_input, self.input) - self.input
        written = max(self.input, self.cache_write, self.cache_write_hour)
        prompt = max(written + surcharge, self.cached, self.audio_cached)
        output = max(self.output, self.image_output, self.audio_output)
        return self._replace(
            **dict.fromkeys(self._fields[:10], prompt)
            | dict.fromkeys(("output", "image_output", "audio_output"), output)
        )


class PriceTier(NamedTuple):
    above: int  # for prompts of more tokens than this; 0: for all
    rate: Rate


class Listing(NamedTuple):
    """One source's prices for one model."""

    source: str  # as the ledger keeps it: a kind, then perhaps a colon and what matched
    tiers: Callable[[int], Sequence[PriceTier]]  # at a time; the first that fits a prompt applies
    version: str = ""  # changes when the prices may have


def flat(source: str, rate: Rate) -> Listing:
    return Listing(source, lambda at: (PriceTier(0, rate),))
