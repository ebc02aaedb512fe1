"""Which values pass a search's filter, and which namespaces meet a condition."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from agentcore.store._operations import MatchCondition, Namespace

Predicate = Callable[[Any], bool]

_EQUALITIES = {"$eq": operator.eq, "$ne": operator.ne}
_ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


class FieldCondition(NamedTuple):
    """One comparison of a filter, such as `("by.name", "$eq", "Ada")`."""

    path: str
    """The keys that lead to the field, joined by periods."""
    operator: str
    operand: Any


def field_conditions(fields: dict[str, Any], prefix: str = "") -> Iterator[FieldCondition]:
    """Yield comparisons that each match of the filter meets. Those of lists' items are left out."""
    for name, wanted in fields.items():
        if type(name) is not str or isinstance(wanted, list | tuple):
            continue
        if not isinstance(wanted, dict):
            yield FieldCondition(prefix + name, "$eq", wanted)
        elif _has_operators(wanted):
            yield from (FieldCondition(prefix + name, *comparison) for comparison in wanted.items())
        else:
            yield from field_conditions(wanted, f"{prefix}{name}.")


def _has_operators(wanted: dict[Any, Any]) -> bool:
    return any(str(name).startswith("$") for name in wanted)


def compile_filter(fields: dict[str, Any]) -> Predicate:
    """Return a predicate for dicts that match all these fields.

    An unknown operator raises here, before any value is tested.
    """
    tests = [(name, _compile(wanted)) for name, wanted in fields.items()]
    return lambda value: isinstance(value, dict) and all(test(_field(value, name)) for name, test in tests)


def _compile(wanted: Any) -> Predicate:
    """Return the predicate for one field of a filter: a list, nested fields, operators or a plain value."""
    if isinstance(wanted, list | tuple):
        tests = [_compile(item) for item in wanted]
        return lambda value: (
            isinstance(value, list | tuple)
            and len(value) == len(tests)
            and all(test(item) for test, item in zip(tests, value, strict=True))
        )
    if not isinstance(wanted, dict):
        return _comparison("$eq", wanted)
    if not _has_operators(wanted):
        return compile_filter(wanted)
    tests = [_comparison(name, operand) for name, operand in wanted.items()]
    return lambda value: all(test(value) for test in tests)


def _comparison(name: str, operand: Any) -> Predicate:
    """Return the predicate for one operator, such as "$gt". Texts that spell numbers are ordered as such."""
    if name in _EQUALITIES:
        return lambda value: bool(_EQUALITIES[name](value, operand))
    if name not in _ORDERINGS:
        known = ", ".join([*_EQUALITIES, *_ORDERINGS])
        raise ValueError(f"Unsupported operator {name!r} in a filter. Use one of {known}.")

    def is_ordered(value: Any) -> bool:
        pair = value, operand
        if isinstance(value, str) or isinstance(operand, str):
            with suppress(TypeError, ValueError, OverflowError):
                pair = float(value), float(operand)
        try:
            return bool(_ORDERINGS[name](*pair))
        except TypeError:  # One odd item, or one without the field, must not fail the whole search.
            return False

    return is_ordered


def _field(value: Any, name: str) -> Any:
    """Return the field of that name, or else the one at that dotted path, or else None."""
    if name in value:
        return value[name]
    for part in str(name).split("."):
        value = value.get(part) if isinstance(value, dict) else None
    return value


def meets(namespace: Namespace, condition: MatchCondition) -> bool:
    """Whether a namespace starts or ends as the condition says."""
    match_type, path = condition
    if match_type not in ("prefix", "suffix"):
        raise ValueError(f"A match type is 'prefix' or 'suffix', not {match_type!r}.")
    if len(namespace) < len(path):
        return False
    labels = namespace if match_type == "prefix" else namespace[len(namespace) - len(path) :]
    return all(wanted in ("*", label) for wanted, label in zip(path, labels, strict=False))
