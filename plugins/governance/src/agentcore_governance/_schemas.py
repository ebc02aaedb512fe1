"""JSON Schemas, which never make the control plane fetch anything."""

from __future__ import annotations

from ._errors import GovernanceError
from ._records import Json


def check_schema(schema: Json, subject: str) -> None:
    from jsonschema import Draft202012Validator, SchemaError

    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        raise GovernanceError(
            f"The schema of {subject} is wrong at {error.json_path}: {error.message}"
        ) from None


def misfit(value: Json, schema: Json) -> str | None:
    """Where the value breaks the schema, or None. It quotes none of the value: the audit log stays."""
    from jsonschema import Draft202012Validator
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    try:
        error = next(Draft202012Validator(schema, registry=Registry()).iter_errors(value), None)
    except (Unresolvable, RecursionError):
        raise GovernanceError(
            "A schema has a $ref that is endless, or not inside that schema. An admin must replace it.",
            "SCHEMA_UNUSABLE",
        ) from None
    return error and f"{'/'.join(map(str, error.schema_path))} is {str(error.validator_value)[:200]}"
