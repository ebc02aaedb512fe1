"""`agentcore serve`: serves the agent that the command line names."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

import agentcore
from agentcore.commands import key_value, load

_TOKEN_VARIABLE = "AGENTCORE_SERVE_TOKEN"


def serve_command(arguments: Sequence[str]) -> int:
    """Serve an agent as an OpenAI-compatible endpoint."""
    from agentcore import asgi

    from ._app import MAX_BODY, create_app

    parser = _parser()
    asgi.add_flags(parser, port=8000, token_variable=_TOKEN_VARIABLE, max_body=MAX_BODY)
    flags = parser.parse_args(arguments)
    agent = load(flags.agent)
    if not isinstance(agent, agentcore.ChatAgent):
        raise agentcore.SettingError(f"{flags.agent} is a {type(agent).__name__}. Name a ChatAgent.")

    def announce(address: str) -> None:
        print(f"Serving {agent.name} at {address}/v1", file=sys.stderr, flush=True)

    with agent:
        app = create_app(
            agent,
            identify=load(flags.identify) if flags.identify else None,
            token=asgi.find_token(_TOKEN_VARIABLE, flags.token_file),
            variables=dict(flags.var),
            trust_system=flags.trust_system,
            **asgi.guard_settings(flags),
        )
        asgi.run(app, flags.host, flags.port, ready=announce)
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="agentcore serve", description=serve_command.__doc__)
    add = parser.add_argument
    add("agent", metavar="MODULE:ATTRIBUTE", help="a ChatAgent, as in app:agent or app.py:agent")
    add("--var", action="append", default=[], type=key_value, metavar="KEY=VALUE", help="for the prompt")
    add("--identify", metavar="MODULE:ATTRIBUTE", help="turns each request that has the token into a Caller")
    add("--trust-system", action="store_true", help="let clients' system messages keep their role")
    return parser
