"""The fields in which a person answers a question, and reading them by the question's schema."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from agentcore import AgentCoreError
from agentcore.schemas import find_problems, resolve_reference
from agentcore_console._web.views import Visit

Schema = Mapping[str, Any]


@dataclass(frozen=True)
class AnswerField:
    """One control of a question's form."""

    name: str
    label: str
    kind: Literal["choice", "text", "number", "json"]
    options: tuple[tuple[str, str], ...] = ()
    """Of a choice: the JSON and the label of each value."""
    key: str | None = None
    """The property that it fills, if the answer is an object."""
    is_required: bool = True
    hint: str = ""


def fields_of(schema: Schema) -> list[AnswerField]:
    """Return a field for each property of an object, or else one for the whole answer."""
    root = _resolved(schema, schema)
    properties = root.get("properties")
    if not (properties and isinstance(properties, Mapping)):
        return [_field(root, "value", "Your answer")]
    listed = root.get("required")
    required = listed if isinstance(listed, list | tuple) else ()
    return [
        _field(_resolved(schema, part), f"value.{key}", key, key=key, is_required=key in required)
        for key, part in properties.items()
    ]


def read_answer(visit: Visit, schema: Schema | None) -> Any:
    """Read the answer in a form. Raises an AgentCoreError if it is empty, or does not fit the schema."""
    if schema is None:
        if not visit.form.get("value", "").strip():
            raise AgentCoreError("The answer is empty. Nothing was sent.")
        return read_value(visit)
    values = {}
    for field in fields_of(schema):
        text = visit.form.get(field.name, "")
        if text.strip():
            values[field.key] = text if field.kind == "text" else visit.json(field.name, field.label)
        elif field.is_required:
            raise AgentCoreError(f"{field.label} is empty. Nothing was sent.")
    answer = values.get(None, values)
    if problems := find_problems(schema, answer):
        raise AgentCoreError(f"The answer does not fit: {'; '.join(problems)}. Nothing was sent.")
    return answer


def read_value(visit: Visit) -> Any:
    """Read a value that has no schema: as a text, as JSON if the form says so, or as None if it is empty."""
    text = visit.form.get("value", "")
    if not text.strip():
        return None
    return visit.json("value", "The value") if visit.form.get("is_json") else text


def _resolved(root: Schema, part: object) -> Schema:
    """Return a part of a schema with its reference followed, and without the null that makes it optional."""
    if not isinstance(part, Mapping):
        return {}
    branches = part.get("anyOf")
    if isinstance(branches, list | tuple):
        others = [each for each in branches if each != {"type": "null"}]
        if len(others) == 1 and isinstance(others[0], Mapping):
            part = {**others[0], **part}
    target = resolve_reference(root, part.get("$ref"))
    return {**target, **part} if isinstance(target, Mapping) else part


def _field(
    schema: Schema, name: str, label: str, *, key: str | None = None, is_required: bool = True
) -> AnswerField:
    type = schema.get("type")
    values = [True, False] if type == "boolean" else None
    values = [schema["const"]] if "const" in schema else schema.get("enum", values)
    options = tuple(map(_option, values)) if isinstance(values, list | tuple) else ()
    kind: Literal["choice", "text", "number", "json"] = "json"
    if options:
        kind = "choice"
    elif type == "string":
        kind = "text"
    elif type in ("integer", "number"):
        kind = "number"
    return AnswerField(name, label, kind, options, key, is_required, str(schema.get("description", "")))


def _option(value: object) -> tuple[str, str]:
    code = json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, bool):
        return code, "Yes" if value else "No"
    return code, value if isinstance(value, str) else code
