"""Pinned conda-forge packages, fetched once into a cache that all homes share."""

import asyncio
import shutil
from pathlib import Path

from perdure.errors import Unavailable
from perdure.settings import Settings

# Temporal's dev server never migrates its file, nor Postgres its folder across major versions:
# raising either needs a way forward for the homes that exist.
VERSIONS = {
    "bubblewrap": "0.11",
    "pgvector": "0.8.1",
    "postgresql": "18",
    "temporalio-cli": "1.7.0",
    "tesseract": "5",
}
# A prefix cannot be built aside and renamed, since its files hold their own paths.
_COMPLETE = ".complete"


def installed(settings: Settings, *packages: str) -> Path | None:
    """The prefix that `programs` gives, if it is there already."""
    prefix = _prefix(settings, packages)
    return prefix if (prefix / _COMPLETE).exists() else None


def _prefix(settings: Settings, packages: tuple[str, ...]) -> Path:
    name = "+".join(f"{package}-{VERSIONS[package]}" for package in packages)
    return settings.cache / "programs" / name


async def programs(settings: Settings, *packages: str) -> Path:
    """A prefix that holds these packages, with their programs in `bin/`."""
    prefix = _prefix(settings, packages)
    complete = prefix / _COMPLETE
    if complete.exists():
        return prefix

    from filelock import AsyncFileLock

    from perdure.local.download import DOWNLOAD_FAILED, download

    try:
        for folder in (settings.cache, prefix.parent):
            if not folder.exists():
                folder.mkdir(parents=True, exist_ok=True)
                folder.chmod(0o755)  # Whatever the umask, as root runs Postgres as another user.
        async with AsyncFileLock(prefix.parent / ".lock"):
            if not complete.exists():
                await asyncio.to_thread(shutil.rmtree, prefix, ignore_errors=True)
                await download({package: VERSIONS[package] for package in packages}, prefix)
                complete.touch()
    except DOWNLOAD_FAILED as error:
        instead = "use your own servers by setting PERDURE_DATABASE_URL and TEMPORAL_ADDRESS"
        if "bubblewrap" in packages:
            instead = "do without it by setting PERDURE_SANDBOX=monty"
        if "tesseract" in packages:
            instead = "do without OCR by setting PERDURE_OCR_LANGUAGES=none"
        raise Unavailable(
            f"Cannot download {' and '.join(packages)} from conda-forge into {prefix.parent} "
            f"({error}). Check the network and try again, set PERDURE_CACHE to a folder with room, "
            f"or {instead}."
        ) from None
    return prefix


async def temporal_cli(settings: Settings) -> Path:
    """Temporal's own command line, which is also its dev server."""
    return await programs(settings, "temporalio-cli") / "bin" / "temporal"
