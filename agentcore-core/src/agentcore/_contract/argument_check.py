"""Checks a call's arguments against a tool's JSON Schema, with `jsonschema`.

Schemas come from servers and documents, so they may be of any draft, or malformed. A keyword that cannot be
applied is left to the tool, and the rest is still checked. No reference is ever fetched.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from typing import Any

from jsonschema import Draft7Validator, Draft202012Validator, ValidationError, validators
from pydantic_core import SchemaValidator, core_schema
from referencing import Registry

from agentcore._contract.argument_repair import resolve_reference
from agentcore._contract.schema_drafts import in_current_draft

_Keyword = Callable[[Any, Any, Any, Any], Iterable[ValidationError]]
"""A keyword as `jsonschema` calls it: with the validator, its own value, the instance and the schema."""

_MAX_PROBLEMS = 10
_MAX_PROBLEM_LENGTH = 300
_EXPLAINED = "explained"  # Stands for the keyword in an error whose message is ours already.
_NEED_CERTAINTY = frozenset({"contains", "if", "not", "oneOf", "unevaluatedItems", "unevaluatedProperties"})
"""The keywords that can fail because a schema inside them was too lenient."""


class ArgumentCheck:
    """One tool's schema, ready to check calls against."""

    def __init__(self, parameters: Mapping[str, Any]) -> None:
        self._schema = in_current_draft(parameters)
        self._schema.pop("type", None)  # Arguments are an object, whatever a server says.
        self._names = _parameter_names(self._schema)

    def problems(self, arguments: dict[str, Any]) -> list[str]:
        """Describe, for the model, the first few ways in which the arguments do not fit."""
        token = _progress.set(_Progress())
        try:
            errors = _Validator(self._schema, registry=Registry()).iter_errors(arguments)
            found = [problem for error in islice(errors, _MAX_PROBLEMS) for problem in _explain(error)]
        finally:
            _progress.reset(token)
        if self._names is not None:
            found += [_Problem((name,), "no such parameter") for name in arguments if name not in self._names]
        return list(dict.fromkeys(map(str, found)))[:_MAX_PROBLEMS]


def _parameter_names(schema: dict[str, Any]) -> set[str] | None:
    """Return the names that the arguments may have, or None if they may have any.

    JSON Schema allows other names by default, but a function has no parameter for them, and a server would
    ignore a misspelt `dry_run`. So a schema that lists properties takes others only if it says so.
    """
    names: set[str] = set()
    lists_properties = False
    seen: set[int] = set()
    waiting: list[Any] = [schema]
    while waiting:
        part = waiting.pop()
        if part is None:  # A reference that leads nowhere.
            return None
        if not isinstance(part, dict) or id(part) in seen:
            continue
        seen.add(id(part))
        others = (part.get(keyword, False) for keyword in ("additionalProperties", "unevaluatedProperties"))
        if part.get("patternProperties") or any(each is not False for each in others):
            return None
        lists_properties |= "properties" in part
        names.update(part.get("properties", ()), map(str, part.get("required", ())))
        waiting += [each for keyword in ("allOf", "anyOf", "oneOf") for each in part.get(keyword, ())]
        waiting += [part[keyword] for keyword in ("if", "then", "else") if keyword in part]
        waiting += part.get("dependentSchemas", {}).values()
        waiting += [each for each in part.get("dependencies", {}).values() if isinstance(each, dict)]
        if "$ref" in part:
            waiting.append(resolve_reference(schema, part["$ref"]))
    return names if lists_properties else None


@dataclass(frozen=True, slots=True)
class _Problem:
    """What is wrong at one place. It never quotes a value, which may be long or secret."""

    path: tuple[str | int, ...]
    text: str

    def __str__(self) -> str:
        place = ".".join(map(str, self.path))
        line = f"{place}: {self.text}" if place else self.text
        return line if len(line) <= _MAX_PROBLEM_LENGTH else f"{line[: _MAX_PROBLEM_LENGTH - 3]}..."


