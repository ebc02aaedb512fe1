"""The copies of a request's tools that a model is shown, so that one odd schema never fails a request."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from agentcore._contract.dialects import Adapted, SchemaDialect, adapt, loosen
from agentcore._contract.errors import ModelError
from agentcore._contract.tools import Tool

if TYPE_CHECKING:
    from agentcore._contract.models import Model

_ABOUT_A_SCHEMA = re.compile(
    r"invalid (json )?schema for (function|tool)|invalid function schema|input_schema|function\.parameters"
    r"|function_declarations\[\d+\]\.parameters|undefined schema|schema conversion failed"
    r"|too many states|ref loops|invalid arguments passed to the model",
    re.IGNORECASE,
)
_TOOL_NAME = re.compile(r"schema for (?:function|tool) '?([\w-]+)", re.IGNORECASE)
_TOOL_INDEX = re.compile(r"(?:function_declarations|tools(?!\[\d+\]\.function_declarations))[.\[](\d+)")

_ModelKey = tuple[str, str, SchemaDialect]
_copies: WeakKeyDictionary[Tool, dict[_ModelKey, Tool | None]] = WeakKeyDictionary()
"""The copy of each tool that each model is shown. None stands for the tool itself."""


def shown_tools(tools: Sequence[Tool], model: Model) -> Sequence[Tool]:
    """Return the tools with their schemas in the model's dialect. It is `tools` itself if none changes."""
    if model.schema_dialect is None:
        return tools
    key = (model.provider, model.name, model.schema_dialect)
    copies = [_copy_for(tool, key) for tool in tools]
    if not any(copies):
        return tools
    return [copy or tool for copy, tool in zip(copies, tools, strict=True)]


def _copy_for(tool: Tool, key: _ModelKey) -> Tool | None:
    try:
        return _copies[tool][key]
    except KeyError:
        _, _, dialect = key
    adapted = adapt(tool.parameters, dialect)
    is_unchanged = adapted.schema == tool.parameters and not adapted.notes
    copy = None if is_unchanged else _described_by(tool, adapted)
    _copies.setdefault(tool, {})[key] = copy
    return copy


def _described_by(tool: Tool, adapted: Adapted) -> Tool:
    description = "\n\n".join(filter(None, [tool.description, *adapted.notes]))
    return replace(tool, description=description, parameters=adapted.schema, once_per=None)


class SchemaRefusals:
    """The tools of one call whose schemas the provider has refused, and their looser stand-ins."""

    def __init__(self, tools: Sequence[Tool], model: Model) -> None:
        self._tools = tools
        self._model = model
        self._loosened: dict[Tool, Tool] = {}

    def tools_after(self, error: ModelError) -> Sequence[Tool] | None:
        """Return the tools to try after this error, or None if no looser schema can help."""
        blamed = [tool for tool in self._blamed(str(error)) if tool not in self._loosened]
        if not blamed or self._model.schema_dialect is None:
            return None
        for tool in blamed:
            self._loosened[tool] = _described_by(tool, loosen(tool.parameters))
        shown = shown_tools(self._tools, self._model)
        return [self._loosened.get(tool, copy) for tool, copy in zip(self._tools, shown, strict=True)]

    def remember(self) -> None:
        """Show the model the looser schemas from now on, since it has answered with them."""
        import logging

        model = self._model
        if not self._loosened or model.schema_dialect is None:
            return
        for tool, copy in self._loosened.items():
            _copies[tool][model.provider, model.name, model.schema_dialect] = copy
        logging.getLogger("agentcore").warning(
            "%s refused the schema of %s, and now gets it as a part of the tool's description.",
            model.name or type(model).__name__,
            " or ".join(tool.name for tool in self._loosened),
        )

    def _blamed(self, message: str) -> Sequence[Tool]:
        """Return the tool that an error blames, all of them if it does not say which, or none."""
        if not _ABOUT_A_SCHEMA.search(message):
            return ()
        if name := _TOOL_NAME.search(message):
            return [tool for tool in self._tools if tool.name == name[1]] or self._tools
        if index := _TOOL_INDEX.search(message):
            return self._tools[int(index[1]) :][:1]
        return self._tools
