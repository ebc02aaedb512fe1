"""A tool as a script's function: under a name that Python takes, and with positional arguments too."""

from __future__ import annotations

import builtins
import keyword
import re
from collections.abc import Container, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from agentcore import Tool
from agentcore_code._annotations import annotation_of, properties_of, result_annotation

_BUILTINS = frozenset(dir(builtins))


class ScriptFunction:
    """One of the functions that a script can call."""

    def __init__(self, name: str, tool: Tool) -> None:
        self.name = name
        self.tool = tool
        self._properties = properties_of(tool.parameters)
        required = tool.parameters.get("required")
        self._required = required if isinstance(required, (list, tuple)) else ()
        ordered = sorted(self._properties, key=lambda name: name not in self._required)
        self._parameters = _by_identifier(ordered, reserved=())
        """The tool's name for each parameter, in the order of the signature."""

    @cached_property
    def signature(self) -> str:
        """What the model is shown: a line with the types and the description, and one for each note."""
        parameters = ", ".join(self._declaration(*names) for names in self._parameters.items())
        text = f"{self.name}({parameters})"
        if result := result_annotation(self.tool):
            text += f" -> {result}"
        if self.tool.description:
            text += f"  # {_one_line(self.tool.description)}"
        for identifier, name in self._parameters.items():
            if description := self._properties[name].get("description"):
                text += f"\n  # {identifier}: {_one_line(description)}"
        return text

    def _declaration(self, identifier: str, name: str) -> str:
        schema = self._properties[name]
        text = f"{identifier}: {annotation_of(schema, self.tool.parameters)}"
        if name in self._required:
            return text
        return f"{text} = {schema['default']!r}" if "default" in schema else f"{text} = ..."

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """A call's arguments under the tool's names, which its own check is still to see.

        Raises:
            TypeError: There are too many, or one is given twice.
        """
        if len(args) > len(self._parameters):
            raise TypeError(f"Too many arguments for {self.signature}")
        arguments = dict(zip(self._parameters.values(), args, strict=False))
        for identifier, value in kwargs.items():
            name = self._parameters.get(identifier, identifier)
            if name in arguments:
                raise TypeError(f"{self.name}() got multiple values for argument {identifier!r}")
            arguments[name] = value
        return arguments


def script_functions(tools: Iterable[Tool]) -> list[ScriptFunction]:
    """A function for each tool."""
    by_name = {tool.name: tool for tool in tools}
    names = _by_identifier(list(by_name), reserved=_BUILTINS)
    return [ScriptFunction(identifier, by_name[name]) for identifier, name in names.items()]


def _by_identifier(names: Sequence[str], reserved: Container[str]) -> dict[str, str]:
    """Each name under a distinct identifier, such as `get_user` for "get-user" and `from_` for "from"."""
    taken = set(names)
    found: dict[str, str] = {}
    for name in names:
        identifier = re.sub(r"\W|^(?=\d)|^$", "_", name)
        while (
            keyword.iskeyword(identifier)
            or identifier in reserved
            or (identifier != name and identifier in taken)
        ):
            identifier += "_"
        taken.add(identifier)
        found[identifier] = name
    return found


def _one_line(text: object) -> str:
    return " ".join(str(text).split())
