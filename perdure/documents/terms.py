"""The terms by which texts are matched: one method for every language, with nothing to set.

Stored documents are indexed by these terms: after a change here, raise `index.VERSION`.
"""

import re
import unicodedata

import regex

# Scripts that put no spaces between words, and Korean, which joins its particles to them.
_UNSPACED = (
    r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
)
_WORD = regex.compile(
    rf"[[\p{{L}}\p{{M}}]&&{_UNSPACED}]{{1,64}}|[[\p{{L}}\p{{M}}]--{_UNSPACED}]{{1,64}}|\d{{1,64}}",
    regex.V1,
)
_IS_UNSPACED = regex.compile(_UNSPACED)
_IDEOGRAPH = regex.compile(r"[\p{Han}\p{Hangul}]")
_ASCII_WORD = re.compile(r"[a-z]{1,64}|[0-9]{1,64}")  # The same words, found much faster.
# What writers may leave out: accents, Hebrew and Arabic vowel points, soft hyphens and joiners.
# The vowel signs of Indic scripts are letters in all but name, and stay.
_OPTIONAL = regex.compile(
    r"[\u0300-\u036f[\p{Mn}&&[\u0591-\u06ed]]\u0640\u00ad\u200c\u200d]+", regex.V1
)
# Normalizing would join these to the figure before them, and 10⁴ would be found as 104.
_RAISED = re.compile(r"[\u00b2\u00b3\u00b9\u2070-\u207f\u00bc-\u00be]+")


def terms(text: str) -> list[str]:
    """The stems of a text's words, in order and with repeats."""
    return [stem for word in words(text) for stem in _stems(word)]


def words(text: str) -> list[str]:
    """The words and numbers of a text, without case or accents. An unspaced run is one word."""
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    bare = _OPTIONAL.sub("", unicodedata.normalize("NFKD", _RAISED.sub(r" \g<0> ", text)))
    return _WORD.findall(unicodedata.normalize("NFC", bare).casefold())


def search_terms(word: str) -> dict[str, float]:
    """The terms that find a word in its other forms, each with its weight in a query.

    Beginnings of several lengths see past endings, and the closer form shares more of them. The
    word's end finds the head of a compound, and sees past the prefixes of Arabic or Swahili.
    """
    if word.isdecimal() or _IS_UNSPACED.match(word):
        # One ideograph or Korean syllable can be a word; one letter of Thai or kana cannot.
        return dict.fromkeys(_stems(word) + _IDEOGRAPH.findall(word), 1.0)
    parts = dict.fromkeys((word[:3] if len(word) < 7 else word[:8], word[:4], word[:5], word[-5:]))
    # The parts mostly match together, so a long word must not count once for each.
    return dict.fromkeys(parts, len(parts) ** -0.5)


def _stems(word: str) -> list[str]:
    if word.isdecimal():
        return [word if word.isascii() else "".join(str(unicodedata.decimal(d, d)) for d in word)]
    if _IS_UNSPACED.match(word):
        return [word[at : at + 2] for at in range(max(1, len(word) - 1))]
    return [word[:5]]
