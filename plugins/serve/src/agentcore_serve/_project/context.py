"""A run's context, for a project's graph whose client has sent none.

To LangGraph's server a run's context and its `configurable` are the same values, and a graph with a context
schema always gets an instance. Projects rely on both: they read `runtime.context.model` without a check.
"""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

from typing_extensions import is_typeddict


def context_from_config(schema: type[Any] | None, config: Mapping[str, Any]) -> dict[str, Any] | None:
    """The entries of `configurable` that the schema has, or None if they cannot make an instance of it."""
    if schema is None:
        return None
    configurable = config["configurable"]
    if is_typeddict(schema):
        return {key: configurable[key] for key in schema.__annotations__ if key in configurable}
    try:
        signature = inspect.signature(schema)
        given = {key: configurable[key] for key in signature.parameters if key in configurable}
        signature.bind(**given)
    except (TypeError, ValueError):  # A field is missing, or the schema is a built-in type.
        return None
    return given
