"""The command-line flags that every server has."""

from __future__ import annotations

import argparse

from agentcore._toolkit.asgi.guard import MAX_BODY, GuardSettings


def add_flags(
    parser: argparse.ArgumentParser, *, port: int, token_variable: str | None = None, max_body: int = MAX_BODY
) -> None:
    """Add --host (127.0.0.1), --port, --allow-host, --allow-origin and --max-body, with these defaults.

    A server with one token names its `token_variable`, and gets --token-file too. No flag takes the token
    itself, since other users can read a command line.
    """
    add = parser.add_argument_group("server").add_argument
    add("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    add("--port", type=int, default=port, help="0 takes a free one (default: %(default)s)")
    add("--allow-host", action="append", default=[], metavar="NAME", help="another name of this server")
    add("--allow-origin", action="append", default=[], metavar="URL", help="a site whose pages may call")
    limit = "the largest request (default: %(default)s)"
    add("--max-body", type=int, default=max_body, metavar="BYTES", help=limit)
    if token_variable:
        source = f"a private file with the token (default: ${token_variable}, or else a new one is printed)"
        add("--token-file", metavar="PATH", help=source)


def guard_settings(flags: argparse.Namespace) -> GuardSettings:
    """The keywords for `Guard` that the parsed flags ask for. The address in --host is an allowed host."""
    hosts = [host for host in (flags.host, *flags.allow_host) if host not in ("", "0.0.0.0", "::")]
    return {"hosts": hosts, "origins": flags.allow_origin, "max_body": flags.max_body}
