"""What booked spend should cost now, as corrections to add to the ledger."""

from decimal import Decimal

from ...settings.prices import USD_RATES
from ..lots import GUESS, Lot
from ..meters import is_blind_import
from .tariffs import ROW, TABLE, Stamp, Tariff, usage_of


def exchange_rate(old: Stamp, new: Stamp) -> Decimal:
    """What a unit of the old currency is worth in the new."""
    if old.currency in ("", new.currency):
        return Decimal(1)
    if old.per_dollar == new.per_dollar and {old.currency, new.currency} <= USD_RATES.keys():
        # `usd_rate` was left as it was, so it cannot be right for both.
        return Decimal(USD_RATES[new.currency]) / Decimal(USD_RATES[old.currency])
    return Decimal(new.per_dollar) / Decimal(old.per_dollar)


def repriced(lot: Lot, tariff: Tariff) -> list[Lot]:
    old, new = Stamp.read(lot.tariff), Stamp.read(tariff.stamp)
    usage = usage_of(lot.input, lot.cached, lot.output, lot.extras, lot.calls)
    cost, source = tariff.cost(usage, lot.at, lot.calls)
    # A row's figures were meant in the currency of their time. Spend from before there were stamps counts
    # as priced by today's rows.
    has_same_row = lot.price.partition(":")[0] in ("", ROW) and old.rows in ("", new.rows)
    has_lost_table = source == GUESS and lot.price.startswith(TABLE)
    if not lot.unpriced and (has_same_row or has_lost_table):
        cost, source = round(lot.cost * exchange_rate(old, new)), lot.price
    unpriced = 0
    if source == GUESS and is_blind_import(lot):
        cost, source, unpriced = 0, "", lot.calls
    guessed = cost if source == GUESS else 0
    return _replaced(
        lot,
        lot._replace(
            seller=tariff.seller,
            price=source,
            tariff=tariff.stamp,
            cost=cost,
            guessed=guessed,
            unpriced=unpriced,
        ),
    )


def converted(lot: Lot, factor: Decimal) -> list[Lot]:
    return _replaced(lot, lot._replace(cost=round(lot.cost * factor), guessed=round(lot.guessed * factor)))


def _replaced(old: Lot, new: Lot) -> list[Lot]:
    return [new] if old.call_id else [old.negated(), new]
