"""The budgets that were found for one caller serve another only if they are the same."""

from itertools import product

import pytest

from botweir import Caller
from botweir.budget.rules import Rules
from botweir.settings.parse import parse

NOW = 1_800_000_000_000


@pytest.mark.parametrize(
    "more",
    [
        {},
        {"user_daily_token_limit": 0},
        {"private_daily_token_limit": 1000},
        {"exempt_users": [7]},
        {"admins": [7], "exempt_roles": ["bot_admin"]},
        {"tiers": [{"users": [7], "factor": 2}], "private_daily_token_limit": 1000},
        {"budgets": [{"scope": "global", "users": [7], "limit": 1000}]},
        {"budgets": [{"scope": "user", "limit": 1000}]},
        {"budgets": [{"scope": "member", "groups": [2], "limit": 1000}]},
    ],
)
def test_a_caller_gets_their_own_budgets_whoever_came_before(more):
    settings = parse({"monthly_budget": 30, **more})
    rules = Rules(settings)
    for group, user in product((1, 2, None), (6, 7, 8, None)):
        caller = Caller(group, user)
        assert rules.budgets(caller, NOW) == Rules(settings).budgets(caller, NOW)
