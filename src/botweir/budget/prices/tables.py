"""Prices from the tables that three packages bundle. Nothing is downloaded, and any may be missing.

genai-prices has sellers' own lists, with prices for sound and pictures. models-dev has the mainland
sellers that it lacks. model-prices has makers' lists, with weekdays and holidays.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache, partial
from importlib.metadata import version
from typing import Any, Protocol

from ...common.problems import log
from ...settings.prices import host_of
from .names import relatives, thinks
from .rates import MILLION, Listing, PriceTier, Rate

# For each count: genai-prices' names for its price, and what makes that a price for a million.
_UNITS: dict[str, tuple[tuple[str, ...], Decimal | int]] = {
    "input": (("input_mtok",), 1),
    "cached": (("cache_read_mtok",), 1),
    "output": (("output_mtok",), 1),
    "cache_write": (("cache_write_mtok",), 1),
    "cache_write_hour": (("cache_write_1h_mtok",), 1),
    "image_input": (("input_image_mtok",), 1),
    "audio_input": (("input_audio_mtok",), 1),
    "audio_cached": (("cache_audio_read_mtok",), 1),
    "image_output": (("output_image_mtok",), 1),
    "audio_output": (("output_audio_mtok",), 1),
    "characters": (("input_mchars",), 1),
    "seconds": (("input_audio_hours", "audio_hours"), Decimal(MILLION) / 3600),
    "searches": (("web_searches_kcount", "rerank_searches_kcount"), 1000),
    "calls": (("requests_kcount",), 1000),
}

_DEARER = re.compile(r"(?<=-)(fast|highspeed|pro|ultra|heavy)\b")


class Table(Protocol):
    """Each method gives None, or a listing in the currency that `usd` is the price of a dollar in."""

    version: str

    def sold(self, name: str, host: str, usd: Decimal) -> Listing | None:
        """From this seller's own list."""

    def made(self, name: str, usd: Decimal) -> Listing | None:
        """From the list of the model's maker."""


class GenaiPrices:
    def __init__(self) -> None:
        from genai_prices.data import providers

        self._providers = providers
        self.version = version("genai-prices")

    def sold(self, name: str, host: str, usd: Decimal) -> Listing | None:
        sellers = (seller for seller in self._providers if re.match(seller.api_pattern, f"https://{host}/"))
        return self._find(next(sellers, None), name, usd)

    def made(self, name: str, usd: Decimal) -> Listing | None:
        makers = (
            maker for maker in self._providers if maker.model_match and maker.model_match.is_match(name)
        )
        return self._find(next(makers, None), name, usd)

    def _find(self, seller: Any, name: str, usd: Decimal) -> Listing | None:
        model = seller and seller.find_model(name, all_providers=self._providers)
        # Its patterns match by prefix, and these words name a dearer model than the one before them.
        if not model or set(_DEARER.findall(name)) - set(_DEARER.findall(model.id.lower())):
            return None
        listing = Listing(f"table:{seller.id}/{model.id}", partial(self._tiers, model, usd), self.version)
        return None if _is_free(listing) else listing  # here that only means that no price is known

    @staticmethod
    def _tiers(model: Any, usd: Decimal, at: int) -> list[PriceTier]:
        listed = vars(model.get_prices(_moment(at)))
        prices = {
            count: (listed[key], scale)
            for count, (keys, scale) in _UNITS.items()
            for key in keys
            if listed.get(key) is not None
        }
        starts = {tier.start for price, _ in prices.values() for tier in getattr(price, "tiers", ())}

        def past(start: int, price: Any) -> Any:
            if isinstance(price, Decimal):
                return price
            return next((tier.price for tier in price.tiers[::-1] if tier.start <= start), price.base)

        return [
            PriceTier(
                start, Rate.of(usd, **{name: past(start, p) * scale for name, (p, scale) in prices.items()})
            )
            for start in sorted({0, *starts}, reverse=True)
        ]


