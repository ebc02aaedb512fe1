"""The validator of `jsonschema`, made safe for schemas and values that others have written.

A keyword that cannot be applied refuses nothing, and the rest is still checked. No reference is ever fetched.
The keywords whose cost in `jsonschema` is quadratic or exponential are replaced, since a check blocks the
process while it runs.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from typing import Any

from jsonschema import Draft7Validator, Draft202012Validator, ValidationError, validators
from pydantic_core import SchemaValidator, core_schema
from referencing import Registry

from agentcore._contract.schema_drafts import Schema
from agentcore._contract.schema_problems import EXPLAINED, MAX_PROBLEMS, Problem, explain
from agentcore._contract.schema_references import resolve_reference

_Errors = Iterator[ValidationError]
_Keyword = Callable[[Any, Any, Any, Any], Iterable[ValidationError]]
"""A keyword as `jsonschema` calls it: with the validator, its own value, the instance and the schema."""

_NEED_CERTAINTY = frozenset({"contains", "if", "not", "oneOf", "unevaluatedItems", "unevaluatedProperties"})
"""The keywords that can fail because a schema inside them was too lenient."""


def validate(schema: Schema, value: object) -> list[Problem]:
    """Return the first few ways in which a value does not fit a schema that is in the current draft."""
    token = _progress.set(_Progress(schema))
    try:
        errors = _Validator(schema, registry=Registry()).iter_errors(value)
        return [problem for error in islice(errors, MAX_PROBLEMS) for problem in explain(error)]
    finally:
        _progress.reset(token)


@dataclass(slots=True)
class _Progress:
    """What the check of one value has met so far. Schemas and values are known by their ids."""

    root: Schema
    skipped: int = 0
    """How many times a keyword could not be applied."""
    references: dict[tuple[int, str, int], list[Problem] | None] = field(default_factory=dict)
    """What each reference has found in each value. None means that it is not known."""
    verdicts: dict[tuple[int, int], bool | None] = field(default_factory=dict)
    """Whether each value that `_fits` was asked about fits each schema. None means that it is not known."""
    choices: dict[int, set[Hashable]] = field(default_factory=dict)
    """The values of each `enum`."""


_progress: ContextVar[_Progress] = ContextVar("schema_validator")


def _lenient(name: str, keyword: _Keyword) -> _Keyword:
    """Return a keyword that refuses nothing where it cannot be applied."""

    def apply(validator: Any, value: Any, instance: Any, schema: Any) -> list[ValidationError]:
        progress = _progress.get()
        skipped_before = progress.skipped
        try:
            errors = list(islice(keyword(validator, value, instance, schema), MAX_PROBLEMS))
        except RecursionError:
            raise
        except Exception:  # `jsonschema` assumes a valid schema, and raises whatever an invalid one causes.
            progress.skipped += 1
            return []
        is_certain = progress.skipped == skipped_before
        return errors if is_certain or name not in _NEED_CERTAINTY else []

    return apply


def _reference(validator: Any, reference: str, instance: Any, schema: Any) -> _Errors:
    """The `$ref` keyword, which looks at each value once, since references may circle or multiply."""
    progress = _progress.get()
    key = (id(schema), reference, id(instance))
    if key in progress.references:
        problems = progress.references[key]
        progress.skipped += problems is None
    else:
        progress.references[key] = None
        skipped_before = progress.skipped
        errors = Draft202012Validator.VALIDATORS["$ref"](validator, reference, instance, schema)
        problems = [problem for error in islice(errors, MAX_PROBLEMS) for problem in explain(error)]
        if problems or progress.skipped == skipped_before:
            progress.references[key] = problems
    for problem in problems or ():
        yield ValidationError(problem.text, validator=EXPLAINED, path=problem.path)


def _pattern(validator: Any, pattern: str, instance: Any, schema: Any) -> _Errors:
    """The `pattern` keyword, in linear time. With `re`, a careless pattern can stop the process for hours."""
    if isinstance(instance, str) and not _matcher(pattern).isinstance_python(instance):
        yield ValidationError("The pattern does not match.")


@lru_cache(maxsize=512)
def _matcher(pattern: str) -> SchemaValidator:
    """Compile a pattern with pydantic's engine, which refuses lookarounds and backreferences."""
    return SchemaValidator(core_schema.str_schema(pattern=pattern))


def _pattern_properties(validator: Any, patterns: Schema, instance: Any, schema: Any) -> _Errors:
    if isinstance(instance, dict):
        for pattern, subschema in patterns.items():
            names = filter(_matcher(pattern).isinstance_python, instance)
            yield from _check_members(validator, subschema, instance, names)


def _additional_properties(validator: Any, subschema: Any, instance: Any, schema: Any) -> _Errors:
    if isinstance(instance, dict):
        names = (name for name in instance if not _is_listed(name, schema))
        yield from _check_members(validator, subschema, instance, names)