def _explain(error: ValidationError) -> list[_Problem]:
    """Put one of `jsonschema`'s errors in a few words."""
    path = tuple(error.relative_path)
    wanted: Any = error.validator_value
    given: Any = error.instance
    schema: Any = error.schema
    match error.validator:
        case "required":
            return [_Problem((*path, name), "missing") for name in wanted if name not in given]
        case "additionalProperties" if not schema.get("patternProperties"):
            unknown = [name for name in given if name not in schema.get("properties", ())]
            return [_Problem((*path, name), "no such parameter") for name in unknown[:_MAX_PROBLEMS]]
        case "anyOf" | "oneOf" if error.context:
            return _explain_union(path, error.context)
        case "oneOf":
            text = "should fit only one of the cases of oneOf, and fits several"
        case "type":
            text = f"should be {' or '.join(wanted)}"
        case "enum":
            text = f"should be one of {_as_json(wanted)}"
        case "const":
            text = f"should be {_as_json(wanted)}"
        case None:  # The schema is `false`.
            text = "not allowed"
        case keyword if keyword == _EXPLAINED:
            text = error.message
        case keyword:
            text = f"should satisfy {keyword}: {_as_json(wanted)}"
    return [_Problem(path, text)]


def _explain_union(path: tuple[str | int, ...], errors: list[ValidationError]) -> list[_Problem]:
    """Say why a value fits no case of a union. Cases of its own type are the ones worth telling."""
    cases: dict[str | int, list[_Problem]] = {}
    of_other_type = set()
    for error in errors:
        # A case that is just `false` has no path, and nothing to tell.
        for number in islice(error.relative_schema_path, 1):
            cases.setdefault(number, []).extend(_explain(error))
            if error.validator == "type" and not error.relative_path:
                of_other_type.add(number)
    near = [problems for number, problems in cases.items() if number not in of_other_type]
    if len(near) == 1:
        return [_Problem((*path, *problem.path), problem.text) for problem in near[0]]
    texts = [", ".join(dict.fromkeys(map(str, problems))) for problems in near or cases.values()]
    return [_Problem(path, ", or else ".join(dict.fromkeys(texts)) or "not allowed")]


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


@dataclass(slots=True)
class _Progress:
    """What the check of one call has met so far."""

    skipped: int = 0
    """How many times a keyword could not be applied."""
    references: dict[tuple[int, int], list[_Problem] | None] = field(default_factory=dict)
    """What each reference has found in each value, by their ids. None means that it is not known."""


_progress: ContextVar[_Progress] = ContextVar("argument_check")


def _lenient(name: str, keyword: _Keyword) -> _Keyword:
    """Return a keyword that refuses nothing where it cannot be applied."""

    def apply(validator: Any, value: Any, instance: Any, schema: Any) -> list[ValidationError]:
        progress = _progress.get()
        skipped_before = progress.skipped
        try:
            errors = list(islice(keyword(validator, value, instance, schema), _MAX_PROBLEMS))
        except RecursionError:
            raise
        except Exception:  # `jsonschema` assumes a valid schema, and raises whatever an invalid one causes.
            progress.skipped += 1
            return []
        is_certain = progress.skipped == skipped_before
        return errors if is_certain or name not in _NEED_CERTAINTY else []

    return apply


def _reference(validator: Any, reference: str, instance: Any, schema: Any) -> Iterator[ValidationError]:
    """The `$ref` keyword, which looks at each value once, since references may circle or multiply."""
    progress = _progress.get()
    key = (id(schema), id(instance))
    if key in progress.references:
        problems = progress.references[key]
        progress.skipped += problems is None
    else:
        progress.references[key] = None
        skipped_before = progress.skipped
        errors = Draft202012Validator.VALIDATORS["$ref"](validator, reference, instance, schema)
        problems = [problem for error in islice(errors, _MAX_PROBLEMS) for problem in _explain(error)]
        if problems or progress.skipped == skipped_before:
            progress.references[key] = problems
    for problem in problems or ():
        yield ValidationError(problem.text, validator=_EXPLAINED, path=problem.path)


def _pattern(validator: Any, pattern: str, instance: Any, schema: Any) -> Iterator[ValidationError]:
    """The `pattern` keyword, in linear time. With `re`, a careless pattern can stop the process for hours."""
    if isinstance(instance, str) and not _matcher(pattern).isinstance_python(instance):
        yield ValidationError("The pattern does not match.")


@lru_cache(maxsize=512)
def _matcher(pattern: str) -> SchemaValidator:
    """Compile a pattern with pydantic's engine, which refuses lookarounds and backreferences."""
    return SchemaValidator(core_schema.str_schema(pattern=pattern))


_KEYWORDS: dict[str, Any] = {
    **Draft202012Validator.VALIDATORS,
    "$ref": _reference,
    "dependencies": Draft7Validator.VALIDATORS["dependencies"],
    "pattern": _pattern,
}
_Validator = validators.extend(  # type: ignore[no-untyped-call]
    Draft202012Validator, {name: _lenient(name, keyword) for name, keyword in _KEYWORDS.items()}
)
