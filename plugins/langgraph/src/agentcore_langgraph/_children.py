"""Carries `install` into the processes that multiprocessing spawns, such as uvicorn's workers."""

from __future__ import annotations

from collections.abc import Callable
from multiprocessing import spawn
from typing import Any

from agentcore_langgraph._finder import install


class _InstallWhenUnpickled:
    def __reduce__(self) -> tuple[Callable[[], None], tuple[()]]:
        return install, ()


def install_in_children() -> None:
    """Have each spawned child call `install` first. It would otherwise run on LangGraph, without a word.

    A child unpickles its preparation data before it imports any of the program.
    """
    preparation_data = spawn.get_preparation_data

    def with_install(name: str) -> dict[str, Any]:
        return {**preparation_data(name), __name__: _InstallWhenUnpickled()}

    spawn.get_preparation_data = with_install