def _unevaluated_properties(validator: Any, subschema: Any, instance: Any, schema: Any) -> _Errors:
    if not isinstance(instance, dict):
        return
    names = list(instance)
    for part in _applying_parts(validator, schema, instance):
        if "additionalProperties" in part or (part is not schema and "unevaluatedProperties" in part):
            return
        names = [name for name in names if not _is_listed(name, part)]
    yield from _check_members(validator, subschema, instance, names)


def _unevaluated_items(validator: Any, subschema: Any, instance: Any, schema: Any) -> _Errors:
    if not isinstance(instance, list):
        return
    indexes = list(range(len(instance)))
    for part in _applying_parts(validator, schema, instance):
        if "items" in part or (part is not schema and "unevaluatedItems" in part):
            return
        indexes = [at for at in indexes if at >= len(part.get("prefixItems", ()))]
        if "contains" in part:
            indexes = [at for at in indexes if not _fits(validator, part["contains"], instance[at])]
    yield from _check_members(validator, subschema, instance, indexes)


def _is_listed(name: str, schema: Schema) -> bool:
    """Whether a schema's `properties` or `patternProperties` has this name."""
    if name in schema.get("properties", ()):
        return True
    return any(_matcher(pattern).isinstance_python(name) for pattern in schema.get("patternProperties", ()))


def _check_members(validator: Any, subschema: Any, instance: Any, keys: Iterable[str | int]) -> _Errors:
    """Check some of an object's properties, or of a list's items, against one schema."""
    for key in keys:
        if subschema is False:
            text = "no such parameter" if isinstance(key, str) else "not allowed"
            yield ValidationError(text, validator=EXPLAINED, path=[key])
        else:
            yield from validator.descend(instance[key], subschema, path=key)


def _applying_parts(validator: Any, schema: Schema, instance: Any) -> Iterator[Schema]:
    """Yield a schema and, once each, all the others that it applies to this same value."""
    seen: set[int] = set()
    waiting: list[Any] = [schema]
    while waiting:
        part = waiting.pop()
        if isinstance(part, bool) or id(part) in seen:
            continue
        if part is None or "$dynamicRef" in part:
            raise LookupError("A reference cannot be followed.")
        seen.add(id(part))
        yield part
        waiting += part.get("allOf", ())
        cases = (*part.get("anyOf", ()), *part.get("oneOf", ()))
        waiting += [case for case in cases if _fits(validator, case, instance)]
        if "if" in part:
            taken = ("if", "then") if _fits(validator, part["if"], instance) else ("else",)
            waiting += [part[keyword] for keyword in taken if keyword in part]
        if isinstance(instance, dict):
            dependents = (*part.get("dependentSchemas", {}).items(), *part.get("dependencies", {}).items())
            waiting += [each for name, each in dependents if name in instance and isinstance(each, dict)]
        if "$ref" in part:
            waiting.append(resolve_reference(_progress.get().root, part["$ref"]))


def _fits(validator: Any, schema: Any, instance: Any) -> bool:
    """Whether a value may fit a schema. Each pair is checked once."""
    progress = _progress.get()
    key = (id(schema), id(instance))
    if key not in progress.verdicts:
        progress.verdicts[key] = None
        skipped_before = progress.skipped
        fits = next(validator.descend(instance, schema), None) is None
        if not fits or progress.skipped == skipped_before:
            progress.verdicts[key] = fits
    progress.skipped += progress.verdicts[key] is None
    return progress.verdicts[key] is not False


def _unique_items(validator: Any, is_required: bool, instance: Any, schema: Any) -> _Errors:
    if is_required and isinstance(instance, list) and len(set(map(_hashable, instance))) < len(instance):
        yield ValidationError("An item is repeated.")


def _enum(validator: Any, choices: list[Any], instance: Any, schema: Any) -> _Errors:
    known = _progress.get().choices
    if id(choices) not in known:
        known[id(choices)] = set(map(_hashable, choices))
    if _hashable(instance) not in known[id(choices)]:
        yield ValidationError("It is none of the choices.")


def _hashable(value: Any) -> Hashable:
    """Return a stand-in for a JSON value, equal to those of equal values. In JSON, `true` is not 1."""
    if isinstance(value, dict):
        return frozenset((name, _hashable(each)) for name, each in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(_hashable, value))
    return (bool, value) if isinstance(value, bool) else value


_KEYWORDS: dict[str, Any] = {
    **Draft202012Validator.VALIDATORS,
    "$dynamicRef": _reference,
    "$ref": _reference,
    "additionalProperties": _additional_properties,
    "dependencies": Draft7Validator.VALIDATORS["dependencies"],
    "enum": _enum,
    "pattern": _pattern,
    "patternProperties": _pattern_properties,
    "unevaluatedItems": _unevaluated_items,
    "unevaluatedProperties": _unevaluated_properties,
    "uniqueItems": _unique_items,
}
_Validator = validators.extend(  # type: ignore[no-untyped-call]
    Draft202012Validator, {name: _lenient(name, keyword) for name, keyword in _KEYWORDS.items()}
)
