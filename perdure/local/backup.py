"""An embedded home as one archive. Both servers are copied at rest, so they agree."""

import asyncio
import gzip
import os
import shutil
import tarfile
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from perdure.errors import Conflict, Invalid, Misconfigured, NotFound
from perdure.local.stack import embedded_home
from perdure.settings import Settings

if TYPE_CHECKING:
    from perdure.local.home import Home


async def backup(settings: Settings, file: Path) -> None:
    """Write the home's data to a new `.tar.gz` that only its owner can read."""
    home = _home(settings)
    if not home.postgres.data.exists():
        raise NotFound(f"{settings.home} holds no data to back up. Check PERDURE_HOME.")
    async with home.at_rest():
        try:
            await asyncio.to_thread(_pack, home, file)
        except OSError as error:
            raise Invalid(f"Cannot write {file} ({error.strerror}). Choose another path.") from None


async def restore(settings: Settings, file: Path) -> None:
    """Fill an empty home from a backup, whichever user made it."""
    home = _home(settings)
    async with home.at_rest():
        if any(server.data.exists() for server in home.servers):
            raise Conflict(
                f"{settings.home} already holds data. Set PERDURE_HOME to an empty folder, "
                f"or move {home.folder} away."
            )
        try:
            await asyncio.to_thread(_unpack, home, file)
        except (OSError, EOFError, tarfile.TarError, zlib.error) as error:
            raise Invalid(
                f"Cannot restore {file} ({error}). Give a whole file written by `perdure backup`."
            ) from None


def _home(settings: Settings) -> "Home":
    if settings.database_url:
        raise Misconfigured(
            "Only the embedded servers can be backed up and restored, and PERDURE_DATABASE_URL "
            "names your own. Use their tools, such as pg_dump."
        )
    return embedded_home(settings)


def _pack(home: "Home", file: Path) -> None:
    if file.exists():
        raise Conflict(f"{file} exists, and a backup never overwrites. Choose another name.")
    with TemporaryDirectory(dir=file.parent, prefix=".perdure-backup.") as scratch:
        draft = Path(scratch, file.name)
        draft.touch(mode=0o600)
        with draft.open("wb") as output:
            with tarfile.open(fileobj=output, mode="w:gz", compresslevel=1) as archive:
                for server in home.servers:
                    if server.data.exists():
                        archive.add(server.data, server.name)
            output.flush()
            os.fsync(output.fileno())
        draft.rename(file)


def _unpack(home: "Home", file: Path) -> None:
    with TemporaryDirectory(dir=home.folder, prefix="restore.") as scratch:
        with gzip.open(file) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
            for member in archive:
                _extract(archive, member, Path(scratch))
            stream.read(tarfile.RECORDSIZE * 2)  # The checksum is tested on reaching the end.
        if not Path(scratch, home.postgres.name, "password").is_file():
            raise tarfile.ReadError("it holds no Perdure database")
        os.sync()  # Both servers take it that their files are already on disk.
        for server in home.servers:
            if (data := Path(scratch, server.name)).exists():
                data.rename(server.data)


def _extract(archive: tarfile.TarFile, member: tarfile.TarInfo, folder: Path) -> None:
    """Take only names and contents: no links, owners or modes. (Python 3.11.2 has no filters.)"""
    path = folder / member.name
    if not path.resolve().is_relative_to(folder.resolve()):
        raise tarfile.ReadError(f"{member.name!r:.80} is outside the destination")
    if member.isdir():
        path.mkdir(mode=0o700)
    elif member.isfile() and (content := archive.extractfile(member)):
        path.touch(mode=0o600)
        with path.open("wb") as output:
            shutil.copyfileobj(content, output)
    else:
        raise tarfile.ReadError(f"{member.name!r:.80} is a link or a special file")
