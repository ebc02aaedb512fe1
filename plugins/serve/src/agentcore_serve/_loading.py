"""Finds the agents and graphs that a command line or a langgraph.json names."""

from __future__ import annotations

import asyncio
import inspect
import json
import os
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import dotenv

from agentcore import ChatAgent, SettingError
from agentcore.commands import load, printable
from agentcore.graph import CompiledStateGraph, StateGraph

from ._served import UNNAMED_GRAPH, Target

PROJECT_FILE = "langgraph.json"
_KNOWN_KEYS = ("$schema", "graphs", "env")


def load_targets(references: Sequence[str]) -> dict[str, Target]:
    """Load each MODULE:ATTRIBUTE. One that has no name to itself goes by its attribute's."""
    targets = [_as_target(load(reference), reference) for reference in references]
    uses = Counter(target.name for target in targets)
    named: dict[str, Target] = {}
    for reference, target in zip(references, targets, strict=True):
        has_own_name = target.name != UNNAMED_GRAPH and uses[target.name] == 1
        name = target.name if has_own_name else reference.rpartition(":")[2]
        if name in named:
            raise SettingError(f"Two agents or graphs are called {name!r}. Give each a name= of its own.")
        named[name] = target
    return named


def load_project(file: Path) -> dict[str, Target]:
    """Set the environment that a langgraph.json asks for, and load its graphs."""
    project = _read_project(file)
    folder = file.absolute().parent
    if ignored := [key for key in project if key not in _KNOWN_KEYS]:
        print(printable(f"Ignored in {file}: {', '.join(ignored)}"), file=sys.stderr)
    _set_environment(project.get("env"), folder)
    _add_to_path(folder)
    targets = {}
    for name, entry in project["graphs"].items():
        reference = entry.get("path") if isinstance(entry, dict) else entry
        if not isinstance(reference, str):
            raise SettingError(f'The graph {name!r} in {file} needs a path, as in "./agent.py:graph".')
        targets[name] = _as_target(load(_from_folder(reference, folder)), reference)
    return targets


def _read_project(file: Path) -> dict[str, Any]:
    try:
        project = json.loads(file.read_bytes())
    except OSError as error:
        raise SettingError(f"Cannot read {file}: {error.strerror}. Check the path.") from None
    except ValueError as error:
        raise SettingError(f"{file} is not JSON: {error}.") from None
    if not (isinstance(project, dict) and isinstance(project.get("graphs"), dict) and project["graphs"]):
        raise SettingError(f'{file} names no graph. Add "graphs": {{"agent": "./agent.py:graph"}}.')
    if project.get("auth") is not None:
        raise SettingError(
            f'{file} has "auth", whose rules this server cannot enforce. '
            "Sign users in with --identify MODULE:ATTRIBUTE, and remove that entry."
        )
    return project


def _set_environment(given: object, folder: Path) -> None:
    """Set the variables of an environment file or a mapping. Those that are set already stay."""
    if isinstance(given, str) and not (folder / given).is_file():
        print(printable(f"There is no {folder / given}, so no variables come from it."), file=sys.stderr)
    elif isinstance(given, str):
        dotenv.load_dotenv(folder / given, encoding="utf-8-sig")
    elif isinstance(given, dict) and all(isinstance(value, str) for value in given.values()):
        for name, value in given.items():
            os.environ.setdefault(name, value)
    elif given is not None:
        raise SettingError('"env" is the path of a file, or an object whose values are texts.')


def _from_folder(reference: str, folder: Path) -> str:
    """Resolve a reference's file against the folder. One in a package is named as that package's module."""
    place, _, attribute = reference.rpartition(":")
    if not place.endswith(".py"):
        return reference
    file = (folder / place).resolve()
    root = file.parent
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root = root.parent
    if root == file.parent or not file.is_file():
        return f"{file}:{attribute}"
    _add_to_path(root)
    module = ".".join(file.relative_to(root).with_suffix("").parts)
    return f"{module.removesuffix('.__init__')}:{attribute}"


def _add_to_path(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))


def _as_target(found: object, reference: str) -> Target:
    """Call a factory and compile a builder, so that an agent or a compiled graph is left."""
    if inspect.isfunction(found):
        try:
            inspect.signature(found).bind()
        except TypeError:
            message = f"{reference} takes arguments. A factory is called once, with none: give them defaults."
            raise SettingError(message) from None
        found = asyncio.run(found()) if inspect.iscoroutinefunction(found) else found()
    if isinstance(found, StateGraph):
        found = found.compile()
    if isinstance(found, (ChatAgent, CompiledStateGraph)):
        return found
    kind = type(found)
    is_langgraphs = kind.__module__.startswith("langgraph")
    advice = "Build it with agentcore.graph." if is_langgraphs else "Name a ChatAgent or a graph."
    raise SettingError(f"{reference} is a {kind.__name__}. {advice}")
