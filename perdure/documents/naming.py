"""Which documents a question names: by a word of the name or title, a short form or a year."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from math import log, sqrt
from typing import NamedTuple

from perdure.documents.terms import words

Users = Callable[[str], set[int]]
"""Gives the places of the documents whose text has a word."""

_CHUNK = re.compile(r"[^\W_]+(?:&[^\W_]+)?")
_CAMEL = re.compile(r"(?<=[a-z]{2})(?=[A-Z])")
_EXTENSION = re.compile(r"\.\w{1,8}$")
_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")
_SHORT_YEAR = re.compile(r"(?:(?<=\b[A-Z]{2})|(?<=\b[A-Z]{2}[ '’])|(?<= ['’]))(\d\d)\b")
_CODE = re.compile(r"[a-z]\d{1,2}(?!\d)|(?<!\d)\d{1,3}[a-z](?![a-z\d])")  # Q2, v3, 8k.
_PROPER = re.compile(rf"(?<=[^.?!:] )\d?[A-Z][^\W\d]*|{_YEAR.pattern}")
_LONGEST_QUESTION = 2_000

# How sure each kind of match is. A word in lower case may be there by chance.
_EXACT, _BEGINNING, _SHORT_FORM, _IN_PASSING = 1.0, 0.8, 0.7, 0.4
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
    """Of the file's path and title."""
    own: tuple[str, ...]
    """The words that open the file's own name, up to a date or a number."""
    joined: str
    """Those words run together, as "AT_T" is asked for as "AT&T"."""
    years: frozenset[str]
    codes: frozenset[str]


class _Mention(NamedTuple):
    sureness: float
    spelt: str
    """As the question has it."""


def named(
    query: str, question: str | None, documents: Sequence[tuple[str, str]], users: Users
) -> Named:
    """How clearly a query names each of some documents, which are given as (name, title).

    The question that the query serves is heeded only if the query itself names none.
    """
    labels = [_label(name, title) for name, title in documents]
    holders = Counter(word for label in labels for word in label.words)
    text = query[:_LONGEST_QUESTION]
    found = _mentions(text, holders)
    if question and not _sure(found):
        text = f"{text} {question[:_LONGEST_QUESTION]}"
        found = _mentions(text, holders)
    if not _sure(found):
        found |= _short_forms(text, labels, users)

    written = {word.strip("?!.,;:()\"'“”`") for word in text.lower().split()}
    by_name = [_fit(label, found, holders, len(labels)) for label in labels]
    # A file's whole name, such as "invoice-1042.pdf", leaves no doubt.
    if any(
        exact := [
            float("." in name and name.rsplit("/", 1)[-1].lower() in written)
            for name, _ in documents
        ]
    ):
        return Named(exact, _without(query, _sure(found)), "")
    best = max(by_name)
    leaders = [label for label, fit in zip(labels, by_name, strict=True) if fit == best > 0]
    newest = max((year for label in leaders for year in label.years), default="")
    years, codes = sorted(_YEAR.findall(text)), _codes(text)
    # A year or a code chooses among the documents of one name, or among all if none is named.
    strengths = [
        max(0, fit + (fit if best > _IN_PASSING else 1) * _details(label, years, codes, newest))
        for fit, label in zip(by_name, labels, strict=True)
    ]
    scale = max(1, *strengths)
    unplaced = "" if _sure(found) else " ".join(_PROPER.findall(text))
    return Named([each / scale for each in strengths], _without(query, _sure(found)), unplaced)


def with_full_years(question: str) -> str:
    """Add the year that "FY22" or "'98" stands for. The short form stays, as "XT20" is none."""
    return _SHORT_YEAR.sub(lambda y: f"{y[1]} ({'19' if y[1] > '60' else '20'}{y[1]})", question)


@lru_cache(maxsize=1 << 14)
def _label(name: str, title: str) -> _Label:
    stem = _CAMEL.sub(" ", _EXTENSION.sub("", name))
    text = stem if title == name else f"{stem} {title}"
    opening = re.split(r"\d{2}", stem.rsplit("/", 1)[-1])[0]
    years = frozenset(_YEAR.findall(with_full_years(text.replace("_", " "))))
    joined = "".join(words(opening))
    known = frozenset(filter(None, [*_names(text), joined]))
    return _Label(known, tuple(_names(opening)), joined, years, _codes(text))


