"""An inverted index in one array, and BM25 over it. Pages in memory and stored documents share it.

A posting is a 64-bit integer: the term's hash (32 bits), the passage's position (24) and how
strongly the passage holds the term (8). Sorted, the postings of a term lie side by side.
"""

from array import array
from collections.abc import Sequence
from functools import lru_cache
from typing import TypeAlias
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from perdure.documents.terms import search_terms, words

Postings: TypeAlias = NDArray[np.uint64]
Weights: TypeAlias = dict[int, float]
"""A query: the hash of each term, and how much the term counts."""

VERSION = 1
"""Of the terms and the layout. A document is indexed again when first searched by another one."""
POSTING = np.dtype("<u8")

_POSITIONS = (1 << 24) - 1
_BATCH = 2_000  # Passages counted at once, which bounds the memory that counting takes.
_QUERY_ENDS = 1_000  # A long goal says what it wants in its first or its last lines.

# BM25. The typical length is fixed, so that strengths hold whichever documents a run searches.
_K1, _B, _TYPICAL_LENGTH = 1.2, 0.5, 400
# A passage often leans on the one before it, or on its source, to name its subject.
_NEIGHBOUR, _SOURCE = 0.3, 0.3
_QUESTION = 0.4


def postings_of(texts: Sequence[str]) -> Postings:
    """Index passages by their position in `texts`."""
    starts = range(0, len(texts), _BATCH)
    batches = (_count(texts[start : start + _BATCH], start) for start in starts)
    postings = np.concatenate([np.empty(0, POSTING), *batches])
    postings.sort()
    return postings


def _count(texts: Sequence[str], first: int) -> Postings:
    packed = [b"".join(map(_hashes, words(text))) for text in texts]
    hashes = np.frombuffer(b"".join(packed), np.uint32).astype(POSTING)
    positions = np.arange(len(texts), dtype=POSTING).repeat([len(each) // 4 for each in packed])
    pairs, counts = np.unique(hashes << 24 | positions, return_counts=True)
    lengths = np.array([len(text) for text in texts])[pairs & _POSITIONS]
    strengths = counts / (counts + _K1 * (1 - _B + _B * lengths / _TYPICAL_LENGTH))
    postings: Postings = (pairs + first) << 8 | np.ceil(strengths * 255).astype(POSTING)
    return postings


@lru_cache(maxsize=1 << 17)
def _hashes(word: str) -> bytes:
    return array("I", [crc32(term.encode()) for term in search_terms(word)]).tobytes()


def weigh(query: str, question: str | None = None) -> Weights:
    """The terms of a query, and at a lower weight those of the question that it serves."""
    weights: Weights = {}
    for text, share in ((query, 1.0), (question or "", _QUESTION)):
        if len(text) > 2 * _QUERY_ENDS:
            text = f"{text[:_QUERY_ENDS]} {text[-_QUERY_ENDS:]}"
        for word in words(text):
            for term, weight in search_terms(word).items():
                key = crc32(term.encode())
                weights[key] = max(weights.get(key, 0), weight * share)
    return weights


def order(weights: Weights, postings: Sequence[Postings], sizes: Sequence[int]) -> NDArray[np.intp]:
    """The passages that match, best first, numbered from 0 through all the sources.

    Args:
        weights: The query.
        postings: For each source, its postings: at least those of the query's terms.
        sizes: For each source, how many passages it has.
    """
    if not weights or not sum(sizes):
        return np.empty(0, np.intp)
    own = _bm25(weights, postings, sizes)
    source = np.arange(len(sizes)).repeat(sizes)
    adjacent = source[1:] == source[:-1]
    neighbour = np.maximum(np.r_[0, own[:-1] * adjacent], np.r_[own[1:] * adjacent, 0])
    peak = np.zeros(len(sizes))
    np.maximum.at(peak, source, own)
    scores = own + _NEIGHBOUR * neighbour + _SOURCE * peak[source]
    matching = np.flatnonzero(own)
    return matching[np.argsort(-scores[matching], kind="stable")]


def _bm25(
    weights: Weights, postings: Sequence[Postings], sizes: Sequence[int]
) -> NDArray[np.float64]:
    hashes = np.array(sorted(weights), POSTING)
    # Most postings are of other terms. A table of 16 bits of the hash drops nearly all at a glance.
    likely = np.zeros(1 << 16, bool)
    likely[hashes & 0xFFFF] = True
    postings = [each[likely.take(each.view("<u2")[2::4])] for each in postings]
    found = np.concatenate(postings)
    firsts = (np.cumsum(sizes) - sizes).repeat([len(each) for each in postings])
    term = hashes.searchsorted(found >> 32) % len(hashes)
    asked = hashes[term] == found >> 32
    found, firsts, term = found[asked], firsts[asked], term[asked]

    holders = np.bincount(term, minlength=len(hashes))
    worth = np.log((sum(sizes) + 1) / (holders + 0.5)) * [weights[key] for key in sorted(weights)]
    passage = firsts + (found >> 8 & _POSITIONS).astype(np.intp)
    return np.bincount(passage, worth[term] * (found & 255), sum(sizes)).astype(np.float64)


def shard(postings: Postings, bits: int) -> list[bytes]:
    """Cut postings by the first `bits` bits of the hash, so that a term lies in one known shard."""
    bounds = np.arange(1, 1 << bits, dtype=POSTING) << (64 - bits)
    return [part.tobytes() for part in np.split(postings, postings.searchsorted(bounds))]
