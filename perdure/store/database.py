"""The connection pool, and the named queries in `queries/`."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import asyncpg
from asyncpg import Record
from pydantic_core import from_json, to_json

from perdure.errors import Unavailable
from perdure.store.schema import migrate

log = logging.getLogger(__name__)

CONNECTION_LOST = (
    OSError,
    asyncpg.PostgresConnectionError,
    asyncpg.AdminShutdownError,
    asyncpg.CrashShutdownError,
    asyncpg.CannotConnectNowError,
    asyncpg.TooManyConnectionsError,
    asyncpg.InternalClientError,
)
_PARAMETER = re.compile(r"(?<![:\w]):([a-z_]+)")


@dataclass(frozen=True)
class Query:
    text: str
    parameters: tuple[str, ...]


class Queries:
    """The statements of `queries/<name>.sql`: each follows a `-- name:` line and binds `:names`."""

    def __init__(self, name: str, package: str = "perdure.store.queries") -> None:
        source = (files(package) / f"{name}.sql").read_text("utf-8")
        _, *parts = re.split(r"^-- name: (\w+)\n", source, flags=re.MULTILINE)
        self._queries = dict(zip(parts[::2], map(self._bind, parts[1::2]), strict=True))

    def __getattr__(self, name: str) -> Query:
        try:
            return self._queries[name]
        except KeyError:
            raise AttributeError(name) from None

    @staticmethod
    def _bind(text: str) -> Query:
        text = re.sub(r"^\s*--.*\n", "", text, flags=re.MULTILINE)
        names = tuple(dict.fromkeys(_PARAMETER.findall(text)))
        return Query(_PARAMETER.sub(lambda match: f"${names.index(match[1]) + 1}", text), names)


class Session:
    """Runs named queries on one connection."""

    def __init__(self, connection: Any) -> None:
        self._connection = connection

    async def rows(self, query: Query, /, **values: Any) -> list[Record]:
        arguments = [values[name] for name in query.parameters]
        rows: list[Record] = await self._connection.fetch(query.text, *arguments)
        return rows

    async def row(self, query: Query, /, **values: Any) -> Record | None:
        rows = await self.rows(query, **values)
        return rows[0] if rows else None

    async def value(self, query: Query, /, **values: Any) -> Any:
        row = await self.row(query, **values)
        return None if row is None else row[0]


class Database(Session):
    """A pool, on which each query is a transaction of its own.

    A `patient` database, which is a worker's, waits out an outage and sends the query again, so
    that a result already paid for is not lost. Its queries must be safe to run twice.
    """

    def __init__(self, url: str, pool: "asyncpg.Pool[Record]", *, patient: bool) -> None:
        super().__init__(pool)
        self.url = url
        self.pool = pool
        self._patient = patient

    async def rows(self, query: Query, /, **values: Any) -> list[Record]:
        pause = 0.05
        while True:
            try:
                return await super().rows(query, **values)
            except Exception as error:
                if not is_outage(error):
                    raise
                if not self._patient:
                    raise unreachable(error) from None
                if 1 < pause < 2:
                    log.warning("Waiting for Postgres: %s", error)
                await asyncio.sleep(min(pause, 1))
                pause = min(pause * 2, 2)

    @asynccontextmanager
    async def transaction(self, **options: Any) -> AsyncIterator[Session]:
        """Several queries as one. An outage raises `Unavailable`, patient or not."""
        try:
            async with self.pool.acquire() as connection, connection.transaction(**options):
                yield Session(connection)
        except Exception as error:
            if is_outage(error):
                raise unreachable(error) from None
            raise


@asynccontextmanager
async def open_database(
    url: str, *, name: str = "perdure", size: int = 10, patient: bool = False
) -> AsyncIterator[Database]:
    """Connect, and bring the schema up to date."""
    try:
        pool = await asyncpg.create_pool(
            url,
            min_size=1,
            max_size=size,
            timeout=10,
            init=_use_json,
            reset=_keep_session,
            server_settings={
                "search_path": "perdure, public",
                "application_name": name,
                "jit": "off",
            },
        )
    except (*CONNECTION_LOST, asyncpg.PostgresError, ValueError) as error:
        raise unreachable(error) from None
    try:
        await migrate(pool)
        yield Database(url, pool, patient=patient)
    finally:
        pool.terminate()


def is_outage(error: Exception) -> bool:
    """Whether this is how asyncpg says that the server went away."""
    if type(error) is asyncpg.InterfaceError:
        return bool(re.search("connection (is closed|has been released)", str(error)))
    return isinstance(error, CONNECTION_LOST)


def unreachable(error: Exception) -> Unavailable:
    return Unavailable(
        f"Cannot reach Postgres ({error or type(error).__name__}). "
        "Check that it is running, and PERDURE_DATABASE_URL if you set it."
    )


async def _use_json(connection: "asyncpg.Connection[Record]") -> None:
    # `json`, not `jsonb`, wherever key order matters: prompts must read back exactly.
    for kind in ("json", "jsonb"):
        await connection.set_type_codec(
            kind, schema="pg_catalog", encoder=_to_json, decoder=from_json
        )


def _to_json(value: Any) -> str:
    return to_json(value, inf_nan_mode="null", fallback=str).decode()


async def _keep_session(connection: "asyncpg.Connection[Record]") -> None:
    """Nothing here changes a session, so the pool's reset query would be a wasted round trip."""
