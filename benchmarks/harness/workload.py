"""The goal and the tool that every system is given. It needs only the standard library."""

import secrets
from pydoc_data.topics import topics

SMALL = 100
LARGE = 8_192

# Python's language reference: real prose, which compresses as a fetched page would.
_PARAGRAPHS = dict.fromkeys(part for text in topics.values() for part in text.split("\n\n"))
PROSE = " ".join(" ".join(_PARAGRAPHS).encode("ascii", "ignore").decode().split())


def new_name() -> str:
    return secrets.token_hex(6)


def goal(name: str, turns: int, size: int = SMALL, delay: float = 0, tool: str = "fetch") -> str:
    """A goal that the model obeys: call the tool `turns` times, taking `delay` seconds a call."""
    return f"Read on. run={name} turns={turns} size={size} delay={delay:.3f} tool={tool};"


async def fetch(page: int, size: int) -> str:
    """Read one page of the manual."""
    start = page * size % (len(PROSE) - size)
    return PROSE[start : start + size]
