"""Installs conda-forge packages into a prefix. Slow to import, and needed only once."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from rattler import Gateway, VirtualPackage, exceptions, install, solve
from rich.console import Console

DOWNLOAD_FAILED = (
    OSError,
    exceptions.GatewayError,
    exceptions.InstallerError,
    exceptions.IoError,
    exceptions.SolverError,
)


async def download(versions: Mapping[str, str], prefix: Path) -> None:
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    prefix.mkdir()
    with TemporaryDirectory(dir=prefix) as scratch:
        records = await solve(
            ["conda-forge"],
            [f"{package} {version}.*" for package, version in versions.items()],
            gateway=Gateway(cache_dir=Path(scratch, "index")),
            virtual_packages=VirtualPackage.detect(),
        )
        megabytes = sum(record.size or 0 for record in records) / 1e6
        console.print(f"Downloading {' and '.join(versions)} ({megabytes:.0f} MB, only once)")
        await install(records, prefix, cache_dir=Path(scratch, "packages"), show_progress=False)
