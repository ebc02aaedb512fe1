"""What `--schema` names: a JSON Schema, a file that has one, or a short list of fields."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import Any

from agentcore import AgentCoreError, OutputSchema
from agentcore.schemas import find_problems
from agentcore.text import decode
from agentcore_cli._input import checked

_TYPES = {"str": "string", "int": "integer", "float": "number", "bool": "boolean"}
_FIELD = re.compile(r"(?P<name>[\w-]+)(?:\s+(?P<type>\w+))?\s*(?::(?P<description>.*))?")
_FILE_NAME = re.compile(r"[^\s:,]*[./\\][^\s:,]*")
_EXAMPLE = "'name, age int, bio: in one sentence'"


def read_schema(given: str, *, is_list: bool = False) -> OutputSchema[Any]:
    """Make the agent's output from a flag's value. With `is_list`, the answer has many such `items`."""
    text = _text_of(checked(given).strip())
    schema = _from_json(text) if text.startswith(("{", "[")) else _from_fields(text)
    if is_list:
        definitions = {key: schema.pop(key) for key in ("$schema", "$defs", "definitions") if key in schema}
        schema = _object_of({"items": {"type": "array", "items": schema}}) | definitions

    def check(value: Any) -> Any:
        if problems := find_problems(schema, value):
            raise ValueError("; ".join(problems))
        return value

    return OutputSchema(schema, check)


def _text_of(given: str) -> str:
    """Return the text of the file that the value names, or else the value itself."""
    path = os.path.expanduser(given)
    if given.startswith("{") or not (os.path.isfile(path) or _FILE_NAME.fullmatch(given)):
        return given
    try:
        return decode(Path(path).read_bytes()).strip()
    except OSError as error:
        raise AgentCoreError(f"Cannot read the schema {given}: {error.strerror}. Check the path.") from None
    except UnicodeError:
        raise AgentCoreError(
            f"The schema {given} is not text in a known encoding. Save it as UTF-8."
        ) from None


def _from_json(text: str) -> dict[str, Any]:
    """Parse a JSON Schema. One that would let any answer pass is a mistake, such as an example's."""
    from jsonschema import Draft7Validator, Draft202012Validator, SchemaError, validators

    try:
        schema = json.loads(text)
        if not isinstance(schema, dict) or schema.keys().isdisjoint(Draft202012Validator.VALIDATORS):
            raise AgentCoreError(f'That JSON is no schema. Give it a "type", or list fields: {_EXAMPLE}.')
        validators.validator_for(schema, Draft7Validator).check_schema(schema)
    except (ValueError, RecursionError) as error:
        raise AgentCoreError(
            f"The schema is not JSON: {error}. Fix it, or list fields: {_EXAMPLE}."
        ) from None
    except SchemaError as error:
        raise AgentCoreError(f"The schema has a mistake at {error.json_path}: {error.message}.") from None
    return schema


def _from_fields(text: str) -> dict[str, Any]:
    """Parse fields that lines or else commas part. Each is `NAME [TYPE][: DESCRIPTION]`."""
    lines = text.splitlines()
    entries = lines if len(lines) > 1 else text.split(",")
    properties: dict[str, Any] = {}
    for entry in filter(None, map(str.strip, entries)):
        field = _FIELD.fullmatch(entry.removesuffix(","))
        if not field or (field["type"] or "str").lower() not in _TYPES:
            raise AgentCoreError(
                f"{entry!r} is not a field of a schema. Write fields as in {_EXAMPLE}, with the types "
                f"{', '.join(_TYPES)}. If a description has a comma, give each field a line."
            )
        if field["name"] in properties:
            raise AgentCoreError(f"The schema has the field {field['name']} twice. Remove one.")
        properties[field["name"]] = {"type": _TYPES[(field["type"] or "str").lower()]}
        if description := (field["description"] or "").strip():
            properties[field["name"]]["description"] = description
    if not properties:
        raise AgentCoreError(f"The schema is empty. Write fields as in {_EXAMPLE}.")
    return _object_of(properties)


def _object_of(properties: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
