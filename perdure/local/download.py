"""Installs conda-forge packages into a prefix. Slow to import, and needed only once."""

import asyncio
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from rattler import Gateway, VirtualPackage, exceptions, install, solve
from rattler.install import InstallerReporter
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, SpinnerColumn

CHANNEL = "conda-forge"
DOWNLOAD_FAILED = (
    OSError,
    exceptions.GatewayError,
    exceptions.InstallerError,
    exceptions.IoError,
    exceptions.SolverError,
)


async def download(versions: Mapping[str, str], prefix: Path) -> None:
    console = Console(stderr=True, highlight=False, soft_wrap=True)
    progress = Progress(
        SpinnerColumn(),
        BarColumn(),
        DownloadColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )
    console.print(f"Downloading {' and '.join(versions)} from {CHANNEL}, only this once")
    await asyncio.to_thread(prefix.mkdir)
    # Unpacked files are hard-linked into the prefix, so nothing in the scratch folder is missed.
    with progress, TemporaryDirectory(dir=prefix, ignore_cleanup_errors=True) as scratch:
        bar = _Bar(progress)  # type: ignore[abstract]  # The other callbacks do nothing.
        records = await solve(
            [CHANNEL],
            [f"{package} {version}.*" for package, version in versions.items()],
            gateway=Gateway(cache_dir=Path(scratch, "index")),
            virtual_packages=VirtualPackage.detect(),
        )
        size = sum(record.size or 0 for record in records)
        progress.update(bar.task, total=size)
        await install(records, prefix, cache_dir=Path(scratch, "packages"), reporter=bar)
    await asyncio.to_thread(_open_to_all, prefix)
    console.print(f"Downloaded {size / 1e6:.0f} MB into {prefix}", markup=False)


class _Bar(InstallerReporter):
    """Adds up the downloads. Rattler hands each callback what the one before it returned."""

    def __init__(self, progress: Progress) -> None:
        self.task = progress.add_task("", total=None)
        self._progress = progress
        self._received: dict[int, int] = {}

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        return operation

    def on_download_start(self, cache_entry: int) -> int:
        return cache_entry

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self._received[download_idx] = progress
        self._progress.update(self.task, completed=sum(self._received.values()))


def _open_to_all(prefix: Path) -> None:
    """Undo a strict umask: the programs are public, and root runs them as another user."""
    for path in (prefix, *prefix.rglob("*")):
        if not path.is_symlink():
            path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)
