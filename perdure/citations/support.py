"""How well some passages bear out a sentence, judged without a model."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import pairwise

import regex

from perdure.citations.figures import figures, values
from perdure.citations.quotations import Quotable, quoted
from perdure.citations.sentences import sentences
from perdure.documents.terms import terms, words

SUPPORTED = 0.6
"""The score from which a sentence stands without the model's word."""

# A logistic regression: `python -m benchmarks.support DATA --refit` prints these.
WEIGHTS = {
    "bias": -1.55,
    "share of terms found": 2.29,
    "share of word pairs found": 1.31,
    "names missing": -1.39,
    "number missing": -1.84,
}
_CONTRADICTED = 0.4  # Scales the score of a sentence that is wrong in a detail to below SUPPORTED.
_UNSURE = 0.55  # The most that a sentence scores if it departs from its source.
_FOLLOWS = 0.8  # The share of a sentence's words that makes it a retelling of another.
_ALIGNED = 300  # Tokens. Alignment takes quadratic time, and no real sentence is longer.

_NAME = regex.compile(r"(?<=\S\s\W?)\p{Lu}\p{L}+")
_TOKEN = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]|[^\p{Han}\p{Hiragana}\p{Katakana}]+")
_CONTRACTED = re.compile(r"n['’]t\b")
# Words that turn a statement around. Swapping one for another ("fell", "dropped") does not.
_REVERSING = frozenset(
    words(
        """not no never none neither nor cannot without nobody nothing hardly unable failed
        fell fall falls dropped declined decreased decrease decreases reduced reduces less fewer
        lower lowest least worse worst smaller smallest below
        nicht kein keine keinen keinem keiner keines nie niemals ohne weniger sank sanken
        pas jamais aucun aucune sans non nunca sin ningún ninguna não niet geen
        не нет ни без никогда меньше 不 没 沒 未 无 無 非"""
    )
)


def score(sentence: str, evidence: Sequence[str]) -> float:
    """From 0 to 1. A sentence that is wrong or changed in a detail stays under `SUPPORTED`."""
    if not evidence or not terms(sentence):
        return 0.0
    logit = sum(WEIGHTS[name] * value for name, value in features(sentence, evidence).items())
    likelihood = 1 / (1 + math.exp(-logit))
    if not is_exact(sentence, evidence):
        return likelihood * _CONTRADICTED
    return min(likelihood, _UNSURE) if departs(sentence, evidence) else likelihood


def features(sentence: str, evidence: Sequence[str]) -> dict[str, float]:
    text = "\n".join(evidence)
    claimed, found = terms(sentence), terms(text)
    wanted, present = set(claimed), set(found)
    pairs = set(pairwise(claimed))
    kept = pairs.intersection(pairwise(found))
    names = set(terms(" ".join(_NAME.findall(sentence))))
    return {
        "bias": 1,
        "share of terms found": coverage(wanted, present),
        "share of word pairs found": len(kept) / len(pairs) if pairs else wanted <= present,
        "names missing": math.log1p(len(names - present)),
        "number missing": not has_figures(sentence, evidence),
    }


def weight(some: Iterable[str]) -> float:
    """How much these terms say. In most languages, the shortest words say least."""
    return sum(0.25 if len(t) < 4 and t.isalpha() and t < "\u0e00" else 1 for t in some)


def coverage(wanted: set[str], present: set[str]) -> float:
    return weight(wanted & present) / (weight(wanted) or 1)


def is_exact(sentence: str, evidence: Sequence[str]) -> bool:
    return (
        has_figures(sentence, evidence)
        and has_quotations(sentence, evidence)
        and not contradicts(sentence, evidence)
    )


def has_figures(sentence: str, evidence: Sequence[str], *, translated: bool = False) -> bool:
    claimed = [f for f in figures(sentence) if not (translated and f.translatable)]
    present = values("\n".join(evidence)) if claimed else set()
    return all(figure.among(present) for figure in claimed)


def has_quotations(sentence: str, evidence: Sequence[str]) -> bool:
    pieces = quoted(sentence)
    return not pieces or all(map(Quotable("\n".join(evidence)).find, pieces))


def contradicts(sentence: str, evidence: Sequence[str]) -> bool:
    """Whether the sentence follows one of the source's, but for a number, name or negation."""
    original = closest(sentence, evidence)
    names = set(words(" ".join(_NAME.findall(sentence) + _NAME.findall(original))))
    theirs = set(terms(original))
    for said, written in _differences(_tokens(sentence), _tokens(original)):
        if _REVERSING.isdisjoint(said) != _REVERSING.isdisjoint(written):
            return True
        if len(said) == len(written) == 1 and terms(said[0]) != terms(written[0]):
            renamed = {*said, *written} <= names and theirs.isdisjoint(terms(said[0]))
            if renamed or (said[0] + written[0]).isdecimal():
                return True
    return False


def departs(sentence: str, evidence: Sequence[str]) -> bool:
    """Whether the sentence follows one of the source's, but with another word or number in it.

    That may be a synonym or a falsehood. Only a model can tell, so this does not bar its verdict.
    """
    original, present = closest(sentence, evidence), set(terms(" ".join(evidence)))
    worded = {term for term in terms(sentence) if not term.isdecimal()}
    if coverage(worded, set(terms(original))) >= _FOLLOWS and not (
        has_figures(sentence, [original]) or has_figures(original, [sentence])
    ):
        return True  # Each has a number that the other lacks.
    for said, written in _differences(_tokens(sentence), _tokens(original)):
        ours, theirs = "".join(said), "".join(written)
        if ours.isdecimal() and theirs.isdecimal() and ours != theirs:
            return True
        if len(said) == len(written) == 1 and _is_another_word(ours, theirs, present):
            return True
    return False


def _is_another_word(said: str, written: str, present: set[str]) -> bool:
    ours, theirs = terms(said), terms(written)
    if said[:4] == written[:4] or {said, written} <= _REVERSING:
        return False
    # A short word is mostly an article, or a pronoun for something that the source names nearby.
    return weight(theirs) >= 1 or (weight(ours) >= 1 and not present.issuperset(ours))


def closest(sentence: str, evidence: Sequence[str]) -> str:
    """The sentence of the evidence that is most like this one."""
    claimed = terms(sentence)
    wanted, pairs = set(claimed), set(pairwise(claimed))

    def likeness(other: str) -> tuple[float, int]:
        found = terms(other)
        kept = pairs.intersection(pairwise(found))
        return len(kept) + weight(wanted.intersection(found)), -len(found)

    return max((part for text in evidence for part in sentences(text)), key=likeness, default="")


def _differences(ours: list[str], theirs: list[str]) -> Iterator[tuple[list[str], list[str]]]:
    """The short stretches in which two sentences differ, if they are mostly the same."""
    matcher = SequenceMatcher(None, ours[:_ALIGNED], theirs[:_ALIGNED], autojunk=False)
    if sum(block.size for block in matcher.get_matching_blocks()) < 0.6 * len(ours):
        return
    for kind, start, end, their_start, their_end in matcher.get_opcodes():
        said, written = ours[start:end], theirs[their_start:their_end]
        # What the source says well before or after the part that was taken is beside the point.
        if start == 0:
            written = written[-(len(said) or 3) :]
        elif end == len(ours):
            written = written[: len(said)]
        if kind != "equal" and max(len(said), len(written)) <= 4:
            yield said, written


def _tokens(text: str) -> list[str]:
    spelled_out = _CONTRACTED.sub(" not", text)
    return [token for word in words(spelled_out) for token in _TOKEN.findall(word)]
