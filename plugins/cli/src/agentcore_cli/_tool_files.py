"""What `--tool` names: a plugin's spec, the tools of a Python file, or a file of MCP servers."""

from __future__ import annotations

import inspect
import os
import re
import sys
import traceback
from collections.abc import Iterable
from functools import cache
from itertools import chain
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from agentcore import AgentCoreError, Tool, ToolDefinitionError, Toolset, default_registry, tool
from agentcore.text import decode

# "mcp:python server.py" is a spec, and "C:\tools.py" a file.
_FILE = re.compile(r"(?![\w-]{2,}:)(?P<path>.+\.py)(?::(?P<name>\w+))?", re.IGNORECASE)
_MCP_FILE = re.compile(r"(?![\w-]{2,}:).+\.jsonc?", re.IGNORECASE)
_WRAPPERS = ("code", "tool-search")
"""The prefixes that go before another spec, or before a file."""

_tool_of = cache(tool)  # A function that two options name is one tool.


class LoadedTools(NamedTuple):
    """The tools of a chat."""

    offered: Toolset
    """What the agent gets."""
    toolsets: list[Toolset]
    """What each spec or file gave, also one that only scripts can call."""


def tools_from(sources: Iterable[tuple[str, Path]]) -> LoadedTools:
    """Load several specs or files, each with its folder. Those after one wrapper are wrapped together."""
    direct = []
    wrapped: dict[str, list[Toolset]] = {}
    for spec, folder in dict.fromkeys(sources):
        prefix, _, inner = spec.partition(":")
        if prefix in _WRAPPERS and inner:
            wrapped.setdefault(prefix, []).append(toolset_from(inner, folder))
        else:
            direct.append(toolset_from(spec, folder))
    wrappers = [default_registry.tools.require(prefix)(toolsets) for prefix, toolsets in wrapped.items()]
    return LoadedTools(Toolset([*direct, *wrappers]), list(chain(direct, *wrapped.values())))


def toolset_from(spec: str, folder: Path) -> Toolset:
    """Load the tools that a spec or a file has. A file's path is relative to `folder`."""
    if _MCP_FILE.fullmatch(spec):
        servers = folder / os.path.expanduser(spec)
        if not servers.is_file():
            raise AgentCoreError(f"There is no file of MCP servers at {servers}. Check the path.")
        return default_registry.tools.build(f"mcp:{servers}")
    found = _FILE.fullmatch(spec)
    if not found:
        return default_registry.tools.build(spec)
    path = folder / os.path.expanduser(found["path"])
    name = found["name"]
    module = _import_file(path)
    names = [name] if name else getattr(module, "__all__", None)
    items = _public_tools(module) if names is None else [getattr(module, each, None) for each in names]
    members = [member for item in items for member in _members(item)]
    if name and not members:
        raise AgentCoreError(f"{path} has no function, tool, toolset or list of them named {name}.")
    if not members:
        raise AgentCoreError(f"{path} has no public function or tool. Define one, or write {path}:NAME.")
    try:
        return Toolset(
            _tool_of(each) if inspect.isroutine(each) else each for each in _without_repeats(members)
        )
    except ToolDefinitionError as error:
        raise AgentCoreError(f"{path}: {error} To choose, write {path}:NAME, or set __all__.") from error


def _public_tools(module: ModuleType) -> list[Any]:
    """List a module's public tools and toolsets, and the public functions that it defines itself."""
    public = [value for name, value in vars(module).items() if not name.startswith("_") and name != "main"]
    return [
        member
        for value in public
        for member in _members(value)
        if isinstance(member, (Tool, Toolset)) or (member is value and value.__module__ == module.__name__)
    ]


def _members(value: object) -> list[Any]:
    """List the tools, toolsets and functions in a value, which is one of those or a list of them."""
    values = value if isinstance(value, (list, tuple)) else [value]
    return [each for each in values if isinstance(each, (Tool, Toolset)) or inspect.isroutine(each)]


def _without_repeats(members: list[Any]) -> list[Any]:
    """Drop the members that repeat another.

    A function that a tool wraps is offered only as that tool, which may ask for approval.
    """
    tools = [member for member in members if isinstance(member, Tool)]
    tools += [each for member in members if isinstance(member, Toolset) for each in member]
    wrapped = {id(each.function) for each in tools}
    return [member for member in dict.fromkeys(members) if id(member) not in wrapped]


def _import_file(path: Path) -> ModuleType:
    """Run a Python file as a module, once however often it is named."""
    file = os.path.abspath(path)
    # Not under its own name, by which an email.py would hide the standard library's.
    name = f"agentcore_tools_{path.stem}"
    while name in sys.modules:
        if sys.modules[name].__file__ == file:
            return sys.modules[name]
        name += "_"
    try:
        data = path.read_bytes()
    except OSError as error:
        raise AgentCoreError(f"Cannot read the tools in {path}: {error.strerror}. Check the path.") from None
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = file
    sys.path.append(os.path.dirname(file))  # As a script can, it imports its neighbours.
    try:
        # Python honours a file's own coding line, but reads no UTF-16.
        source = decode(data) if b"\0" in data else data
        exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        lines = [at.lineno for at in traceback.extract_tb(error.__traceback__) if at.filename == file]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise AgentCoreError(f"Cannot load {place}: {type(error).__name__}: {error}") from error
    return module
