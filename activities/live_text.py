"""Publishing model text as it is written. All of a worker's streams share one write."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from uuid import UUID

from perdure.settings import Settings
from perdure.store.database import Database
from perdure.store.journal import sql
from perdure.text import clean
from perdure.workflows.protocol import Turn

log = logging.getLogger(__name__)

_PAUSE = 0.05


class LiveText:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings = settings
        self._database = database
        self._changed: dict[tuple[UUID, str], tuple[Turn, int, list[str]]] = {}
        self._work = asyncio.Event()

    @contextmanager
    def writing(self, turn: Turn, attempt: int) -> Iterator[Callable[[str], None]]:
        """A callback for the pieces of one attempt's text."""
        pieces: list[str] = []

        def write(piece: str) -> None:
            pieces.append(piece)
            self._changed[turn.run, turn.key] = turn, attempt, pieces
            self._work.set()

        yield write
        self._changed.pop((turn.run, turn.key), None)  # The step will carry the rest.

    async def publish(self) -> None:
        """Run for as long as the worker does."""
        pause = _PAUSE
        while await self._work.wait():
            await asyncio.sleep(pause)
            self._work.clear()
            changed, self._changed = list(self._changed.values()), {}
            started = time.monotonic()
            try:
                await self._write(changed)
            except Exception:
                log.exception("Could not publish model text.")
            # However many streams there are, this takes a small share of the worker's time.
            pause = min(2, max(_PAUSE, 10 * (time.monotonic() - started)))

    async def _write(self, texts: list[tuple[Turn, int, list[str]]]) -> None:
        if texts:
            await self._database.rows(
                sql.write_live_text,
                runs=[turn.run for turn, _, _ in texts],
                turns=[turn.key for turn, _, _ in texts],
                stages=[turn.stage for turn, _, _ in texts],
                attempts=[attempt for _, attempt, _ in texts],
                texts=[self._settings.redact(clean("".join(pieces))) for _, _, pieces in texts],
            )
