"""A value's fields as `jsonb`, and a filter's conditions as SQL over those.

The SQL only rules rows out. The store still puts each row that is left through the filter itself, so wherever
PostgreSQL might judge otherwise than Python, a condition lets the row pass.

The fields are one flat object. Its keys are digests of paths, and its values are:

    a number    for a number or a bool that `jsonb` holds exactly
    "6869"      for a text, in hexadecimal: `jsonb` has no NUL, and depends on the database's encoding
    ["3130"]    for a text that spells a number, since the orderings read it as one
    false       for a list, a tuple or a dict
    true        for anything else, which only Python can compare

A field that is None is left out, since a filter cannot tell it from a missing one.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from agentcore.store.backend import FieldCondition
from agentcore_postgres._database import as_bytes, key_of

Bind = Callable[[object], str]
"""Adds a parameter to a statement, and returns its placeholder."""

_MAX_FIELDS = 1000
_MAX_CONDITIONS = 32
_WHOLE_TEXT_BYTES = 48
"""A longer text is kept as its start and a digest."""
_ORDERINGS = {"$gt": ">", "$gte": ">=", "$lt": "<", "$lte": "<="}


def fields_of(value: dict[Any, Any]) -> str | None:
    """The value's fields as JSON. None if they are too many, or a key could be mistaken for another path."""
    fields: dict[str, object] = {}
    unvisited = [("", value)]
    while unvisited:
        prefix, inner = unvisited.pop()
        for key, field in inner.items():
            if type(key) is int:  # No path names it.
                continue
            if type(key) is not str or "." in key or len(fields) == _MAX_FIELDS:
                return None
            if field is not None:
                fields[_key(prefix + key)] = _token(field)
            if isinstance(field, dict):
                unvisited.append((f"{prefix}{key}.", field))
    return json.dumps(fields)


def may_match(conditions: Iterable[FieldCondition], bind: Bind) -> str:
    """SQL over the column `fields`, which is true of all that meets the conditions."""
    clauses = list(islice(_clauses(conditions, bind), _MAX_CONDITIONS))
    return f"(fields IS NULL OR {' AND '.join(clauses)})" if clauses else "true"


def _clauses(conditions: Iterable[FieldCondition], bind: Bind) -> Iterator[str]:
    """Yield SQL for each condition that the database can apply."""
    for path, operator, operand in conditions:
        field = f"(fields -> '{_key(path)}')"
        token = None if operand is None else _token(operand)
        if isinstance(token, bool):
            continue
        if operator in _ORDERINGS:
            if comparison := _ordering(field, _ORDERINGS[operator], token, bind):
                yield f"({comparison} OR {field} = 'true' OR jsonb_typeof({field}) = 'array')"
            continue
        wanted = "NULL" if token is None else f"{bind(json.dumps(token))}::jsonb"
        if operator == "$ne":
            yield f"{field} IS DISTINCT FROM {wanted}"
        else:
            yield f"({field} IS NOT DISTINCT FROM {wanted} OR {field} = 'true')"


def _ordering(field: str, sign: str, token: object, bind: Bind) -> str | None:
    """SQL that compares a field with an operand of its own type, if their tokens are ordered as they are."""
    if isinstance(token, int | float):
        return f"jsonb_typeof({field}) = 'number' AND {field} {sign} {bind(json.dumps(token))}::jsonb"
    if isinstance(token, str) and len(token) <= 2 * _WHOLE_TEXT_BYTES:
        text = f'''({field} #>> '{{}}') COLLATE "C"'''
        return f"jsonb_typeof({field}) = 'string' AND {text} {sign} {bind(token)}::text"
    return None


def _key(path: str) -> str:
    return key_of(path)[:8].hex()


def _token(value: object) -> object:
    """What stands for a value among the fields. A subclass may compare in its own way, so it is unknown."""
    if type(value) is bool:
        return int(value)
    if type(value) is int or type(value) is float:
        # Beyond this, a float's shortest digits are not its value. NaN fails the test too.
        return value if abs(value) < 2**53 else True
    if type(value) is str:
        data = as_bytes(value)
        if len(data) > _WHOLE_TEXT_BYTES:
            data = data[:_WHOLE_TEXT_BYTES] + key_of(value)[:16]
        return [data.hex()] if _is_numeral(value) else data.hex()
    return type(value) not in (list, tuple, dict)


def _is_numeral(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
