"""The CPU work of an upload: a file in, its text and index out. It runs in `perdure.offload`."""

from itertools import islice
from typing import NamedTuple

from perdure.documents.index import postings_of, shard
from perdure.documents.passages import iter_passages
from perdure.documents.readers import read
from perdure.errors import Invalid

MAX_PASSAGES = 1_000_000
# At most this many on average, so that a shard fits in its row and a search reads little to spare.
_SHARD_POSTINGS = 128


class Index(NamedTuple):
    """A document's passages, in columns as Postgres takes them, and their postings."""

    starts: list[int]
    pages: list[int | None]
    texts: list[str]
    bits: int
    shards: list[bytes]


def read_and_index(name: str, data: bytes) -> tuple[str, str, Index]:
    """A file's title, text and index."""
    title, text, _ = read(data, name=name)
    return title, text, index_text(name, title, text)


def index_text(name: str, title: str, text: str) -> Index:
    passages = list(islice(iter_passages(text, 0), MAX_PASSAGES + 1))
    if len(passages) > MAX_PASSAGES:
        raise Invalid(f"Cannot read {name}: it has over {MAX_PASSAGES:,} passages. Split it up.")
    texts = [passage.text for passage in passages]
    # People ask for a document by what it is called, which its text may never say.
    postings = postings_of([f"{name} {title} {texts[0]}", *texts[1:]])
    bits = (len(postings) // _SHARD_POSTINGS).bit_length()
    starts = [passage.start for passage in passages]
    return Index(starts, [passage.page for passage in passages], texts, bits, shard(postings, bits))
