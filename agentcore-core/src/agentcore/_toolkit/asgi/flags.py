"""The command-line flags that every server has."""

from __future__ import annotations

import argparse

from agentcore._toolkit.asgi.guard import MAX_BODY, GuardSettings


def add_flags(
    parser: argparse.ArgumentParser, *, port: int, token_variable: str | None = None, max_body: int = MAX_BODY
) -> None:
    """Add the flags --host, --port, --allow-host, --allow-origin and --max-body to a command.

    No flag takes the token itself, since other users can read a command line.

    Args:
        parser: The command's parser.
        port: The default of --port. That of --host is 127.0.0.1.
        token_variable: The environment variable that holds the server's token, if it has one. The command
            then gets --token-file too.
        max_body: The default of --max-body, in bytes.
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
    """Return the keywords for `Guard` that the parsed flags ask for. --host counts as an allowed host."""
    hosts = [host for host in (flags.host, *flags.allow_host) if host not in ("", "0.0.0.0", "::")]
    return {"hosts": hosts, "origins": flags.allow_origin, "max_body": flags.max_body}
