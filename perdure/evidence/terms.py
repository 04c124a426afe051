"""The terms by which texts are matched: one method for every language, with nothing to set."""

import unicodedata
from functools import lru_cache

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
# What writers may leave out: accents, Hebrew and Arabic vowel points, soft hyphens and joiners.
# The vowel signs of Indic scripts are letters in all but name, and stay.
_OPTIONAL = regex.compile(
    r"[\u0300-\u036f[\p{Mn}&&[\u0591-\u06ed]]\u0640\u00ad\u200c\u200d]+", regex.V1
)


def terms(text: str) -> list[str]:
    """The terms of a text, in order and with repeats."""
    return [term for word in words(text) for term in word_terms(word)]


def words(text: str) -> list[str]:
    """The words and numbers of a text, without case or accents."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _OPTIONAL.sub("", unicodedata.normalize("NFKD", text)))
    return _WORD.findall(text.casefold())


@lru_cache(maxsize=1 << 16)
def word_terms(word: str) -> tuple[str, ...]:
    if word.isdecimal():
        return ("".join(str(int(digit)) for digit in word),)
    if _IS_UNSPACED.match(word):
        return tuple(word[at : at + 2] for at in range(max(1, len(word) - 1)))
    return (word[:5],)
