"""`python worker.py` is `perdure worker`."""

import sys

from perdure.cli import main

if __name__ == "__main__":
    sys.argv.insert(1, "worker")
    main()
