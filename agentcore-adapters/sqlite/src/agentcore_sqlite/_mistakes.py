"""Mistakes in SQL that SQLite would run without complaint, and answer with a wrong result."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import TYPE_CHECKING

from agentcore import ToolError

from ._catalog import fold, quote
from ._connection import SQL_ERRORS
from ._tokens import QUOTED_OR_COMMENT, tokenize, unquote

if TYPE_CHECKING:
    from sqlite_utils import Database

NO_SUCH_COLUMN = "no such column: "
QUOTING_RULE = "Double quotes are for names, and single quotes for text."

_AGGREGATES = {"avg", "count", "group_concat", "max", "min", "sum", "total"}
_CONDITION_STARTS = {"and", "having", "not", "on", "or", "when", "where"}
_COMPARISONS = {"=", "==", "!=", "<>", "<", "<=", ">", ">=", "like"}
_TERM_ENDS = {"", ",", ")", ";", "asc", "desc", "having", "limit", "order"}
_FIRST_MODIFIER = {"date": 1, "datetime": 1, "julianday": 1, "time": 1, "unixepoch": 1, "strftime": 2}
"""For each date function, the place of the first argument that is a modifier."""
# SQLite takes a type that it doesn't know for NUMERIC, so '2026-01-02' as a DATE is 2026.
_MISSING_TYPES = {"date", "datetime", "json", "jsonb", "string", "time", "timestamp", "timestamptz", "uuid"}


def check_column_names(database: Database, sql: str, parameters: Mapping[str, object]) -> None:
    """Raise SQLite's "no such column", also for a double-quoted name, which SQLite would read as text.

    SQLite has a switch for this, but Python 3.10 can't reach it, and it would break the views and triggers
    that rely on such text. A name in backticks is never text, so a copy with those is compiled instead.
    """
    strict = QUOTED_OR_COMMENT.sub(_in_backticks, sql)
    try:
        database.conn.execute(f"explain {strict}", parameters).close()
    except SQL_ERRORS as error:
        # Any other mistake is better reported by the statement itself, in its own spelling.
        if str(error).startswith(NO_SUCH_COLUMN):
            raise


def _in_backticks(quoted: re.Match[str]) -> str:
    token = quoted.group()
    is_in_double_quotes = token.startswith('"') and token.count('"') % 2 == 0
    if not is_in_double_quotes:
        return token
    name = unquote(token).replace("`", "``")
    return f" `{name}` "


def explain_missing_column(name: str, columns: Mapping[str, Sequence[str]]) -> str:
    """Tell a model how to mend an unknown column. `columns` has those of each table in its statement."""
    known = {column.lower(): column for each in columns.values() for column in each}
    _, _, unqualified = name.lower().rpartition(".")
    sentences = [f"SQLite error: {NO_SUCH_COLUMN}{name[:100]}."]
    if nearest := get_close_matches(unqualified[:100], known.keys() - {unqualified}, n=1):
        sentences.append(f"Did you mean {quote(known[nearest[0]])}?")
    sentences.append(QUOTING_RULE)
    sentences += [f"{table} has: {', '.join(map(quote, each))}." for table, each in columns.items()]
    return " ".join(sentences)


def refuse_silent_mistakes(database: Database, sql: str) -> None:
    """Refuse a column in single quotes, and a type or a date modifier that only other databases have."""
    tokens = tokenize(sql)
    _check_clauses(tokens)
    for call in _calls(tokens):
        first, *others = call.arguments
        if call.function in _AGGREGATES and not others:
            _check_aggregate(call.function, first)
        elif call.function == "cast":
            _check_cast(first)
        elif call.function in _FIRST_MODIFIER:
            for argument in call.arguments[_FIRST_MODIFIER[call.function] :]:
                _check_modifier(database, argument)


@dataclass(slots=True)
class _Call:
    """A pair of parentheses, with the word before it. An argument lacks what its own parentheses hold."""

    function: str
    arguments: list[list[str]] = field(default_factory=lambda: [[]])


def _calls(tokens: list[str]) -> Iterator[_Call]:
    unclosed: list[_Call] = []
    for before, token in zip(["", *tokens], tokens, strict=False):
        if token == "(":
            unclosed.append(_Call(fold(before)))
        elif unclosed and token == ")":
            yield unclosed.pop()
        elif unclosed and token == ",":
            unclosed[-1].arguments.append([])
        elif unclosed:
            unclosed[-1].arguments[-1].append(token)


def _check_clauses(tokens: list[str]) -> None:
    """Refuse a text that is sorted by, grouped by or compared with a constant: it is alike in every row."""
    padded = ["", *tokens, "", "", ""]
    for place, token in enumerate(padded):
        if not _is_word_in_single_quotes(token):
            continue
        before, _, after, operand, next_token = padded[place - 1 : place + 4]
        is_sorted_by = fold(before) == "by" and fold(after) in _TERM_ENDS
        is_compared = fold(before) in _CONDITION_STARTS and fold(after) in _COMPARISONS
        # In '%' || name, the text only starts the operand.
        is_constant = operand.isdecimal() or (operand.startswith("'") and next_token != "|")
        if is_sorted_by or (is_compared and is_constant):
            raise _column_as_text(token)


def _is_word_in_single_quotes(token: str) -> bool:
    return token.startswith("'") and token[1:2].isalpha()


def _column_as_text(text: str) -> ToolError:
    return ToolError(f"{text[:100]} is text there, and not a column. {QUOTING_RULE}")


def _check_aggregate(function: str, argument: list[str]) -> None:
    match argument:
        case [text] if _is_word_in_single_quotes(text) and function != "count":  # count('x') counts rows.
            raise _column_as_text(text)
        case [word, text] if fold(word) == "distinct" and _is_word_in_single_quotes(text):
            raise _column_as_text(text)


def _check_cast(argument: list[str]) -> None:
    match argument:
        case [*_, word, kind] if fold(word) == "as" and fold(kind) in _MISSING_TYPES:
            raise ToolError(
                f"SQLite has no type {kind.upper()}, and would make a number of the value. "
                "Cast to TEXT, or use date(), time() or datetime()."
            )


def _check_modifier(database: Database, argument: list[str]) -> None:
    match argument:
        case [text] if text.startswith("'"):
            [(day,)] = database.execute("select julianday(2451545, ?)", [unquote(text)])
            if day is None:
                raise ToolError(
                    f"SQLite has no date modifier {text[:100]}, and would give NULL. "
                    "It has such as '-7 days', '+3 months', 'start of year' and 'weekday 1'."
                )
