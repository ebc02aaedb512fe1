"""Prepares passages and queries for FTS5."""

from __future__ import annotations

import re
import unicodedata
from itertools import pairwise

TOKENIZER = "porter unicode61 remove_diacritics 2"

_MAX_TERMS = 64
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Kana, Han and Hangul.
_UNSPACED_LETTER = re.compile(f"[{_UNSPACED}]")
_TERM = re.compile(rf"(?P<unspaced>[{_UNSPACED}]+)|[^\W{_UNSPACED}]+")
# These words say little, and each would have most passages scored.
_STOP_WORD = re.compile(
    "a|about|am|an|and|any|are|as|at|be|been|but|by|can|could|did|do|does|for|from|had|has|have|how|i|if|in"
    "|into|is|it|its|me|my|of|on|or|our|s|should|so|t|than|that|the|their|them|then|there|these|they|this|to"
    "|us|was|we|were|what|when|where|which|who|why|will|with|would|you|your"
)
_CONTRACTION = re.compile(r"\b[a-z]+n['\u2019]t\b|(?<=[a-z])['\u2019](?:d|ll|m|re|ve)\b", re.I)


def searchable(text: str) -> str:
    """Prepare text for indexing. Scripts that do not space their words are split letter by letter."""
    return text if text.isascii() else _UNSPACED_LETTER.sub(r" \g<0> ", unicodedata.normalize("NFKC", text))


def match_expression(query: str) -> str:
    """Build the FTS5 expression that matches any of the query's words.

    Each word is quoted and has no quote in it, so nothing in a query is taken for FTS5's syntax.
    """
    terms: list[str] = []
    # The halves of contractions, such as "isn" and "ll", are rare words, which would weigh the most.
    query = _CONTRACTION.sub("", query).strip() or query
    for found in _TERM.finditer(unicodedata.normalize("NFKC", query)):
        if len(found["unspaced"] or "") > 1:  # Each pair of neighbouring letters is a phrase to look for.
            terms += map(" ".join, pairwise(found[0]))
        else:
            terms.append(found[0])
    telling = [term for term in terms if not _is_stop_word(term)] or terms
    distinct = list(dict.fromkeys(term.lower() for term in telling))
    return " OR ".join(f'"{term}"' for term in distinct[:_MAX_TERMS])


def _is_stop_word(term: str) -> bool:
    is_name = term.isupper() and len(term) > 1  # Such as IT or WHO.
    return not is_name and _STOP_WORD.fullmatch(term.lower()) is not None
