"""A policy's `when`: JSON Schema, with a third answer for an input that it cannot read.

To JSON Schema, an amount that is missing or is text fits any `maximum`, and breaks `"type": "number"`. The
first would let it through a policy that allows, and the second past one that denies. Here it is unreadable,
also under `not`, `if` and the rest, and the guards then take the safe side.

Limits read the input with the operation's defaults. Keywords that ask only which fields there are, such as
`"additionalProperties": false`, read it as it was given.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from math import inf
from typing import Any

from .fields import FieldPath, may_have, name_of
from .schemas import Schema

_TYPE_READ_BY = {
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"), "number"),
    **dict.fromkeys(("minLength", "maxLength", "pattern"), "string"),
    **dict.fromkeys(("items", "prefixItems", "contains", "unevaluatedItems"), "array"),
    **dict.fromkeys(("minItems", "maxItems", "uniqueItems"), "array"),
    **dict.fromkeys(("properties", "patternProperties", "additionalProperties", "propertyNames"), "object"),
    **dict.fromkeys(("required", "dependentRequired", "dependentSchemas"), "object"),
    **dict.fromkeys(("minProperties", "maxProperties", "unevaluatedProperties"), "object"),
}
"""For each keyword that limits one type of value, that type."""
_CHECKS = {
    *_TYPE_READ_BY,
    *("type", "const", "enum", "$ref", "$dynamicRef", "allOf", "anyOf", "oneOf", "not", "if"),
}
"""The keywords that can refuse a value."""
_PARTNERS = {"then": "if", "else": "if", "minContains": "contains", "maxContains": "contains"}
"""The keywords that count only beside another."""
_NOTES = {
    *("$schema", "$id", "$anchor", "$dynamicAnchor", "$defs", "definitions", "$comment"),
    *("title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly"),
}
"""The keywords that are not meant to check anything."""
_JSON_TYPES = {
    bool: "boolean",
    int: "number",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
    type(None): "null",
}


class Fit(IntEnum):
    """How an input fits a condition. Of several that must all hold, the highest is the answer."""

    YES = 0
    OTHER_SHAPE = 1
    """No, by `type` or `required` alone. That must not hide that a limit beside them was unreadable."""
    UNREADABLE = 2
    NO = 3


@dataclass(frozen=True, order=True)
class Verdict:
    """A condition's answer for one input."""

    fit: Fit
    problem: str = ""
    """Why it is unreadable. It names a field, but never a value."""


_YES = Verdict(Fit.YES)
_OTHER_SHAPE = Verdict(Fit.OTHER_SHAPE)
_NO = Verdict(Fit.NO)


@dataclass(frozen=True)
class Argument:
    """An action's input, or one of the values in it."""

    value: Any
    """The value as the tool gets it, and so with its defaults."""
    given: Any
    """The same value without those defaults, if it is an object or a list."""
    path: FieldPath = ()

    def __getitem__(self, key: Any) -> Argument:
        value = self.value[key]
        try:
            given = self.given[key]
        except LookupError:
            given = value
        is_alike = isinstance(value, dict | list) and type(given) is type(value)
        return Argument(value, given if is_alike else value, (*self.path, key))

    def unreadable(self, why: str) -> Verdict:
        return Verdict(Fit.UNREADABLE, f"{name_of(self.path)} {why}")

    def missing(self, key: str | int) -> Verdict:
        return Verdict(Fit.UNREADABLE, f"{name_of((*self.path, key))} is missing")


def idle_keyword(when: Schema) -> str | None:
    """Say what is wrong with a keyword that checks nothing, if there is one: it would let too much fit."""
    for part in when.throughout():
        for keyword, setting in part.keywords.items():
            name = json.dumps(keyword[:100])
            if keyword == "format":
                return f"it has {name}, which JSON Schema does not check. Write a pattern"
            if keyword.startswith("unevaluated") and isinstance(setting, dict):
                return f"its {name} is a schema, and can only be false"
            if keyword in _PARTNERS:
                if _PARTNERS[keyword] not in part.keywords:
                    return f'it has {name} without "{_PARTNERS[keyword]}", so any input fits it'
            elif keyword not in _CHECKS and keyword not in _NOTES:
                return (
                    f"it has {name}, which JSON Schema does not check, so any input fits it. "
                    f'Correct the keyword, or if it is a field, write {{"properties": {{{name}: {{...}}}}}}'
                )
    return None


def named_fields(when: Schema, path: FieldPath = (), above: tuple[int, ...] = ()) -> Iterator[FieldPath]:
    """Yield the fields that a condition speaks of. `above` has the enclosing schemas, to end recursion."""
    if id(when.contents) in above:
        return
    above = (*above, id(when.contents))
    for part in when.in_place():
        keywords = part.keywords
        for keyword in ("properties", "required", "dependentSchemas", "dependentRequired"):
            yield from ((*path, name) for name in keywords.get(keyword, ()))
        for names in keywords.get("dependentRequired", {}).values():
            yield from ((*path, name) for name in names)
        inner: list[tuple[str | int, Schema]] = list(part.named("properties").items())
        inner += enumerate(part.listed("prefixItems"))
        inner += [(0, each) for each in (*part.listed("items"), *part.listed("contains"))]
        for key, each in inner:
            yield from named_fields(each, (*path, key), above)


