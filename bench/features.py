"""Tiers, hours, plugin budgets and the views of the month, at two sizes each: CPU time of all threads.

Each metered call is by someone new, so that no answer is remembered; the best of three rounds counts.
The views have three days of the dashboard benchmark's calls, or a tenth of them in a tenth of the groups,
under a paced `monthly_budget`. Their first answer after a start is given beside the best of the later ones.
"""

import asyncio
import gc
import tempfile
import time

from botweir import Caller, Usage, Weir
from botweir.admin.api.routes import AdminApi
from botweir.admin.quota.command import quota
from botweir.budget.periods import DAY_MS
from botweir.guard.forecast import forecast, month_in_money

from . import dashboard
from .core import microseconds, with_weir
from .report import table

PLENTY = 10**9


async def call(weir, i, plugins=1):
    caller = Caller(i % 50, i, plugin=f"plugin{i % plugins}")
    async with weir.meter(caller, "main", "hello") as metered:
        metered.report(Usage(90, 0, 10))


async def tiers(count):
    rows = [{"name": f"t{n}", "users": list(range(n * 10, n * 10 + 10)), "factor": 2} for n in range(count)]
    return await with_weir({"tiers": rows, "user_daily_token_limit": PLENTY}, call, 300)


async def hours(count):
    rows = [{"scope": "group", "limit": PLENTY, "hours": f"{n:02}:00-{n + 1:02}:00"} for n in range(count)]
    return await with_weir({"budgets": rows}, call, 300)


async def plugin_budgets(count):
    rows = [{"scope": "plugin", "limit": PLENTY, "plugins": [f"plugin{n}"]} for n in range(count)]
    return await with_weir({"budgets": rows}, lambda weir, i: call(weir, i, count), 300)


async def views(groups):
    settings = {"timezone": "UTC", "prices": dashboard.SETTINGS["prices"], "monthly_budget": groups}
    with tempfile.TemporaryDirectory() as folder:
        async with Weir(settings, folder, clock=lambda: dashboard.NOW * 10**6) as weir:
            for day in range(dashboard.TODAY - 2 * DAY_MS, dashboard.NOW, DAY_MS):
                calls = list(dashboard.day_of_calls(day))[:: len(dashboard.GROUPS) // groups]
                calls = [call._replace(account=str(int(call.account) % groups + 1)) for call in calls]
                priced = [weir.tariff(call.model).priced(call, Usage(*call[7:10])) for call in calls]
                await weir.store.book(str(day), priced)
        figures = {}
        for name, view in VIEWS.items():
            async with Weir(settings, folder, clock=lambda: dashboard.NOW * 10**6) as weir:
                await weir.pricing.keep_up()
                gc.collect()  # of the calls that were made up
                began = time.process_time()
                await view(weir)
                figures[f"{name}, the first time, by groups"] = (time.process_time() - began) * 1e6
                figures[f"{name}, by groups"] = await microseconds(lambda _, view=view: view(weir), 2)
        return figures


async def page(weir, route):
    assert (await AdminApi(weir).handle("GET", route, {})).status == 200


async def month_forecast(weir):
    assert (await forecast(weir, await month_in_money(weir))).total


VIEWS = {
    "`/quota month`": lambda weir: quota(weir, Caller(1, 1, is_admin=True), "month"),
    "The month on Today": lambda weir: page(weir, "month"),
    "The forecast": month_forecast,
    "Advice": lambda weir: page(weir, "advice"),
}


def row(name, size, small, large):
    return name, f"{size:,}: {small:,.0f}", f"{size * 10:,}: {large:,.0f}", f"{large / small:.1f}x"


async def main():
    rows = [
        row(name, size, await measure(size), await measure(size * 10))
        for name, measure, size in (
            ("A metered call, by tiers of ten people", tiers, 20),
            ("A metered call, by budgets with hours", hours, 2),
            ("A metered call, by plugins with a budget", plugin_budgets, 10),
        )
    ]
    small, large = await views(100), await views(1000)
    rows += [row(name, 100, small[name], large[name]) for name in small]
    table("Features at ten times the input (CPU µs)", ("Work", "Small", "Large", "Growth"), rows)


if __name__ == "__main__":
    asyncio.run(main())
