"""Workflows decide. They are deterministic: no I/O, no settings, no clock but Temporal's."""
