"""/healthz and /metrics. No label holds a group, a user or a model, so the set of series is bounded."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from aiohttp import web

from ...budget.meters import NANO, Call
from ...weir import Weir
from .proxy.proxy import Proxy
from .relay.relay import Relay


class Monitor:
    """Counts in plain integers, which cost a call far less than Prometheus's own counters."""

    def __init__(self, weir: Weir, proxy: Proxy, relay: Relay) -> None:
        self._weir = weir
        self._proxy = proxy
        self._relay = relay
        self._calls: Counter[tuple[str, bool]] = Counter()
        self._input = self._cached = self._output = self._cost = 0
        weir.on_booked(self._count)

    def health(self) -> web.Response:
        """A store's fault is no reason to restart the gateway, which goes on enforcing; so it is a 200."""
        health, is_draining = self._weir.health(), self._proxy.draining
        return web.json_response(
            {
                "status": "draining" if is_draining else "ok" if health.store_healthy else "degraded",
                "store": {"kind": health.store_kind, "healthy": health.store_healthy},
                "problems": health.problems,
            },
            status=503 if is_draining else 200,
        )

    def metrics(self) -> web.Response:
        # Most gateways are never scraped, and need not load this.
        from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

        return web.Response(body=generate_latest(self), headers={"Content-Type": CONTENT_TYPE_LATEST})

    def collect(self) -> Iterator[Any]:
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        def counter(name: str, text: str, labels: Sequence[str], values: Mapping[Any, float]) -> object:
            family = CounterMetricFamily(f"botweir_{name}", text, labels=labels)
            for key, value in values.items():
                family.add_metric([str(part).lower() for part in key], value)
            return family

        health = self._weir.health()
        tokens = {("input",): self._input, ("cached",): self._cached, ("output",): self._output}
        activity = {(kind,): count for kind, count in health.activity.items()}
        yield counter("llm_requests", "Answers under /v1.", ("route", "status"), self._proxy.answers)
        yield counter("llm_calls", "Calls booked in the ledger.", ("purpose", "estimated"), self._calls)
        yield counter("llm_tokens", "Tokens booked.", ("kind",), tokens)
        yield counter("llm_cost", "Money booked, in the set currency.", (), {(): self._cost / NANO})
        yield counter("activity", "Refusals and switches.", ("kind",), activity)
        for name, text, value in (
            ("llm_calls_in_flight", "Calls that hold part of a budget.", health.calls_in_flight),
            ("llm_calls_waiting", "Calls that wait near a limit.", health.calls_waiting),
            ("onebot_accounts", "QQ accounts connected to the relay.", len(self._relay.accounts)),
            ("store_healthy", "1 while the store takes writes.", health.store_healthy),
            ("problems", "Problems shown on the dashboard.", health.problems),
        ):
            yield GaugeMetricFamily(f"botweir_{name}", text, value)

    def _count(self, call: Call) -> None:
        self._calls[call.purpose, call.estimated] += 1
        self._input += call.input
        self._cached += call.cached
        self._output += call.output
        self._cost += call.cost or 0
