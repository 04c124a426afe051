"""Searching and reading the web, within what a run is allowed."""
