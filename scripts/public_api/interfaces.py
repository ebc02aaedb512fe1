"""Describes the command line and the HTTP routes as facts."""

import argparse
import re
from collections.abc import Iterator
from contextlib import suppress
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

from .facts import EXISTS, REQUIRES, Fact, Scope


def commands(scope: Scope) -> Iterator[Fact]:
    """Yield the facts of `agentcore` and of each of its commands."""
    from agentcore_cli import main

    def parser_of(*command: str) -> argparse.ArgumentParser:
        """Return a command's parser. A command is only a function, so catch it as it prints the help."""
        asking_help = mock.patch.object(argparse.ArgumentParser, "print_help", autospec=True)
        with asking_help as shown, suppress(SystemExit):
            main([*command, "--help"])
        return shown.call_args.args[0]  # type: ignore[no-any-return]

    top = parser_of()
    yield from describe_command("agentcore", top, scope)
    for name in _subcommands(top):  # The top's parser has only a stand-in for each.
        yield from describe_command(f"agentcore {name}", parser_of(name), scope)


def describe_command(command: str, parser: argparse.ArgumentParser, scope: Scope) -> Iterator[Fact]:
    """Yield the facts of a command: its arguments, its flags and its subcommands."""
    words = command.split()
    if not scope.has(command, *words):
        return
    yield from (Fact(command, EXISTS), Fact(command, "is a command"))
    position = 0
    for action in parser._actions:
        if isinstance(action, argparse._HelpAction | argparse._SubParsersAction):
            continue
        if action.option_strings:
            names = list(action.option_strings)
            shown = [flag for flag in names if scope.has(f"{command} {flag}", words[-1], flag)]
        else:
            position += 1
            names = shown = [f"argument {position}"]
        for name in shown:
            yield from (Fact(f"{command} {name}", claim) for claim in _claims(action))
        if action.required and action.nargs != "*":
            yield Fact(command, REQUIRES + names[-1])
    for name, each in _subcommands(parser).items():
        yield from describe_command(f"{command} {name}", each, scope)


def _claims(action: argparse.Action) -> Iterator[str]:
    yield EXISTS
    yield "takes no value" if action.nargs == 0 else "takes a value"
    if action.default not in (None, argparse.SUPPRESS, [], "") and action.nargs != 0:
        yield f"defaults to {action.default}"
    if action.nargs in ("*", "+") or isinstance(action, argparse._AppendAction):
        yield "takes several"
    yield from (f"may be {choice}" for choice in action.choices or ())


def _subcommands(parser: argparse.ArgumentParser) -> dict[str, argparse.ArgumentParser]:
    groups = [action for action in parser._actions if isinstance(action, argparse._SubParsersAction)]
    return {name: each for group in groups for name, each in group.choices.items()}


def routes(scope: Scope) -> Iterator[Fact]:
    """Yield the facts of each server's routes. The console's forms are private."""
    import agentcore_console
    import agentcore_serve
    from agentcore import ChatAgent
    from agentcore_governance import ControlPlane

    with (
        TemporaryDirectory() as folder,
        ControlPlane(f"{folder}/governance.db") as plane,
        ChatAgent("mock:", checkpointer="memory:") as agent,
    ):
        console = _routes(agentcore_console.create_app(agent, token="unused"))
        served = {
            "console": [each for each in console if each.startswith("GET")],
            "governance": _routes(plane.create_app()),
            "serve": _routes(agentcore_serve.create_app(agent, token="unused")),
        }
    for server, its_routes in served.items():
        for route in its_routes:
            _method, _, path = route.partition(" ")
            if scope.has(route, *re.findall(r"[\w-]+", path)):
                yield from (Fact(route, EXISTS), Fact(route, f"is a route of {server}"))


def _routes(guard: Any) -> list[str]:
    return sorted(
        f"{method} {re.sub('{.*?}', '*', route.path)}"
        for route in guard.app.routes
        for method in getattr(route, "methods", ())
        if method != "HEAD"
    )
