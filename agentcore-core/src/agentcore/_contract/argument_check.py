"""Checks a call's arguments against a tool's JSON Schema, which may be of any draft, or malformed."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from agentcore._contract.schema_drafts import in_current_draft
from agentcore._contract.schema_problems import Problem, as_lines
from agentcore._contract.schema_references import resolve_reference
from agentcore._contract.schema_validator import validate


class ArgumentCheck:
    """One tool's schema, ready to check calls against."""

    def __init__(self, parameters: Mapping[str, Any]) -> None:
        self._schema = in_current_draft(parameters)
        self._schema.pop("type", None)  # Arguments are an object, whatever a server says.
        self._names = _parameter_names(self._schema)

    def problems(self, arguments: dict[str, Any]) -> list[str]:
        """Describe, for the model, the first few ways in which the arguments do not fit."""
        found = validate(self._schema, arguments)
        if self._names is not None:
            found += [Problem((name,), "no such parameter") for name in arguments if name not in self._names]
        return as_lines(found)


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
        names.update(part.get("properties", ()), part.get("required", ()))
        waiting += [each for keyword in ("allOf", "anyOf", "oneOf") for each in part.get(keyword, ())]
        waiting += [part[keyword] for keyword in ("if", "then", "else") if keyword in part]
        waiting += part.get("dependentSchemas", {}).values()
        waiting += [each for each in part.get("dependencies", {}).values() if isinstance(each, dict)]
        if "$ref" in part:
            waiting.append(resolve_reference(schema, part["$ref"]))
    return names if lists_properties else None
