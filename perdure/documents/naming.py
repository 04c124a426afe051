"""Which documents a question names: by a word of the name or title, a short form or a year."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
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
_PROPER = re.compile(r"(?<=[^.?!:] )\d?[A-Z][^\W\d]*|(?<!\d)(?:19|20)\d\d(?!\d)")
_LONGEST_QUESTION = 2_000

# How sure each kind of match is. A word in lower case may be there by chance.
_EXACT, _BEGINNING, _SHORT_FORM, _IN_PASSING = 1.0, 0.8, 0.6, 0.25
# What a year or a code counts for, beside a name. With no year given, the newest is meant.
_OF_YEAR, _OF_NEARBY_YEAR, _OF_NEWEST, _OF_CODE = 0.5, 0.2, 0.15, 0.2


class Named(NamedTuple):
    strengths: list[float]
    """For each document, from 0 to 1. The documents that are named best have the most."""
    subject: str
    """The query without the names, which say where to look and not what for."""
    unplaced: str
    """If no file's name fits, the query's proper nouns and years, which a cover page may have."""


class _Label(NamedTuple):
    words: frozenset[str]
    spelling: str
    """The words of the file's own name, in order and with spaces."""
    years: frozenset[str]
    codes: frozenset[str]


def named(query: str, documents: Sequence[tuple[str, str]], question: str | None = None) -> Named:
    """How clearly a query names each of some documents, which are given as (name, title).

    The question that the query serves is heeded only if the query itself names none.
    """
    strengths, names = _strengths(query[:_LONGEST_QUESTION], documents)
    if question and not names:
        strengths, names = _strengths(
            f"{query[:_LONGEST_QUESTION]} {question[:_LONGEST_QUESTION]}", documents
        )
    proper = "" if names else " ".join(_PROPER.findall(query[:_LONGEST_QUESTION]))
    return Named(strengths, _without(query, names), proper)


def _without(text: str, names: list[str]) -> str:
    rest = text
    for name in names:
        rest = re.sub(rf"\b{re.escape(name)}\b(?:['’]s\b)?", "", rest)
    return rest if words(rest) else text


def _strengths(
    question: str, documents: Sequence[tuple[str, str]]
) -> tuple[list[float], list[str]]:
    labels = [_label(name, title) for name, title in documents]
    holders = Counter(word for label in labels for word in label.words)
    found = _mentions(question, holders.keys())
    if not any(sureness > _IN_PASSING for sureness, _ in found.values()):
        found |= _short_forms(question, {label.spelling for label in labels})
    # A word of every name, such as "report", tells none apart.
    rarity = {word: log((len(labels) + 1) / holders[word]) / log(len(labels) + 1) for word in found}
    by_name = [
        min(
            1, sum(found[word][0] * min(1, 2 * rarity[word]) for word in label.words & found.keys())
        )
        for label in labels
    ]
    years = sorted(_YEAR.findall(question))
    codes = set(_CODE.findall(_plain(question)))
    best = max(by_name, default=0)
    leaders = [label for label, name in zip(labels, by_name, strict=True) if name == best]
    newest = max((year for label in leaders for year in label.years), default="")
    # A year or a code chooses among the documents of one name, or among all if none is named.
    strengths = [
        name + (name if best > _IN_PASSING else 1) * _details(label, years, codes, newest)
        for name, label in zip(by_name, labels, strict=True)
    ]
    scale = max(1, *strengths)
    names = [spelt for sureness, spelt in found.values() if sureness > _IN_PASSING]
    return [max(0, strength / scale) for strength in strengths], names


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
    parts = [
        part for chunk in chunks[1:] for part in words(chunk) if part.isalpha() and len(part) > 1
    ]
    if chunks and len(chunks[0]) <= 3 and not chunks[0].isdecimal():
        return [chunks[0], *parts]
    return [part for chunk in chunks[:1] for part in words(chunk) if part.isalpha()] + parts


def _plain(text: str) -> str:
    return re.sub(r"(?<=\d)-(?=[a-z]\b)", "", _YEAR.sub(" ", text.lower().replace("_", " ")))


def _mentions(question: str, known: Collection[str]) -> dict[str, tuple[float, str]]:
    """Each word of a name that the question has, with how surely, and as the question spells it."""
    chunks = list(_CHUNK.finditer(question))
    found: dict[str, tuple[float, str]] = {}
    for at, first in enumerate(chunks):
        # File names often run a name's words together.
        for last in chunks[at : at + 4]:
            spelt = question[first.start() : last.end()]
            key = "".join(words(spelt))
            proper = not first[0].islower() and (at > 0 or len(chunks) < 6 or last is not first)
            matches = (
                {key: _EXACT if proper or last is not first else _IN_PASSING}
                if key in known
                else {}
            )
            if proper and not matches and len(key) >= 3 and key.isalpha():
                matches = {
                    word: _BEGINNING
                    for word in known
                    if word.startswith(key) and len(word) > len(key) + 2
                }
            for word, sureness in matches.items():
                found[word] = max(found.get(word, (0, "")), (sureness, spelt))
    return found


def _short_forms(question: str, spellings: set[str]) -> dict[str, tuple[float, str]]:
    """The names whose letters a word such as "AMEX" or "P&G" picks out, in order."""
    found: dict[str, tuple[float, str]] = {}
    for spelt in _CHUNK.findall(question):
        letters = [letter.lower() for letter in spelt if letter.isupper()]
        if 2 <= len(letters) <= 5 and len(spelt) <= len(letters) + 1:
            pattern = re.compile(".*?".join(map(re.escape, letters)))
            for spelling in filter(pattern.match, spellings):
                found |= dict.fromkeys(spelling.split(), (_SHORT_FORM, spelt))
    return found


def _details(label: _Label, years: list[str], codes: set[str], newest: str) -> float:
    year = 0.0
    if label.years:
        own = max(label.years)
        if not years:
            year = _OF_NEWEST * (own == newest)
        elif own == years[-1]:
            year = _OF_YEAR
        elif own in years or abs(int(own) - int(years[-1])) == 1:
            year = _OF_NEARBY_YEAR
    # Of two documents that fit, the one whose name says less that was not asked for fits better.
    return year + _OF_CODE * (len(label.codes & codes) - 0.4 * len(label.codes - codes))
