"""Telling whether two texts are in different languages."""

import math

_SAMPLE = 2_000  # Characters.
_CLEAR = 4  # Short texts are often taken for a neighbouring language, but by less than this.


def differ(one: str, other: str) -> bool:
    """True only if it is clear: a text too short to tell counts as being in the same language."""
    import py3langid  # Its tables take half a second and 100 MB, and few runs need them.

    samples = one[:_SAMPLE], other[:_SAMPLE]
    ranks = [dict(py3langid.rank(sample)) for sample in samples]
    likeliest = [max(rank, key=rank.__getitem__) for rank in ranks]
    return all(
        abs(rank[likeliest[0]] - rank[likeliest[1]]) > _CLEAR * math.sqrt(len(sample.encode()))
        for sample, rank in zip(samples, ranks, strict=True)
    )
