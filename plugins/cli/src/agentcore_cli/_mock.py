"""`agentcore mock`: serves a mock model over HTTP."""

from __future__ import annotations

import argparse
import time
from typing import cast

from agentcore import default_registry
from agentcore_cli._output import notify


def mock(arguments: list[str]) -> None:
    """Serve a mock model as Chat Completions, on this machine only."""
    parser = argparse.ArgumentParser(prog="agentcore mock", description=mock.__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("file", nargs="?", default="", metavar="FILE", help="a script or rules in JSON (default: an echo)")
    add("--port", type=int, default=0, help="default: any free one")
    add("--key", help="refuse requests that lack this API key")
    add("--delay", type=float, default=0.0, metavar="SECONDS", help="the pause before each piece of a reply")
    options = parser.parse_args(arguments)
    from agentcore.testing import MockModel, MockServer  # They import pydantic, which --help can spare.

    model = cast(MockModel, default_registry.models.build(f"mock:{options.file}", delay=options.delay))
    with MockServer(model, port=options.port, key=options.key) as server:
        print(server.url, flush=True)
        notify("Serving a mock model. Ctrl-C stops it.")
        while True:
            time.sleep(1)
            model.requests.clear()  # Nobody can read them here, and they would pile up.
