"""Samples as medians, spreads and ratios, and what they were measured on."""

import platform
import re
from contextlib import suppress
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any

import psutil
from temporalio.api.workflowservice.v1 import GetSystemInfoRequest

from benchmarks.harness.rig import Rig
from benchmarks.peers.contestants import REQUIREMENTS, SYSTEMS
from perdure import __version__


@dataclass(frozen=True)
class Figure:
    scenario: str
    title: str
    metric: str
    samples: dict[str, list[float]]

    @property
    def more_is_better(self) -> bool:
        return self.metric == "turns a second"

    @property
    def medians(self) -> dict[str, float]:
        return {name: median(samples) for name, samples in self.samples.items() if samples}

    @property
    def ratios(self) -> dict[str, float]:
        """How many times better Perdure is than each other system. Below 1, it is worse."""
        others = self.medians
        if not (ours := others.pop("perdure", None)):
            return {}
        return {n: ours / v if self.more_is_better else v / ours for n, v in others.items()}

    def document(self) -> dict[str, Any]:
        return asdict(self) | {"medians": self.medians, "perdure_is_better_by": self.ratios}


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def table(figure: Figure) -> str:
    lines = [f"\n{figure.title}: {figure.metric}, as median (least to most)"]
    for name, middle in figure.medians.items():
        samples = figure.samples[name]
        spread = f"({number(min(samples))} to {number(max(samples))})"
        line = f"  {SYSTEMS[name].label:28}{number(middle):>8} {spread:22}"
        if ratio := figure.ratios.get(name):
            line += f"Perdure {max(ratio, 1 / ratio):.2f}x {'better' if ratio >= 1 else 'worse'}"
        lines.append(line.rstrip())
    return "\n".join(lines) + "\n"


async def environment(rig: Rig) -> dict[str, Any]:
    service = (await rig.client.workflows()).temporal.workflow_service
    pool = rig.client.database.pool
    return {
        "hardware": f"{_processor()}, {psutil.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GB, {platform.system()}",
        "versions": {
            "python": platform.python_version(),
            "postgres": await pool.fetchval("SHOW server_version"),
            "temporal": (await service.get_system_info(GetSystemInfoRequest())).server_version,
            "perdure": __version__,
            **{name: version(name) for name in ("temporalio", "openai")},
        },
        "peers": REQUIREMENTS.read_text().split(),
        "durability": {
            name: await pool.fetchval(f"SHOW {name}") for name in ("fsync", "synchronous_commit")
        },
    }


def _processor() -> str:
    with suppress(OSError):
        if name := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return name[1]
    return platform.machine()
