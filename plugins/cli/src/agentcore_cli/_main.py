"""Finds the command, runs it, and turns whatever stops it into a line and a status."""

from __future__ import annotations

import argparse
import codecs
import io
import os
import sys
from collections.abc import Callable, Sequence

from agentcore import PluginError, Registry, default_registry
from agentcore.commands import printable
from agentcore_cli._chat import chat
from agentcore_cli._mock import mock
from agentcore_cli._models import models
from agentcore_cli._new_plugin import new_plugin
from agentcore_cli._output import Status, report_failure
from agentcore_cli._plugins import plugins_command
from agentcore_cli._prompts import prompts
from agentcore_cli._threads import threads
from agentcore_cli._usage import usage


def main(argv: Sequence[str] | None = None) -> int:
    """Run `agentcore` with these arguments, or the process's own, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        is_unset = codecs.lookup(sys.stdout.encoding).name == "ascii"  # As in cron and bare containers.
        sys.stdout.reconfigure(encoding="utf-8" if is_unset else None, errors="backslashreplace")
    try:
        status = _dispatch(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
    except KeyboardInterrupt:
        return Status.INTERRUPTED
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Status.PIPE_CLOSED
    except Exception as error:
        report_failure(error)
        return Status.FAILED
    return status


def _dispatch(arguments: list[str]) -> int:
    """Run the built-in or plugin command that the first argument names, or else print the help."""
    registry = Registry(default_registry)
    built_in: dict[str, Callable[[list[str]], object]] = {
        "chat": chat,
        "mock": mock,
        "models": models,
        "new-plugin": new_plugin,
        "prompts": prompts,
        "threads": threads,
        "usage": usage,
    }
    built_in["plugins"] = plugins_command(taken={*built_in, "plugins"})
    for name, function in built_in.items():
        registry.commands.add(name, function)
    if arguments and not arguments[0].startswith("-"):
        name, *rest = arguments
        if command := registry.commands.get(name):
            return command(rest) or Status.OK
        is_broken = any(name in plugin.prefixes and plugin.error for plugin in registry.plugins())
        if is_broken or registry.commands.package_for(name):
            registry.commands.require(name)  # Raises with the cause, or with what to install.
    parser = _parser(registry)
    parser.parse_args(arguments)  # Exits, unless there are none.
    parser.print_help()
    return Status.OK


def _parser(registry: Registry) -> argparse.ArgumentParser:
    """Build the parser for help and usage errors. A command runs without it, as it imports every plugin."""
    from importlib.metadata import version

    parser = argparse.ArgumentParser(
        prog="agentcore", description="Chat with agents, look after their threads, and write plugins."
    )
    parser.add_argument("--version", action="version", version=f"agentcore {version('agentcore-cli')}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name in registry.commands:
        try:
            summary = (registry.commands.require(name).__doc__ or "").strip().partition("\n")[0]
        except PluginError as error:
            summary = str(error)
        commands.add_parser(name, help=printable(summary).replace("%", "%%"))
    return parser
