"""JSON Schemas, which never make the control plane fetch anything."""

from __future__ import annotations

import json
from itertools import islice
from typing import Any

from ._errors import GovernanceError
from ._records import Json

# The keywords that check nothing by themselves, so the validator does not list them.
_PASSIVE = {
    *("$schema", "$id", "$anchor", "$dynamicAnchor", "$defs", "definitions", "$comment"),
    *("then", "else", "minContains", "maxContains"),
    *("title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly"),
}
# The validator's messages for these quote the names of fields, and no value.
_ABOUT_FIELDS = ("required", "dependentRequired", "additionalProperties", "unevaluatedProperties")


def check_schema(schema: Json, subject: str) -> None:
    from jsonschema import Draft202012Validator, SchemaError

    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        raise GovernanceError(
            f"The schema of {subject} is wrong at {error.json_path}: {error.message}"
        ) from None


def check_condition(schema: Json, policy: str) -> None:
    """JSON Schema skips a keyword that it does not know, so a policy with one would cover too much."""
    from jsonschema import Draft202012Validator
    from referencing.jsonschema import DRAFT202012

    check_schema(schema, policy)
    known = {*Draft202012Validator.VALIDATORS, *_PASSIVE}
    parts: list[Any] = [schema]
    while parts:
        if isinstance(part := parts.pop(), bool):
            continue
        if unknown := [key for key in part if key not in known]:
            name = json.dumps(unknown[0][:100])
            raise GovernanceError(
                f"The `when` of {policy} has {name}, which JSON Schema does not check, so any input fits it. "
                f'Correct the keyword, or if it is a field, write {{"properties": {{{name}: {{...}}}}}}.'
            )
        parts.extend(DRAFT202012.subresources_of(part))


def misfit(value: Json, schema: Json) -> str | None:
    """Where the value breaks the schema, or None. It names fields, but no value: the audit log stays."""
    from jsonschema import Draft202012Validator
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    try:
        errors = [*islice(Draft202012Validator(schema, registry=Registry()).iter_errors(value), 3)]
    except (Unresolvable, RecursionError):
        raise GovernanceError(
            "A schema has a $ref that is endless, or not inside that schema. An admin must replace it.",
            "SCHEMA_UNUSABLE",
        ) from None
    return ", and ".join(map(_describe, errors)) or None


def _describe(error: Any) -> str:
    # An optional object is an anyOf, whose branches know the field.
    about_field = next((each for each in (error, *error.context) if each.validator in _ABOUT_FIELDS), None)
    if about_field:
        return f"{'/'.join(map(str, about_field.absolute_schema_path))} says: {about_field.message[:200]}"
    return f"{'/'.join(map(str, error.schema_path))} is {str(error.validator_value)[:200]}"
