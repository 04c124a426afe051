"""The `perdure` command: a thin layer over `Client`.

So that `--help` is quick, the modules that `app` imports leave asyncio, pydantic and rich to be
imported by the functions that need them.
"""

import os


def main() -> None:
    try:
        import signal

        # Nothing has started yet, so there is nothing to stop. `signals.run_command` takes over.
        signal.signal(signal.SIGINT, lambda *_: os._exit(130))
    except KeyboardInterrupt:
        os._exit(130)
    from perdure.cli.app import run_app

    run_app()