class ModelsDev:
    def __init__(self) -> None:
        import models_dev

        self.version = version("models-dev")
        self._by_host = defaultdict[str, dict[str, tuple[str, Any]]](dict)
        # A subscription lists its models at no cost, often at the same host as the paid API.
        for seller in sorted(models_dev.providers(), key=lambda seller: "plan" in seller.id):
            host = host_of(seller.api or "")
            if (seller.api or "").startswith("https:") and host not in self._by_host:
                for name, model in seller.models.items():
                    if model.cost and model.cost.input is not None:
                        self._by_host[host][name.lower()] = f"table:{seller.id}/{name}", model.cost

    def sold(self, name: str, host: str, usd: Decimal) -> Listing | None:
        sold = self._by_host.get(host, {})
        # The thinking mode has no entry of its own, and may have a price of its own.
        if not (found := sold.get(name) or sold.get(name.removesuffix("-thinking"))):
            return None
        source, cost = found
        rate = Rate.of(
            usd,
            input=cost.input,
            cached=cost.cache_read or None,
            cache_write=cost.cache_write or None,
            output=(thinks(name) and cost.reasoning) or cost.output,
            audio_input=cost.input_audio,
            audio_output=cost.output_audio,
        )
        return Listing(source, lambda at: (PriceTier(0, rate),), self.version)

    def made(self, name: str, usd: Decimal) -> Listing | None:
        return None  # it does not say who makes a model


class ModelPrices:
    def __init__(self) -> None:
        import model_prices

        self._rates: Callable[..., Any] = model_prices.rates
        self.version = model_prices.pricing_basis()

    def sold(self, name: str, host: str, usd: Decimal) -> Listing | None:
        """It names no hosts. Only a maker's prices by the hour are better here than in the other tables."""
        rates = self._rates(name)
        return self.made(name, usd) if rates and rates.period and _is_at(rates.provider, host) else None

    def made(self, name: str, usd: Decimal) -> Listing | None:
        rates = self._rates(name)
        if not rates or rates.removed_suffix.startswith("-max"):  # more often a dearer model than a mode
            return None
        return Listing(f"table:{rates.provider}/{rates.model}", partial(self._tiers, name, usd), self.version)

    def _tiers(self, name: str, usd: Decimal, at: int) -> list[PriceTier]:
        base = self._rates(name, at=_moment(at)) or self._rates(name)

        def rate(tier: Any) -> Rate:
            input, hour = tier.input or base.input, base.cache_write_1h_multiple
            return Rate.of(
                usd,
                input=input,
                cached=tier.cache_read or base.cache_read or None,
                cache_write=tier.cache_write or base.cache_write or None,
                cache_write_hour=hour and input * hour,
                output=tier.output or base.output,
            )

        return [
            *sorted((PriceTier(tier.above, rate(tier)) for tier in base.tiers), reverse=True),
            PriceTier(0, rate(base)),
        ]


# In the order in which they are believed.
TABLES: dict[str, Callable[[], Table]] = {
    "model-prices": ModelPrices,
    "genai-prices": GenaiPrices,
    "models-dev": ModelsDev,
}


@cache
def load() -> dict[str, Table]:
    """Those that are installed and work. It takes a moment, once."""
    tables = {}
    for name, table in TABLES.items():
        try:
            tables[name] = table()
        except Exception as error:  # the limits must load, whatever became of an install
            log.warning("botweir: the prices of %s cannot be read: %r", name, error)
    return tables


def find(tables: Sequence[Table], model: str, host: str, usd: Decimal) -> Listing | None:
    """The seller's own price, or else the maker's.

    A model is free only under that very name at that seller: others charge for it, and so does `Pro/`.
    """
    names = relatives(model)

    def listings() -> Iterator[Listing | None]:
        for name in names if host else ():
            for table in tables:
                listing = table.sold(name, host, usd)
                yield listing if listing and (name == names[0] or not _is_free(listing)) else None
        for name in names:
            # genai-prices tells the tokens of pictures and sound from those of text.
            for table in tables[::-1] if re.search("image|audio|tts", name) else tables:
                listing = table.made(name, usd)
                yield listing if listing and not _is_free(listing) else None

    return next(filter(None, listings()), None)


def _is_free(listing: Listing) -> bool:
    return not any(listing.tiers(int(datetime.now(UTC).timestamp() * 1000))[-1].rate)


def _is_at(maker: str, host: str) -> bool:
    return maker in host.split(".")


def _moment(at: int) -> datetime:
    return datetime.fromtimestamp(at // 1000, UTC)
