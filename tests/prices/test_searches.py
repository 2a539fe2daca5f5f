"""Web searches are billed beside the tokens."""

import pytest

from botweir import Usage
from botweir.budget.meters import NANO
from botweir.budget.rules import Rules
from botweir.settings.parse import parse

AT = 1_800_000_000_000


@pytest.mark.parametrize("seller", ["api.anthropic.com", "reseller.example", ""])
def test_reported_searches_are_never_free(seller):
    tariff = Rules(parse({"currency": "USD"})).prices.of("claude-sonnet-4-5", seller)
    plain, searching = Usage(100, 0, 100), Usage(100, 0, 100, searches=5)
    cost = tariff.cost(searching, AT)[0]
    assert cost - tariff.cost(plain, AT)[0] == 0.05 * NANO
    assert tariff.ceiling(searching, AT) >= cost
