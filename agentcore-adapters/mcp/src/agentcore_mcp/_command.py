"""`agentcore mcp`: serves tools that the command line names."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack, redirect_stdout
from typing import Any

from agentcore import SettingError, Toolset, commands, default_registry

from ._entry import TOKEN_VARIABLE, serve


def mcp_command(arguments: Sequence[str]) -> int:
    """Serve tools to MCP clients."""
    options = _parser().parse_args(arguments)
    with ExitStack() as opened:
        with redirect_stdout(sys.stderr):  # Standard output is the client's.
            tools = Toolset(_load(source, dict(options.option)) for source in options.tools)
            if options.only:
                tools = tools.only(*options.only)
            if options.allow:
                tools = tools.override(*options.allow, approve=False)
            opened.enter_context(tools)
        if guarded := ", ".join(tool.name for tool in tools if tool.needs_approval):
            print(f"Calls that need approval are refused: {guarded}. See --allow.", file=sys.stderr)
        serve(tools, name=options.name, port=options.port, context=dict(options.context))
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="agentcore mcp",
        description="Serve tools to MCP clients, on standard input and output or on a loopback port.",
        epilog=f"HTTP clients must send a bearer token: {TOKEN_VARIABLE}, or else a new one that is printed.",
    )
    add = parser.add_argument
    add("tools", nargs="+", metavar="TOOLS", help="a spec such as sqlite:shop.db, or MODULE:ATTRIBUTE")
    add("--port", type=int, help="serve HTTP on this port of 127.0.0.1; 0 takes a free one")
    add("--name", default="agentcore", help="what the server calls itself")
    names: dict[str, Any] = {"action": "append", "default": [], "metavar": "TOOL"}
    add("--only", **names, help="serve this tool, and none that is not named so")
    add("--allow", **names, help="let this tool run without approval")
    pairs: dict[str, Any] = {
        "action": "append",
        "default": [],
        "metavar": "KEY=VALUE",
        "type": commands.key_value,
    }
    add("--option", **pairs, help="a setting for the specs")
    add("--context", **pairs, help="an entry of each call's context")
    return parser


def _load(source: str, settings: dict[str, str]) -> Any:
    """Build the toolset that a spec names, or import the toolset, tool or function at MODULE:ATTRIBUTE."""
    place, _, name = source.rpartition(":")
    is_python = name.isidentifier() and source.partition(":")[0] not in default_registry.tools
    if source.endswith(".py") and os.path.isfile(source):
        raise SettingError(f"Say which tools of the file to serve, as in {source}:tools.")
    if not (place and is_python):
        return default_registry.tools.build(source, **settings)
    found = commands.load(source)
    return Toolset(found) if isinstance(found, list | tuple) else found
