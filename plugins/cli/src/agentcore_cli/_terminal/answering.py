"""Puts a tool's question to the person at the terminal, in the form that its answer's schema suggests."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from agentcore.types import Command, Interrupt
from agentcore_cli._input import checked, user_name
from agentcore_cli._output import notify, visible_json
from agentcore_cli._terminal.editing import Editor

_BOOLEANS = {"y": True, "yes": True, "true": True, "n": False, "no": False, "false": False}


@dataclass(frozen=True)
class Answerer:
    """Lets the user answer an interrupt. The tool that has asked is what checks the answer."""

    editor: Editor

    def __call__(self, question: Interrupt) -> Command[Any] | None:
        """Ask until the user answers. Returns None if they leave the question open, with Ctrl-D."""
        notify(str(question.value))
        schema = question.response_schema or {}
        options = schema.get("anyOf", [schema])
        form = next((each for each in options if each.get("properties")), None)
        try:
            if form is None:
                answer = _parsed(self._line("Answer", schema, is_required=True), schema)
            else:
                answer = self._fill_in(form, [word for each in options for word in _choices(each)])
        except EOFError:
            return None
        return Command(resume={question.id: answer}, by=user_name())

    def _fill_in(self, form: Mapping[str, Any], alternatives: list[Any]) -> Any:
        """Return the form's values once the user has seen them together, or one of its alternatives."""
        others = "".join(f", {_visible(each)}" for each in alternatives)
        values = None if alternatives else self._fields(form, {})
        while True:
            if values is None:
                word = self.editor.answer(f"Answer it? [y{others}] ")
            else:
                notify(visible_json(values))
                word = self.editor.answer(f"Send it? [y, e to edit{others}] ")
            is_yes = word.lower() in ("y", "yes")
            if word in alternatives:
                return word
            if is_yes and values is not None:
                return values
            if is_yes or word.lower() in ("e", "edit"):
                values = self._fields(form, values or {})

    def _fields(self, form: Mapping[str, Any], earlier: Mapping[str, Any]) -> dict[str, Any]:
        """Ask for each field. An empty line keeps its earlier value or its default."""
        values = dict(earlier)
        for name, given in form["properties"].items():
            schema = _without_null(given) if isinstance(given, dict) else {}
            if description := schema.get("description"):
                notify(str(description))
            kept = values.get(name, schema.get("default"))
            label = _visible(schema.get("title") or name)
            if kept is not None:
                label += f" ({_visible(kept)})"
            if line := self._line(label, schema, kept is None and name in (form.get("required") or ())):
                values[name] = _parsed(line, schema)
        return values

    def _line(self, label: str, schema: Mapping[str, Any], is_required: bool) -> str:
        choices = ["y", "n"] if schema.get("type") == "boolean" else _choices(schema)
        hint = f" [{', '.join(map(_visible, choices))}]" if choices else ""
        while True:
            line = checked(self.editor.answer(f"{label}{hint}: "))
            if line or not is_required:
                return line


def _without_null(schema: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the schema of an optional field's value, as of `str` for `str | None`."""
    options = [each for each in schema.get("anyOf", ()) if each != {"type": "null"}]
    return {**schema, **options[0]} if len(options) == 1 and isinstance(options[0], dict) else schema


def _choices(schema: Mapping[str, Any]) -> list[Any]:
    """List the values that a schema, or that of its list's items, allows. It is empty if any will do."""
    items = schema.get("items")
    if isinstance(items, dict):
        return _choices(items)
    titled = schema.get("oneOf") or schema.get("anyOf") or ()
    constants = [each["const"] for each in titled if isinstance(each, dict) and "const" in each]
    return list(schema.get("enum") or constants)


def _parsed(line: str, schema: Mapping[str, Any]) -> Any:
    """Read a line as its schema's type. What is not of that type stays a text, for the tool to refuse."""
    kind = schema.get("type")
    if kind == "boolean":
        return _BOOLEANS.get(line.lower(), line)
    if kind == "array" and not line.startswith("["):
        return [item.strip() for item in line.split(",")]
    if schema and kind != "string":
        with suppress(ValueError, RecursionError):
            return json.loads(line)
    return line


def _visible(value: object) -> str:
    """Write a value for a prompt, with escapes for whatever could steer the terminal."""
    text = visible_json(value)
    return text[1:-1] if isinstance(value, str) else text
