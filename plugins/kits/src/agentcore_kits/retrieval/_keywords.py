"""Prepares passages and queries for FTS5."""

from __future__ import annotations

import re
import unicodedata
from itertools import pairwise

TOKENIZER = "porter unicode61 remove_diacritics 2"

_MAX_TERMS = 64
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Kana, Han and Hangul.
_UNSPACED_LETTER = re.compile(f"[{_UNSPACED}]")
_TERM = re.compile(rf"([{_UNSPACED}]+)|[^\W{_UNSPACED}]+")
# They say little, and each would have most passages scored.
_COMMON = re.compile(
    "a|about|am|an|and|any|are|as|at|be|been|but|by|can|could|did|do|does|for|from|had|has|have|how|i|if|in"
    "|into|is|it|its|me|my|of|on|or|our|s|should|so|t|than|that|the|their|them|then|there|these|they|this|to"
    "|us|was|we|were|what|when|where|which|who|why|will|with|would|you|your"
)
_CONTRACTION = re.compile(r"\b[a-z]+n['\u2019]t\b|(?<=[a-z])['\u2019](?:d|ll|m|re|ve)\b", re.I)


def searchable(text: str) -> str:
    """Scripts that do not space their words are indexed letter by letter."""
    return text if text.isascii() else _UNSPACED_LETTER.sub(r" \g<0> ", unicodedata.normalize("NFKC", text))


def match_expression(query: str) -> str:
    """Any of the query's words. Each is quoted and has no quote, so nothing in it is FTS5's syntax."""
    terms: list[str] = []
    # Their halves, such as "isn" and "ll", are rare words, which would weigh the most.
    query = _CONTRACTION.sub("", query).strip() or query
    for found in _TERM.finditer(unicodedata.normalize("NFKC", query)):
        terms += map(" ".join, pairwise(found[0])) if len(found[1] or "") > 1 else [found[0]]
    # In capitals it is a name, such as IT or WHO.
    telling = [t for t in terms if not _COMMON.fullmatch(t.lower()) or (t.isupper() and len(t) > 1)] or terms
    return " OR ".join(f'"{term}"' for term in [*dict.fromkeys(map(str.lower, telling))][:_MAX_TERMS])
