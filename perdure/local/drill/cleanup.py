"""Stops a drill's processes and removes its home, however the drill ends.

It reads the processes' ids from a pipe, which closes even if the drill is killed.
"""

import asyncio
import shutil
import sys
from contextlib import suppress

import psutil

from perdure.local.stack import embedded_home
from perdure.settings import Settings


async def main(settings: Settings) -> None:
    processes, home = [], embedded_home(settings)
    for line in sys.stdin:
        with suppress(psutil.NoSuchProcess):
            processes.append(psutil.Process(int(line)))
    for process in processes:
        with suppress(psutil.NoSuchProcess):  # Also raised if its id has been used again.
            process.kill()
    while home.has_members:  # noqa: ASYNC110
        await asyncio.sleep(0.05)
    async with home.at_rest():  # This stops the servers.
        shutil.rmtree(settings.home)


if __name__ == "__main__":
    asyncio.run(main(Settings.load()))