@dataclass(frozen=True)
class Condition:
    """A policy's `when`, for the inputs of the operation that has this `contract`."""

    when: Schema
    contract: Schema

    def judge(self, argument: Argument) -> Verdict:
        """Return how an action's input fits the condition."""
        return self._judge(self.when, argument)

    def _judge(self, schema: Schema, argument: Argument) -> Verdict:
        """Judge a value by each of a schema's keywords, and then each of its fields or items."""
        if schema.contents is False:
            return _NO
        verdicts = [self._check(each, schema, argument) for each in schema.keywords if each in _CHECKS]
        for key in _keys_to_read(schema, argument.value):
            verdicts += [self._field(each, argument, key) for each in schema.describing(key)]
        return _all(verdicts)

    def _check(self, keyword: str, schema: Schema, argument: Argument) -> Verdict:
        """Judge a value by one keyword. A value of a type that the keyword cannot limit is unreadable."""
        value = argument.value
        setting = schema.keywords[keyword]
        json_type = _JSON_TYPES[type(value)]
        is_expected_null = value is None and "null" in schema.types
        if _TYPE_READ_BY.get(keyword, json_type) != json_type:
            return _YES if is_expected_null else argument.unreadable(f"is no {_TYPE_READ_BY[keyword]}")

        match keyword:
            case "type":
                if schema.holds(keyword, value):
                    return _YES
                is_fraction = json_type == "number" and "integer" in schema.types
                return argument.unreadable("is no integer") if is_fraction else _OTHER_SHAPE
            case "const" | "enum":
                if schema.holds(keyword, value) or schema.holds(keyword, argument.given):
                    return _YES
                allowed = setting if keyword == "enum" else [setting]
                types = {_JSON_TYPES[type(each)] for each in allowed}
                if json_type in types or is_expected_null:
                    return _NO
                wanted = " or ".join(sorted(types - {"null"}))
                return argument.unreadable(f"is no {wanted}") if wanted else _OTHER_SHAPE
            case "$ref" | "$dynamicRef":
                return _all(self._judge(each, argument) for each in schema.referred())
            case "allOf":
                return _all(self._judge(each, argument) for each in schema.listed(keyword))
            case "anyOf" | "oneOf" | "not":
                least, most = {"anyOf": (1, inf), "oneOf": (1, 1), "not": (0, 0)}[keyword]
                return _some([self._judge(each, argument) for each in schema.listed(keyword)], least, most)
            case "if":
                return self._branch(schema, argument)
            case "required":
                return _all(self._require(name, argument) for name in setting)
            case "dependentSchemas":
                dependents = schema.named(keyword).items()
                return _all(
                    self._judge(each, argument) for name, each in dependents if self._has(name, argument)
                )
            case "properties" | "patternProperties" | "additionalProperties" | "prefixItems" | "items":
                return _YES  # `_judge` goes through the fields and items, once for all of these.
            case "contains":
                [wanted_item] = schema.listed(keyword)
                items = [self._judge(wanted_item, argument[position]) for position in range(len(value))]
                least = schema.keywords.get("minContains", 1)
                most = schema.keywords.get("maxContains", inf)
                return _some(items, least, most)
        checked = argument.given if json_type == "object" else value
        return _YES if schema.holds(keyword, checked) else _NO

    def _field(self, schema: Schema, parent: Argument, key: str | int) -> Verdict:
        """Judge one field or item. If it is missing and the schema limits it, it is unreadable."""
        if schema.contents is False:  # It only says that the field must not be given.
            return _NO if _contains(parent.given, key) else _YES
        if _contains(parent.value, key):
            return self._judge(schema, parent[key])
        return _YES if _CHECKS.isdisjoint(schema.keywords) else parent.missing(key)

    def _branch(self, schema: Schema, argument: Argument) -> Verdict:
        """Judge a value by `if`, `then` and `else`."""

        def follow(keyword: str) -> Verdict:
            return _all(self._judge(each, argument) for each in schema.listed(keyword))

        test = follow("if")
        if test.fit is Fit.UNREADABLE:
            return test
        if test.fit is Fit.YES:
            return follow("then")
        if test.fit is Fit.OTHER_SHAPE and "else" not in schema.keywords:
            skipped = follow("then")  # "If it is a number, at most 100" has said nothing of text.
            return skipped if skipped.fit is Fit.UNREADABLE else _YES
        return follow("else")

    def _require(self, name: str, argument: Argument) -> Verdict:
        if self._has(name, argument):
            return _YES
        # If the operation has no such field, no default can stand in for it: the policy is for others.
        return _OTHER_SHAPE if may_have(self.contract, (*argument.path, name)) else _NO

    def _has(self, name: str, argument: Argument) -> bool:
        """Return whether a field is there. Its default counts only if the condition also limits the field.

        Otherwise an optional field could never be absent.
        """
        if name in argument.given:
            return True
        limits = (each for part in self.when.throughout() for each in part.describing(name))
        return name in argument.value and any(each.keywords for each in limits)


def _keys_to_read(schema: Schema, value: Any) -> Iterable[str | int]:
    """Return the fields or positions that the value has, and those that the schema expects of it."""
    if isinstance(value, dict):
        return list(value | schema.keywords.get("properties", {}))
    if isinstance(value, list):
        return range(max(len(value), len(schema.keywords.get("prefixItems", ()))))
    return ()


def _contains(container: dict[str, Any] | list[Any], key: str | int) -> bool:
    return key in (container if isinstance(container, dict) else range(len(container)))


def _all(verdicts: Iterable[Verdict]) -> Verdict:
    """Combine verdicts that must all hold."""
    return max(verdicts, default=_YES)


def _some(verdicts: list[Verdict], least: float, most: float) -> Verdict:
    """Judge whether between `least` and `most` verdicts fit. Unreadable ones may leave that open."""
    fitting = verdicts.count(_YES)
    unreadable = [each for each in verdicts if each.fit is Fit.UNREADABLE]
    if fitting > most:
        return _NO
    if fitting + len(unreadable) < least:
        return _OTHER_SHAPE if _OTHER_SHAPE in verdicts else _NO
    if least <= fitting and fitting + len(unreadable) <= most:
        return _YES
    return unreadable[0]
