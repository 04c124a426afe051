"""Checking a report against the sources that its run read."""
