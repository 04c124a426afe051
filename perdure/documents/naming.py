"""Which documents a question names: by a word of the file's name or title, a short form or a year."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from math import log
from typing import NamedTuple

from perdure.documents.terms import words

_CHUNK = re.compile(r"[^\W_]+(?:&[^\W_]+)?")
_CAMEL = re.compile(r"(?<=[a-z]{2})(?=[A-Z])")
_EXTENSION = re.compile(r"\.\w{1,8}$")
_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")
_SHORT_YEAR = re.compile(r"(?:(?<=\b[A-Z]{2})|(?<=\b[A-Z]{2}[ '’])|(?<= ['’]))(\d\d)\b")
_CODE = re.compile(r"[a-z]\d{1,2}(?!\d)|(?<!\d)\d{1,3}[a-z](?![a-z\d])")  # Q2, v3, 8k.
_LONGEST_QUESTION = 2_000

# How sure each kind of match is. A word in lower case may be there by chance.
_EXACT, _BEGINNING, _SHORT_FORM, _IN_PASSING = 1.0, 0.8, 0.6, 0.25
# What a year or a code counts for, beside a name. A later document may tell of an earlier year.
_OF_YEAR, _OF_EARLIER_YEAR, _OF_CODE = 0.5, 0.2, 0.2


class Named(NamedTuple):
    strengths: list[float]
    """For each document, from 0 to 1. The documents that are named best have the most."""
    rest: str
    """The question without the names, which would match on every page of their documents."""


class _Label(NamedTuple):
    words: frozenset[str]
    spelling: str
    """The words of the file's own name, in order and with spaces."""
    years: frozenset[str]
    codes: frozenset[str]


def named(question: str, documents: Sequence[tuple[str, str]]) -> Named:
    """How clearly a question names each of some documents, which are given as (name, title)."""
    question = with_full_years(question[:_LONGEST_QUESTION])
    labels = [_label(name, title) for name, title in documents]
    holders = Counter(word for label in labels for word in label.words)
    found = _mentions(question, holders.keys()) 
    if not any(sureness > _IN_PASSING for sureness, _ in found.values()):
        found |= _short_forms(question, {label.spelling for label in labels})
    # A word of every name, such as "report", tells none apart.
    rarity = {word: log((len(labels) + 1) / holders[word]) / log(len(labels) + 1) for word in found}
    by_name = [
        min(1, sum(found[word][0] * min(1, 2 * rarity[word]) for word in label.words & found.keys()))
        for label in labels
    ]
    years = sorted(_YEAR.findall(question))
    codes = set(_CODE.findall(_plain(question)))
    strengths = [
        name + (name or 0.3 * (max(by_name) < _SHORT_FORM)) * _details(label, years, codes)
        for name, label in zip(by_name, labels, strict=True)
    ]
    rest = question
    for sureness, spelt in found.values():
        if sureness > _IN_PASSING:
            rest = re.sub(rf"\b{re.escape(spelt)}\b(?:['’]s\b)?", "", rest)
    scale = max(1, max(strengths, default=0))
    return Named([max(0, each / scale) for each in strengths], rest if words(rest) else question)


def with_full_years(question: str) -> str:
    """Write "FY22" as "FY2022" and "'98" as "'1998"."""
    return _SHORT_YEAR.sub(lambda year: ("19" if year[1] > "60" else "20") + year[1], question)


@lru_cache(maxsize=1 << 14)
def _label(name: str, title: str) -> _Label:
    stem = _CAMEL.sub(" ", _EXTENSION.sub("", name))
    text = stem if title == name else f"{stem} {title}"
    first = re.split(r"\d{2}", stem.rsplit("/", 1)[-1])[0]
    return _Label(
        frozenset(_names(text)),
        " ".join(_names(first)),
        frozenset(_YEAR.findall(text)),
        frozenset(_CODE.findall(_plain(text))),
    )


def _names(text: str) -> list[str]:
    """The words of a text that are neither years nor codes, though "3M" may open a name."""
    chunks = ["".join(words(chunk)) for chunk in _CHUNK.findall(text)]
    parts = [part for chunk in chunks[1:] for part in words(chunk) if part.isalpha() and len(part) > 1]
    if chunks and len(chunks[0]) <= 3 and not chunks[0].isdecimal():
        return [chunks[0], *parts]
    return [part for chunk in chunks[:1] for part in words(chunk) if part.isalpha()] + parts


def _plain(text: str) -> str:
    return re.sub(r"(?<=\d)-(?=[a-z]\b)", "", _YEAR.sub(" ", text.lower().replace("_", " ")))


def _mentions(question: str, known: "Sequence[str] | object") -> dict[str, tuple[float, str]]:
    """Each word of a name that the question has, with how surely, and as the question spells it."""
    chunks = list(_CHUNK.finditer(question))
    found: dict[str, tuple[float, str]] = {}
    for at, first in enumerate(chunks):
        # File names often run a name's words together.
        for last in chunks[at : at + 4]:
            spelt = question[first.start() : last.end()]
            key = "".join(words(spelt))
            proper = not first[0].islower() and (at > 0 or len(chunks) < 6 or last is not first)
            matches = {key: _EXACT if proper or last is not first else _IN_PASSING} if key in known else {}
            if proper and not matches and len(key) >= 3 and key.isalpha():
                matches = {word: _BEGINNING for word in known if word.startswith(key) and len(word) > len(key) + 2}
            for word, sureness in matches.items():
                found[word] = max(found.get(word, (0, "")), (sureness, spelt))
    return found


def _short_forms(question: str, spellings: set[str]) -> dict[str, tuple[float, str]]:
    """The names whose letters a word such as "AMEX" or "P&G" picks out, in order."""
    found = {}
    for spelt in _CHUNK.findall(question):
        letters = [letter.lower() for letter in spelt if letter.isupper()]
        if 2 <= len(letters) <= 5 and len(spelt) <= len(letters) + 1:
            pattern = re.compile(".*?".join(map(re.escape, letters)))
            for spelling in filter(pattern.match, spellings):
                found |= dict.fromkeys(spelling.split(), (_SHORT_FORM, spelt))
    return found


def _details(label: _Label, years: list[str], codes: set[str]) -> float:
    year = 0.0
    if years and label.years:
        latest = max(label.years)
        after = int(latest) - int(years[-1])
        year = _OF_YEAR if not after else _OF_EARLIER_YEAR if latest in years or after == 1 else 0
    # Of two documents that fit, the one whose name says less that was not asked for fits better.
    return year + _OF_CODE * (len(label.codes & codes) - 0.4 * len(label.codes - codes))
