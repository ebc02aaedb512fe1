"""Prepares passages and queries for FTS5."""

from __future__ import annotations

import re

from agentcore.text import search_words

TOKENIZER = "porter ascii"

_MAX_TERMS = 64
# These words say little, and each would have most passages scored.
_STOP_WORD = re.compile(
    "a|about|am|an|and|any|are|as|at|be|been|but|by|can|could|did|do|does|for|from|had|has|have|how|i|if|in"
    "|into|is|it|its|me|my|of|on|or|our|s|should|so|t|than|that|the|their|them|then|there|these|they|this|to"
    "|us|was|we|were|what|when|where|which|who|why|will|with|would|you|your"
)
_CONTRACTION = re.compile(r"\b[a-z]+n['\u2019]t\b|(?<=[a-z])['\u2019](?:d|ll|m|re|ve)\b", re.I)


def searchable(text: str) -> str:
    """Prepare text for indexing. The tokenizer splits ASCII in the same way by itself."""
    return text if text.isascii() else " ".join(search_words(text))


def match_expression(query: str) -> str:
    """Build the FTS5 expression that matches any of the query's words.

    Each word is quoted and has no quote in it, so nothing in a query is taken for FTS5's syntax.
    """
    # The halves of contractions, such as "isn" and "ll", are rare words, which would weigh the most.
    query = _CONTRACTION.sub("", query).strip() or query
    names = {name.lower() for name in re.findall(r"\b[A-Z]{2,}\b", query)}  # Such as IT or WHO.
    terms = list(dict.fromkeys(search_words(query)))
    telling = [term for term in terms if term in names or not _STOP_WORD.fullmatch(term)] or terms
    return " OR ".join(f'"{term}"' for term in telling[:_MAX_TERMS])
