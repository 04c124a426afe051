"""Perdure at its stated limits. `python -m benchmarks.scale --help` says how to run it."""