def _names(text: str) -> list[str]:
    """The words of a text that are neither numbers nor codes, though "3M" may open a name."""
    chunks = ["".join(words(chunk)) for chunk in _CHUNK.findall(text)]
    opening = [chunk for chunk in chunks[:1] if len(chunk) <= 3 and not chunk.isdecimal()]
    rest = (word for chunk in chunks[len(opening) :] for word in words(chunk))
    return [*opening, *(word for word in rest if word.isalpha() and len(word) > 1)]


def _codes(text: str) -> frozenset[str]:
    plain = _YEAR.sub(" ", text.lower().replace("_", " "))
    return frozenset(_CODE.findall(re.sub(r"(?<=\d)-(?=[a-z]\b)", "", plain)))


def _mentions(question: str, known: Collection[str]) -> dict[str, _Mention]:
    """Each word of a document's name that the question has."""
    chunks = list(_CHUNK.finditer(question))
    found: dict[str, _Mention] = {}
    for at, first in enumerate(chunks):
        # File names often run a name's words together.
        for last in chunks[at : at + 4]:
            spelt = question[first.start() : last.end()]
            key = "".join(words(spelt))
            # The first word of a sentence has a capital anyway, but that of a few keywords has not.
            proper = not first[0].islower() and (at > 0 or len(chunks) < 6 or last is not first)
            matches = {}
            if key in known:
                matches = {key: _EXACT if proper or last is not first else _IN_PASSING}
            elif proper and len(key) >= 3 and key.isalpha():
                longer = (word for word in known if len(word) > len(key) + 2)
                matches = {word: _BEGINNING for word in longer if word.startswith(key)}
            for word, sureness in matches.items():
                found[word] = max(found.get(word, _Mention(0, "")), _Mention(sureness, spelt))
    return found


def _short_forms(question: str, labels: Sequence[_Label], users: Users) -> dict[str, _Mention]:
    """The names whose letters a word such as "AMEX" or "P&G" picks out, in order."""
    found: dict[str, _Mention] = {}
    for spelt in dict.fromkeys(_CHUNK.findall(question)):
        letters = [letter.lower() for letter in spelt if letter.isupper()]
        if 2 <= len(letters) <= 5 and len(spelt) <= len(letters) + 1:
            # If only other documents use the word, it means something else.
            places = users("".join(words(spelt))) or range(len(labels))
            for own in (labels[place].own for place in places):
                # Two letters are in too many words, unless they are initials.
                rest = iter(
                    "".join(
                        word[0] if len(letters) == 2 and len(spelt) == 2 else word for word in own
                    )
                )
                if own and own[0][0] == letters[0] and all(letter in rest for letter in letters):
                    found |= dict.fromkeys(own, _Mention(_SHORT_FORM, spelt))
    return found


def _sure(found: dict[str, _Mention]) -> list[str]:
    return [spelt for sureness, spelt in found.values() if sureness > _IN_PASSING]


def _fit(label: _Label, found: dict[str, _Mention], holders: Counter[str], total: int) -> float:
    """From 0 to 1, how well the words that were found name one document."""
    if not (shared := label.words & found.keys()):
        return 0
    # A word of every name, such as "report", tells none apart.
    rarity = {
        word: min(1, 2 * log((total + 1) / holders[word]) / log(total + 1)) for word in shared
    }
    whole = 1 if label.joined in shared else sqrt(min(1, len(shared) / (len({*label.own}) or 1)))
    return min(1, sum(found[word].sureness * rarity[word] for word in shared)) * whole


def _details(label: _Label, years: list[str], codes: frozenset[str], newest: str) -> float:
    year = 0.0
    if own := max(label.years, default=None):
        if not years:
            year = _OF_NEWEST * (own == newest)
        elif own == years[-1]:
            year = _OF_YEAR
        elif own in years or abs(int(own) - int(years[-1])) == 1:
            year = _OF_NEARBY_YEAR
    # Of two documents that fit, the one whose name says less that was not asked for fits better.
    return year + _OF_CODE * (len(label.codes & codes) - 0.4 * len(label.codes - codes))


def _without(text: str, names: list[str]) -> str:
    rest = text
    for name in names:
        rest = re.sub(rf"\b{re.escape(name)}\b(?:['’]s\b)?", "", rest)
    return rest if words(rest) else text
