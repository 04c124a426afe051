"""Installs conda-forge packages into a prefix. Slow to import, and needed only once."""

import asyncio
import sys
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from rattler import Gateway, VirtualPackage, exceptions, install, solve

CHANNEL = "conda-forge"
DOWNLOAD_FAILED = (
    OSError,
    exceptions.GatewayError,
    exceptions.InstallerError,
    exceptions.IoError,
    exceptions.SolverError,
)


async def download(versions: Mapping[str, str], prefix: Path) -> None:
    print(f"Downloading {' and '.join(versions)} from {CHANNEL}, only this once", file=sys.stderr)
    # A cancelled download goes on in rattler's threads for a moment, and may have made it again.
    await asyncio.to_thread(prefix.mkdir, exist_ok=True)
    # Unpacked files are hard-linked into the prefix, so the scratch folder can be deleted.
    with TemporaryDirectory(dir=prefix, ignore_cleanup_errors=True) as scratch:
        records = await solve(
            [CHANNEL],
            [f"{package} {version}.*" for package, version in versions.items()],
            gateway=Gateway(cache_dir=Path(scratch, "index")),
            virtual_packages=VirtualPackage.detect(),
        )
        await install(records, prefix, cache_dir=Path(scratch, "packages"), show_progress=True)
    await asyncio.to_thread(_make_public, prefix)
    size = sum(record.size or 0 for record in records)
    print(f"Downloaded {size / 1e6:.0f} MB into {prefix}", file=sys.stderr)


def _make_public(prefix: Path) -> None:
    """Undo a strict umask: the programs are public, and root runs them as another user."""
    for path in (prefix, *prefix.rglob("*")):
        if not path.is_symlink():
            path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)
