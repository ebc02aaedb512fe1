"""Lists the command line and the HTTP routes, one promise a line, so that a line that goes is a break."""

import argparse
from collections.abc import Iterator
from contextlib import suppress
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock


def list_commands() -> str:
    from agentcore_cli import main

    def parser_of(*command: str) -> argparse.ArgumentParser:
        """A command is only a function, so catch its parser as that prints the help."""
        asking_help = mock.patch.object(argparse.ArgumentParser, "print_help", autospec=True)
        with asking_help as shown, suppress(SystemExit):
            main([*command, "--help"])
        return shown.call_args.args[0]  # type: ignore[no-any-return]

    top = parser_of()
    lines = [*describe_command("agentcore", top)]
    for name in _subcommands(top):
        lines.remove(f"agentcore {name}")  # The top's parser has only a stand-in for each command.
        lines += describe_command(f"agentcore {name}", parser_of(name))
    return "".join(f"{line}\n" for line in sorted(lines))


def describe_command(command: str, parser: argparse.ArgumentParser) -> Iterator[str]:
    """The first line has all that is required, so that requiring more changes it."""
    required = []
    for action in parser._actions:
        if isinstance(action, argparse._HelpAction | argparse._SubParsersAction):
            continue
        value = "" if action.nargs == 0 else " VALUE"
        spellings = [flag + value for flag in action.option_strings] or [action.dest.upper()]
        if action.required and action.nargs != "*":
            required.append(spellings[-1])
        has_default = action.default not in (None, argparse.SUPPRESS, [], "") and action.nargs != 0
        notes = f" (default {action.default})" if has_default else ""
        notes += (
            " (several)" if action.nargs in ("*", "+") or isinstance(action, argparse._AppendAction) else ""
        )
        yield from (f"{command}: {spelling}{notes}" for spelling in spellings)
        yield from (
            f"{command}: {spellings[-1].removesuffix(value)} may be {choice}"
            for choice in action.choices or ()
        )
    yield " ".join([command, *required])
    for name, each in _subcommands(parser).items():
        yield from describe_command(f"{command} {name}", each)


def _subcommands(parser: argparse.ArgumentParser) -> dict[str, argparse.ArgumentParser]:
    groups = [action for action in parser._actions if isinstance(action, argparse._SubParsersAction)]
    return {name: each for group in groups for name, each in group.choices.items()}


def list_routes() -> str:
    """The console's forms, and what its pages poll, are its own affair."""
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
            "console": [each for each in console if each.startswith("GET") and each != "GET /version"],
            "governance": _routes(plane.create_app()),
            "serve": _routes(agentcore_serve.create_app(agent, token="unused")),
        }
    return "".join(f"{name}: {route}\n" for name, routes in served.items() for route in routes)


def _routes(guard: Any) -> list[str]:
    return sorted(
        f"{method} {route.path}"
        for route in guard.app.routes
        for method in getattr(route, "methods", ())
        if method != "HEAD"
    )
