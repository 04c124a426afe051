"""An inverted index in one array, and BM25 over it. Pages in memory and stored documents share it.

A posting is a 64-bit integer: the term's hash (32 bits), the passage's position (24) and how
often the passage has the term (8). Sorted, the postings of a term lie side by side.
"""

from array import array
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from perdure.documents.terms import search_terms, words

Postings: TypeAlias = NDArray[np.uint64]
Scores: TypeAlias = NDArray[np.float64]
Weights: TypeAlias = dict[int, float]
"""A query: the hash of each term, and how much the term counts."""

VERSION = 2
"""Of the terms and the layout. A document is indexed again when first searched by another one."""
POSTING = np.dtype("<u8")

_POSITIONS = (1 << 24) - 1
_BATCH = 2_000  # Passages counted at once, which bounds the memory that counting takes.
_QUERY_ENDS = 1_000  # A long goal says what it wants in its first or its last lines.

_K1 = 1.2
_B, _TYPICAL_LENGTH = 0.5, 400  # Of passages.
_IN_HEADING = 0x5BD1E995  # Mixed into a term's hash, it keeps the terms of headings apart.
# A passage often leans on the one before it, or on its source, to name its subject.
_NEIGHBOUR, _SOURCE = 0.3, 0.3
_QUESTION = 0.4


class Matches(NamedTuple):
    """The postings of a query's terms, as columns. Passages are numbered across sources."""

    term: NDArray[np.intp]
    """An index into `weights`."""
    passage: NDArray[np.intp]
    times: NDArray[np.float64]
    weights: Scores


def postings_of(texts: Sequence[str], headings: Sequence[str] = ()) -> Postings:
    """Index passages by their position in `texts`, and the headings within each apart from that."""
    batches = (
        _count(field[start : start + _BATCH], start, salt)
        for field, salt in ((texts, 0), (headings, _IN_HEADING))
        for start in range(0, len(field), _BATCH)
    )
    postings = np.concatenate([np.empty(0, POSTING), *batches])
    postings.sort()
    return postings


def _count(texts: Sequence[str], first: int, salt: int) -> Postings:
    packed = [b"".join(map(_hashes, words(text))) for text in texts]
    hashes = np.frombuffer(b"".join(packed), np.uint32).astype(POSTING) ^ salt
    positions = np.arange(len(texts), dtype=POSTING).repeat([len(each) // 4 for each in packed])
    pairs, counts = np.unique(hashes << 24 | positions, return_counts=True)
    postings: Postings = (pairs + first) << 8 | counts.clip(max=255).astype(POSTING)
    return postings


def key_of(term: str) -> int:
    return crc32(term.encode())


@lru_cache(maxsize=1 << 17)
def _hashes(word: str) -> bytes:
    return array("I", [key_of(term) for term in search_terms(word)]).tobytes()


def weigh(query: str, question: str | None = None) -> Weights:
    """The terms of a query, and at a lower weight those of the question that it serves."""
    weights: Weights = {}
    for text, share in ((query, 1.0), (question or "", _QUESTION)):
        if len(text) > 2 * _QUERY_ENDS:
            text = f"{text[:_QUERY_ENDS]} {text[-_QUERY_ENDS:]}"
        for word in words(text):
            for term, weight in search_terms(word).items():
                key = key_of(term)
                weights[key] = max(weights.get(key, 0), weight * share)
    return weights


def in_headings(weights: Weights) -> Weights:
    """The same query, put to the headings."""
    return {key ^ _IN_HEADING: weight for key, weight in weights.items()}


def match(weights: Weights, postings: Sequence[Postings], sizes: Sequence[int]) -> Matches:
    """Pick out a query's postings.

    Args:
        weights: The query.
        postings: For each source, its postings: at least those of the query's terms.
        sizes: For each source, how many passages it has.
    """
    hashes = np.array(sorted(weights), POSTING)
    # Most postings are of other terms. A table of 16 bits of the hash drops nearly all at a glance.
    likely = np.zeros(1 << 16, bool)
    likely[hashes & 0xFFFF] = True
    postings = [each[likely.take(each.view("<u2")[2::4])] for each in postings]
    found = np.concatenate(postings)
    firsts = (np.cumsum(sizes) - sizes).repeat([len(each) for each in postings])
    term = hashes.searchsorted(found >> 32) % max(1, len(hashes))
    asked = hashes[term] == found >> 32
    found, firsts, term = found[asked], firsts[asked], term[asked]
    passage = firsts + (found >> 8 & _POSITIONS).astype(np.intp)
    in_order = np.array([weights[key] for key in sorted(weights)], float)
    return Matches(term, passage, (found & 255).astype(float), in_order)


def grouped(matches: Matches, group: NDArray[np.intp]) -> Matches:
    """The matches of groups of passages, such as pages. `group` gives each passage's."""
    terms = max(1, len(matches.weights))
    pairs, pair = np.unique(group[matches.passage] * terms + matches.term, return_inverse=True)
    counts = np.bincount(pair, matches.times, len(pairs)).astype(float)
    return Matches(pairs % terms, pairs // terms, counts, matches.weights)


def worth(matches: Matches, counted: Scores) -> Scores:
    """What each term is worth: the rarer, the more. `counted` is how far each passage counts."""
    holders = np.bincount(matches.term, counted[matches.passage], len(matches.weights))
    rarity: Scores = np.log((counted.sum() + 1) / (holders + 0.5))
    return rarity * matches.weights


def bm25(matches: Matches, worths: Scores, damping: Scores) -> Scores:
    """Each passage's score. `damping` is 1 for one of typical length, and more for a longer."""
    strength = matches.times / (matches.times + _K1 * damping[matches.passage])
    return np.bincount(matches.passage, worths[matches.term] * strength, len(damping)).astype(float)


def passage_scores(
    matches: Matches, worths: Scores, lengths: Scores, sizes: Sequence[int]
) -> Scores:
    """BM25, with a share of the better neighbour's score and of the best in the same source."""
    own = bm25(matches, worths, 1 - _B + _B * lengths / _TYPICAL_LENGTH)
    source = np.arange(len(sizes)).repeat(sizes)
    adjacent = source[1:] == source[:-1]
    neighbour = np.maximum(np.r_[0, own[:-1] * adjacent], np.r_[own[1:] * adjacent, 0])
    peak = np.zeros(len(sizes))
    np.maximum.at(peak, source, own)
    scores: Scores = (own + _NEIGHBOUR * neighbour + _SOURCE * peak[source]) * (own > 0)
    return scores


def best_first(scores: Scores) -> NDArray[np.intp]:
    """The places of the scores above 0."""
    places = np.flatnonzero(scores > 0)
    return places[np.argsort(-scores[places], kind="stable")]


def shard(postings: Postings, bits: int) -> list[bytes]:
    """Cut postings by the first `bits` bits of the hash, so that a term lies in one known shard."""
    bounds = np.arange(1, 1 << bits, dtype=POSTING) << (64 - bits)
    return [part.tobytes() for part in np.split(postings, postings.searchsorted(bounds))]
