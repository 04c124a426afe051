"""Perdure beside other durable agents. `python -m benchmarks.peers --help` says how to run it."""
