"""The import hook that makes the modules of `langgraph`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

from agentcore_langgraph._missing import explain
from agentcore_langgraph._names import ADDED_NAMES, CORE_MODULES
from agentcore_langgraph._versions import warn_of_other_versions

_PACKAGE = "langgraph"


def install() -> None:
    """Make every later import of `langgraph` in this process give AgentCore. A second call does nothing.

    Call it before anything that imports LangGraph, such as `langchain.agents` or `deepagents`. It warns
    with an `UntestedVersionWarning` of a library whose version is not in `TESTED_WITH`.

    Raises:
        RuntimeError: LangGraph has been imported already, so the program would run on two engines.
    """
    if _Finder in sys.meta_path:
        return
    if _PACKAGE in sys.modules:
        raise RuntimeError(
            "LangGraph was imported before agentcore_langgraph.install(), and whatever imported it would "
            "go on using it. Call install() above your other imports, or start the program with "
            "`python -m agentcore_langgraph SCRIPT`. In a notebook, restart the kernel first."
        )
    warn_of_other_versions()
    sys.meta_path.insert(0, _Finder)


class _Module(ModuleType):
    """A module of `langgraph`. Each name is looked up when it is first used, so that imports stay lazy."""

    def __getattr__(self, name: str) -> object:
        path = _path_of(self.__name__)
        if name == "__all__":
            return sorted({*_core_names(path), *_added_names(path)})
        if source := _added_names(path).get(name):
            value = getattr(import_module(source), name)
        elif name in _core_names(path):
            value = getattr(import_module(f"agentcore.{path}"), name)
        else:
            raise AttributeError(explain(f"{path}.{name}".lstrip(".")))
        setattr(self, name, value)
        return value

    def __dir__(self) -> list[str]:
        return sorted({*vars(self), *self.__all__})  # type: ignore[misc]


class _Finder:
    """Finds and loads every module under `langgraph`, so that none of LangGraph's own is ever reached."""

    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.partition(".")[0] != _PACKAGE:
            return None
        wanted = _path_of(name)
        if not any(f"{known}.".startswith(f"{wanted}.") for known in ("", *CORE_MODULES, *ADDED_NAMES)):
            raise ModuleNotFoundError(explain(wanted))
        # As a package, it has a missing name of a `from` import looked for here, and so explained too.
        return ModuleSpec(name, cls, is_package=True)  # type: ignore[arg-type]

    @staticmethod
    def create_module(spec: ModuleSpec) -> ModuleType:
        return _Module(spec.name)

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        """Do nothing, since the module fills itself."""


def _path_of(module: str) -> str:
    """A module's name without the package's, such as "graph.state"."""
    return module.partition(".")[2]


def _core_names(path: str) -> Sequence[str]:
    names: Sequence[str] = import_module(f"agentcore.{path}").__all__ if path in CORE_MODULES else ()
    return names


def _added_names(path: str) -> dict[str, str]:
    """By name, the module that it comes from."""
    sources = ADDED_NAMES.get(path, {})
    return {name: source for source, names in sources.items() for name in names.split()}
