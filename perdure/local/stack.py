"""Where Postgres and Temporal are: the user's own, or embedded ones that start on demand."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from perdure.errors import Misconfigured
from perdure.local.ports import HOST, UI_OFFSET
from perdure.settings import Settings

if TYPE_CHECKING:
    from perdure.local.home import Home
    from perdure.local.server import Server


@dataclass(frozen=True)
class Stack:
    database_url: str = field(repr=False)
    temporal_address: str
    temporal_ui_url: str | None
    embedded: bool
    _servers: "tuple[Server, ...]" = field(default=(), repr=False)

    def pids(self) -> dict[str, int]:
        """The embedded servers that are alive right now: `postgres` and `temporal`."""
        return {server.name: pid for server in self._servers if (pid := server.pid)}


@asynccontextmanager
async def open_stack(settings: Settings, *, temporal: bool = True) -> AsyncIterator[Stack]:
    """Use the configured servers, or share this home's embedded ones for as long as we stay.

    With `temporal=False`, for commands that only read, Temporal is neither started nor awaited.
    """
    if settings.database_url and settings.temporal_address:
        url = settings.database_url.get_secret_value()
        yield Stack(url, settings.temporal_address, settings.temporal_ui_url, embedded=False)
        return
    home = embedded_home(settings)
    async with home.join(home.servers if temporal else [home.postgres]):
        port = home.temporal.port or settings.temporal_port
        ui_url = settings.temporal_ui_url or f"http://{HOST}:{port + UI_OFFSET}"
        yield Stack(home.postgres.url, f"{HOST}:{port}", ui_url, True, home.servers)


def is_running(settings: Settings) -> bool:
    """Whether the servers would stay up without us. Ask before `open_stack`, or we count too."""
    if settings.database_url:
        return True
    home = embedded_home(settings)
    return home.temporal.has_processes and home.has_members


def check_not_reserved(settings: Settings, port: int, setting: str) -> None:
    """Refuse to listen on a port that the embedded Temporal has, or is about to take."""
    if settings.database_url:
        return
    temporal = embedded_home(settings).temporal
    base = (temporal.pid and temporal.port) or settings.temporal_port
    if port in (base, base + UI_OFFSET):
        raise Misconfigured(
            f"The embedded Temporal uses port {base}, and {base + UI_OFFSET} for its web UI. "
            f"Choose a port other than {port} with {setting}, or change PERDURE_TEMPORAL_PORT."
        )


def embedded_home(settings: Settings) -> "Home":
    if os.name != "posix":
        raise Misconfigured(
            "The embedded servers need Linux or macOS. "
            "Use WSL, or set PERDURE_DATABASE_URL and TEMPORAL_ADDRESS."
        )
    from perdure.local.home import Home  # Needs fcntl, which Windows lacks.

    return Home(settings)
