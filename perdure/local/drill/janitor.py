"""Clears up after a drill, however that ends: `python -m perdure.local.drill.janitor`.

It reads the ids of the drill's processes from a pipe, which closes even if the drill is killed.
"""

import asyncio
import shutil
import sys
from contextlib import suppress

import psutil

from perdure.local.locks import POLL
from perdure.local.stack import embedded_home
from perdure.settings import Settings


def main() -> None:
    settings, processes = Settings.load(), []
    for line in sys.stdin:
        with suppress(psutil.NoSuchProcess):
            processes.append(psutil.Process(int(line)))
    for process in processes:
        with suppress(psutil.NoSuchProcess):  # Also raised if its id has been used again.
            process.kill()
    asyncio.run(_stop_servers(settings))
    shutil.rmtree(settings.home)


async def _stop_servers(settings: Settings) -> None:
    home = embedded_home(settings)
    while home.has_members:  # noqa: ASYNC110
        await asyncio.sleep(POLL)
    async with home.at_rest():
        pass


if __name__ == "__main__":
    main()
