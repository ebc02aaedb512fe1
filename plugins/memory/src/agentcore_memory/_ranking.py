"""Ranks a few short texts by their words, and merges rankings."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing

from agentcore.text import search_words

# A user has too few notes for BM25 to learn that these say nothing.
_STOP_WORD = re.compile(
    "an?|about|and|any|are|as|at|be|by|did|do|does|for|from|ha[ds]|have|he|her|his|how|i|in|is|it|me|my|of|on"
    "|or|s|she|that|the|their|they|to|users?|was|what|when|where|which|who|with|you|your"
)
_MAX_QUERY_WORDS = 64
_FUSION_OFFSET = 60
"""The usual constant of reciprocal rank fusion. It keeps one ranking's first place from deciding alone."""


def by_keywords(query: str, texts: Mapping[str, str]) -> list[str]:
    """The ids of the texts that share a word with the query, by SQLite's BM25. Ties keep their order."""
    import sqlite3

    words = list(dict.fromkeys(search_words(query)))[:_MAX_QUERY_WORDS]
    words = [word for word in words if not _STOP_WORD.fullmatch(word)] or words
    if not words:
        return []
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute("CREATE VIRTUAL TABLE texts USING fts5(id UNINDEXED, words, tokenize='porter ascii')")
        rows = ((id, " ".join(search_words(text))) for id, text in texts.items())
        index.executemany("INSERT INTO texts VALUES (?, ?)", rows)
        any_word = " OR ".join(f'"{word}"' for word in words)  # No word has a quote in it.
        found = index.execute("SELECT id FROM texts WHERE texts MATCH ? ORDER BY rank, rowid", (any_word,))
        return [id for (id,) in found]


def fused(*rankings: Sequence[str]) -> list[str]:
    """One ranking, in which what is high in several comes first."""
    scores: defaultdict[str, float] = defaultdict(float)
    for ranking in rankings:
        for place, id in enumerate(ranking):
            scores[id] += 1 / (_FUSION_OFFSET + place)
    return sorted(scores, key=scores.__getitem__, reverse=True)
