"""The core's builders, with the spellings that LangGraph has deprecated and still accepts."""

from __future__ import annotations

from typing import Annotated, Any, get_type_hints

from agentcore import func, graph
from agentcore.graph import CompiledStateGraph, add_messages

Pregel = CompiledStateGraph
"""The class of every graph that is ready to run."""


def respelled(keywords: dict[str, Any], **new_names: str) -> dict[str, Any]:
    """The keywords, each under its new name if it has one. Of two spellings, the new one wins."""
    renamed = {new: keywords[old] for old, new in new_names.items() if old in keywords}
    kept = {name: value for name, value in keywords.items() if name not in new_names}
    return renamed | {name: value for name, value in kept.items() if value is not None or name not in renamed}


class StateGraph(graph.StateGraph[Any, Any, Any, Any]):
    """The core's `StateGraph`. As in LangGraph, a plain `dict` state is one value that writes replace."""

    def __init__(self, state_schema: Any, *arguments: Any, **keywords: Any) -> None:
        keywords = respelled(
            keywords, config_schema="context_schema", input="input_schema", output="output_schema"
        )
        super().__init__(
            Annotated[dict, None] if state_schema is dict else state_schema, *arguments, **keywords
        )

    @property
    def schemas(self) -> dict[Any, dict[str, Any]]:
        """The keys of the state's schema and of the input's and output's, with their types."""
        schemas = (self.state_schema, self.input_schema, self.output_schema)
        return {schema: get_type_hints(schema) if isinstance(schema, type) else {} for schema in schemas}

    def add_node(self, node: Any, action: Any = None, **keywords: Any) -> StateGraph:
        """Add a node. `input=` and `retry=` work too."""
        return super().add_node(
            node, action, **respelled(keywords, input="input_schema", retry="retry_policy")
        )

    def compile(self, *arguments: Any, transformers: Any = None, **keywords: Any) -> CompiledStateGraph:
        """Make the graph runnable. `transformers` only shape version 3 of the events, which is refused."""
        return super().compile(*arguments, **keywords)


class MessageGraph(StateGraph):
    """A graph whose whole state is a list of messages."""

    def __init__(self) -> None:
        super().__init__(Annotated[list, add_messages])


class entrypoint(func.entrypoint):
    """The core's `entrypoint`. `config_schema=` and `retry=` work too."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        keywords = respelled(keywords, config_schema="context_schema", retry="retry_policy")
        super().__init__(*arguments, **keywords)


def task(*arguments: Any, **keywords: Any) -> Any:
    """The core's `task`. `retry=` works too."""
    return func.task(*arguments, **respelled(keywords, retry="retry_policy"))
