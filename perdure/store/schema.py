"""Bringing a database up to date."""

from importlib.resources import files

import asyncpg
from asyncpg import Record

from perdure.errors import Misconfigured


async def migrate(pool: "asyncpg.Pool[Record]") -> None:
    shipped = {file.name: file for file in (files("perdure.store") / "migrations").iterdir()}
    async with pool.acquire() as connection, connection.transaction():
        # Processes that start together on an empty database take turns here.
        await connection.execute("SELECT pg_advisory_xact_lock(hashtext('perdure.migrations'))")
        await connection.execute(
            "CREATE SCHEMA IF NOT EXISTS perdure;"
            "CREATE TABLE IF NOT EXISTS migrations (name text PRIMARY KEY)"
        )
        applied = {row["name"] for row in await connection.fetch("SELECT name FROM migrations")}
        if unknown := applied - shipped.keys():
            raise Misconfigured(
                f"This database was written by a newer Perdure ({max(unknown)}). Upgrade this one."
            )
        for name in sorted(shipped.keys() - applied):
            try:
                await connection.execute(shipped[name].read_text("utf-8"))
            except asyncpg.PostgresError as error:
                raise Misconfigured(
                    f"Cannot apply {name}: {error}. PERDURE_DATABASE_URL must name a database "
                    "that has pgvector and that this login owns."
                ) from None
            await connection.execute("INSERT INTO migrations VALUES ($1)", name)
