"""Checks any JSON value against a JSON Schema. `jsonschema` is imported only at the first check."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from agentcore._contract.schema_drafts import in_current_draft


def find_problems(schema: Mapping[str, Any], value: object) -> list[str]:
    """Return the first few ways in which a JSON value does not fit a schema, or an empty list if it fits.

    Each is a short line such as "items.0.price: should be number", and quotes no value. The schema may be of
    any draft. A keyword that is malformed, or could take hours to apply, refuses nothing.
    """
    from agentcore._contract.schema_problems import as_lines
    from agentcore._contract.schema_validator import validate

    try:
        return as_lines(validate(in_current_draft(schema), value))
    except RecursionError:
        return ["nested too deeply"]
