"""Prometheus metrics: the journal's totals, this process's own, and its Temporal worker's."""

import asyncio
import time
from contextlib import suppress
from functools import partial
from itertools import product

from prometheus_client import CollectorRegistry, Gauge, Histogram, ProcessCollector, generate_latest

from perdure.contracts import Kind, Status
from perdure.errors import Unavailable
from perdure.local.ports import HOST, free_port
from perdure.store.database import Database
from perdure.store.stats import read_totals

# Totals that take over _SLOW_SECONDS to count are cached for _CACHE_FACTOR times as long as that
# took, so that scrapes keep Postgres busy for at most 1% of the time.
_SLOW_SECONDS = 0.1
_CACHE_FACTOR = 100
# Totals of the whole deployment. They are gauges, because deleting a run lowers them.
_TOTALS = {
    "runs": ("Runs in the journal.", ["kind", "status"]),
    "model_calls": ("Recorded model calls.", ["model"]),
    "model_tokens": ("Their tokens.", ["model"]),
    "model_cost_dollars": ("Their cost, if known.", ["model"]),
    "tool_calls": ("Finished tool calls.", ["tool"]),
    "tool_failures": ("Those that failed.", ["tool"]),
    "tool_seconds": ("Their time.", ["tool"]),
}


class WorkerMetrics:
    """A Temporal runtime that measures the worker which connects through it.

    The SDK gives its figures only over HTTP with no authentication. So it listens on loopback,
    and we pass them on from behind our own guard.
    """

    def __init__(self) -> None:
        from temporalio.runtime import PrometheusConfig, Runtime, TelemetryConfig

        self._address = f"{HOST}:{free_port()}"
        exporter = PrometheusConfig(
            self._address, counters_total_suffix=True, unit_suffix=True, durations_as_seconds=True
        )
        self.runtime = Runtime(telemetry=TelemetryConfig(metrics=exporter))

    async def text(self) -> bytes:
        import aiohttp

        async with aiohttp.request("GET", f"http://{self._address}/metrics") as response:
            return await response.read()


class Metrics:
    def __init__(self, database: Database, worker: WorkerMetrics | None = None) -> None:
        self._database, self._worker = database, worker
        self._stale_at = 0.0
        self._counting = asyncio.Lock()
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        gauge = partial(Gauge, namespace="perdure", registry=self._registry)
        self._totals = {name: gauge(name, *details) for name, details in _TOTALS.items()}
        self.open_streams = gauge("open_streams", "Event streams open on this process.")
        self.requests = Histogram(
            "perdure_http_request_duration_seconds",
            "Time until a response begins.",
            ["method", "route", "status"],
            registry=self._registry,
        )

    async def text(self) -> bytes:
        async with self._counting:
            if (began := time.monotonic()) >= self._stale_at:
                with suppress(Unavailable):  # An outage is when the other metrics are most wanted.
                    await self._count_totals()
                    if (took := time.monotonic() - began) > _SLOW_SECONDS:
                        self._stale_at = began + took * _CACHE_FACTOR
            text = generate_latest(self._registry)
        return text + await self._worker.text() if self._worker else text

    async def _count_totals(self) -> None:
        for gauge in self._totals.values():
            gauge.clear()
        runs, models, tools = await read_totals(self._database)
        for kind, status in product(Kind, Status):
            self._totals["runs"].labels(kind, status).set(runs[kind, status])
        for model in models:
            self._totals["model_calls"].labels(model.model).set(model.calls)
            self._totals["model_tokens"].labels(model.model).set(model.tokens)
            if model.cost is not None:
                self._totals["model_cost_dollars"].labels(model.model).set(model.cost)
        for tool in tools:
            self._totals["tool_calls"].labels(tool.name).set(tool.calls)
            self._totals["tool_failures"].labels(tool.name).set(tool.failures)
            self._totals["tool_seconds"].labels(tool.name).set(tool.total_ms / 1000)
