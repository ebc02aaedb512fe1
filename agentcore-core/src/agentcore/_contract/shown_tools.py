"""The copies of a request's tools that a model is shown, so that one odd schema never fails a request."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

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
    """Return the copy of a tool that a model is shown, or None if it is shown the tool itself."""
    try:
        return tool._copies[key]
    except KeyError:
        _, _, dialect = key
    adapted = adapt(tool.parameters, dialect)
    is_unchanged = adapted.schema == tool.parameters and not adapted.notes
    copy = tool._copies[key] = None if is_unchanged else _described_by(tool, adapted)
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
        self._named: list[Tool] = []
        """Those that an error has named. The others were loosened on suspicion."""

    def tools_after(self, error: ModelError) -> Sequence[Tool] | None:
        """Return the tools to try after this error, or None if no looser schema can help."""
        message = str(error)
        if self._model.schema_dialect is None or not _ABOUT_A_SCHEMA.search(message):
            return None
        named = self._named_in(message)
        suspects = [tool for tool in named or self._tools if tool not in self._loosened]
        if not suspects:
            return None
        self._named += named
        for tool in suspects:
            self._loosened[tool] = _described_by(tool, loosen(tool.parameters))
        shown = shown_tools(self._tools, self._model)
        return [self._loosened.get(tool, copy) for tool, copy in zip(self._tools, shown, strict=True)]

    def remember(self) -> None:
        """Keep the looser schemas of the named tools, now that the model has answered with them.

        A suspicion is not kept, or one passing error would cost every tool its schema for good.
        """
        import logging

        model = self._model
        if not self._loosened or model.schema_dialect is None:
            return
        for tool in self._named:
            tool._copies[model.provider, model.name, model.schema_dialect] = self._loosened[tool]
        logging.getLogger("agentcore").warning(
            "%s refused the schema of %s, and has answered with it as a part of the tool's description.",
            model.name or type(model).__name__,
            " and of ".join(tool.name for tool in self._named) or "a tool that it did not name",
        )

    def _named_in(self, message: str) -> Sequence[Tool]:
        """Return the tool that an error names, by its name or its index, or none."""
        if name := _TOOL_NAME.search(message):
            return [tool for tool in self._tools if tool.name == name[1]]
        if index := _TOOL_INDEX.search(message):
            return self._tools[int(index[1]) :][:1]
        return ()
