"""Splits text into the words that a keyword search compares, in any script."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from itertools import pairwise

_HAN_AND_HANGUL = "\u3005\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af"
_UNSPACED = (
    f"{_HAN_AND_HANGUL}"
    "\u0e01-\u0e3a\u0e40-\u0e4e\u0e81-\u0ece"  # Thai and Lao.
    "\u1000-\u103f\u1050-\u108f\u1780-\u17d3"  # Myanmar and Khmer.
    "\u3041-\u30fa\u30fc-\u30ff"  # Kana.
)
_OPTIONAL_MARK = re.compile(
    "[\u0300-\u036f"  # The accents of Latin, Greek and Cyrillic.
    "\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u065f\u0670"  # The vowels of Hebrew and Arabic.
    "\u00ad\u200c\u200d\ufe00-\ufe0f]"  # Soft hyphens, joiners and variation selectors.
)
_END_OF_MARKS = 0x1F000


def search_words(text: str) -> list[str]:
    """Return the words by which a text is indexed, or a query is searched, without case or accents.

    Vowel signs, as in Hindi, stay in their word. A script without spaces, such as Thai or Japanese, gives
    each pair of neighbouring letters, and Chinese characters and Korean syllables also count alone.

    No word has a space or a quotation mark. SQLite's `ascii` tokenizer splits one only at an underscore.

    Example:
        assert search_words("Crème brûlée, 返品") == ["creme", "brulee", "返品", "返", "品"]
    """
    if text.isascii():
        return re.findall(r"\w+", text.lower())
    words: list[str] = []
    for found in _word_pattern().finditer(_folded(text)):
        word = found[0]
        if found["unspaced"] and len(word) > 1:
            words += map("".join, pairwise(word))
            words += re.findall(f"[{_HAN_AND_HANGUL}]", word)
        else:
            words.append(word)
    return words


def words_in_order(text: str) -> list[str]:
    """Return a text's words as they follow each other, so that a phrase can be found among them.

    They are folded as `search_words` are. An underscore parts words, and in a script without spaces each
    letter is one.
    """
    if text.isascii():
        return re.findall("[a-z0-9]+", text.lower())
    words: list[str] = []
    for found in _word_pattern().finditer(_folded(text).replace("_", " ")):
        words += found["unspaced"] or [found[0]]
    return words


def locate_words(text: str) -> Iterator[tuple[str, int, int]]:
    """Yield the `words_in_order` of a text, each with where it starts and ends there."""
    for found in _word_pattern().finditer(text.replace("_", " ")):
        start, end = found.span()
        spans = pairwise(range(start, end + 1)) if found["unspaced"] else [(start, end)]
        for start, end in spans:
            yield from ((word, start, end) for word in words_in_order(text[start:end]))


def _folded(text: str) -> str:
    decomposed = unicodedata.normalize("NFKD", text).casefold()
    return unicodedata.normalize("NFC", _OPTIONAL_MARK.sub("", decomposed))


@cache
def _word_pattern() -> re.Pattern[str]:
    """Match a word, or a run of a script without spaces. `re` has no class for marks, so they are listed."""
    marks = "".join(each for each in map(chr, range(_END_OF_MARKS)) if unicodedata.category(each)[0] == "M")
    letter = rf"[^\W{_UNSPACED}]"
    return re.compile(rf"(?P<unspaced>[{_UNSPACED}]+)|{letter}+(?:[{marks}]+{letter}*)*")
