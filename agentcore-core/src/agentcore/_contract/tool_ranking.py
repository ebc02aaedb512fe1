"""Ranks tools by how well they fit a query, with SQLite's full-text search."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing

from agentcore._contract.tools import Tool
from agentcore._contract.words import search_words

_MAX_QUERY_WORDS = 50
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")


def _words_of(text: str) -> list[str]:
    """Return the words of a text, in lower case. `listHTTPHosts` and `list_http_hosts` have the same."""
    return search_words(_HUMP.sub(" ", text).replace("_", " "))


def commonest_words(tools: Iterable[Tool], count: int) -> list[str]:
    """Return the `count` commonest words of the tools' names."""
    counts = Counter(word for each in tools for word in _words_of(each.name) if word.isalpha())
    return [word for word, _ in counts.most_common(count)]


def best_tools(tools: Sequence[Tool], query: str, count: int) -> list[Tool]:
    """Return up to `count` tools: those that the query names, and then its best matches by BM25."""
    written = set(re.findall(r"[\w-]+", query))
    is_list_of_names = written <= {each.name for each in tools}
    # In a sentence, a name of one word, such as "list", is probably just that word.
    named = [
        each for each in tools if each.name in written and (is_list_of_names or len(_words_of(each.name)) > 1)
    ]
    matches = [] if is_list_of_names else _matches(tools, query, count)
    return list(dict.fromkeys([*named, *matches]))[:count]


def _matches(tools: Sequence[Tool], query: str, count: int) -> list[Tool]:
    """Index the tools and search them. An index takes milliseconds, so none is kept to go stale."""
    import sqlite3

    words = list(dict.fromkeys(_terms(query)))[:_MAX_QUERY_WORDS]
    if not words:
        return []
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute(
            "CREATE VIRTUAL TABLE tools USING fts5(name, description, parameters, tokenize='porter ascii')"
        )
        index.executemany(
            "INSERT INTO tools (rowid, name, description, parameters) VALUES (?, ?, ?, ?)",
            [(number, *_columns(each)) for number, each in enumerate(tools)],
        )
        rows = index.execute(
            "SELECT rowid FROM tools WHERE tools MATCH ? ORDER BY bm25(tools, 4, 2, 1), rowid LIMIT ?",
            (" OR ".join(f'"{word}"' for word in words), count),
        )
        return [tools[number] for (number,) in rows]


def _columns(tool: Tool) -> list[str]:
    properties = tool.parameters.get("properties")
    parameters = [
        f"{name} {schema.get('description', '') if isinstance(schema, Mapping) else ''}"
        for name, schema in (properties.items() if isinstance(properties, Mapping) else ())
    ]
    return [" ".join(_terms(text)) for text in (tool.name, tool.description, " ".join(parameters))]


def _terms(text: str) -> list[str]:
    """Return what a text is indexed or searched by. "GitHub" is also kept whole, to match "github"."""
    whole = [word.lower() for word in re.findall("[A-Za-z0-9]+", text) if _HUMP.search(word)]
    return [*_words_of(text), *whole]
