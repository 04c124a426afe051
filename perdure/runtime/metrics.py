"""Prometheus metrics: the journal's totals, this process's own, and its Temporal worker's."""

import asyncio
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from prometheus_client import (
    CollectorRegistry,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily, Metric

from perdure.contracts import Kind, Status
from perdure.errors import Unavailable
from perdure.local.ports import HOST, free_port
from perdure.store.database import Database
from perdure.store.stats import Totals, read_totals

_QUICK = 0.1  # Seconds. A count that takes longer is kept...
_KEPT_FOR = 100  # ...for this many times as long, so scrapes keep Postgres busy 1% of the time.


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
        self._worker, self._journal = worker, _Journal(database)
        self._registry = CollectorRegistry()
        self._registry.register(self._journal)
        ProcessCollector(registry=self._registry)
        self.open_streams = Gauge(
            "perdure_open_streams", "Event streams open on this process.", registry=self._registry
        )
        self.requests = Histogram(
            "perdure_http_request_duration_seconds",
            "Time until a response begins.",
            ["method", "route", "status"],
            registry=self._registry,
        )

    async def text(self) -> bytes:
        await self._journal.refresh()
        return generate_latest(self._registry) + (
            await self._worker.text() if self._worker else b""
        )


class _Journal:
    """Totals of the whole deployment. They are gauges, because deleting a run lowers them."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._totals: Totals | None = None
        self._stale_at = 0.0
        self._counting = asyncio.Lock()

    async def refresh(self) -> None:
        async with self._counting:
            if (began := time.monotonic()) < self._stale_at:
                return
            self._totals = None
            with suppress(Unavailable):  # An outage is when the other metrics are most wanted.
                self._totals = await read_totals(self._database)
                if (took := time.monotonic() - began) > _QUICK:
                    self._stale_at = began + took * _KEPT_FOR

    def collect(self) -> Iterator[Metric]:
        if self._totals is None:
            return
        runs, models, tools = self._totals
        yield _gauge(
            "perdure_runs",
            "Runs in the journal.",
            ["kind", "status"],
            ((kind, status, runs[kind, status]) for kind in Kind for status in Status),
        )
        for name, meaning, figures in (
            ("model_calls", "Recorded model calls.", [(m.model, m.calls) for m in models]),
            ("model_tokens", "Their tokens.", [(m.model, m.tokens) for m in models]),
            ("model_cost_dollars", "Their cost, if known.", [(m.model, m.cost) for m in models]),
            ("tool_calls", "Finished tool calls.", [(t.name, t.calls) for t in tools]),
            ("tool_failures", "Those that failed.", [(t.name, t.failures) for t in tools]),
            ("tool_seconds", "Their time.", [(t.name, t.total_ms / 1000) for t in tools]),
        ):
            yield _gauge(f"perdure_{name}", meaning, [name.partition("_")[0]], figures)


def _gauge(name: str, meaning: str, labels: list[str], rows: Iterable[tuple[Any, ...]]) -> Metric:
    family = GaugeMetricFamily(name, meaning, labels=labels)
    for *values, figure in rows:
        if figure is not None:
            family.add_metric(values, figure)
    return family
