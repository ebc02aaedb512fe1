"""A harmless provider, whose only effect is to count, and the tool that calls it."""

from __future__ import annotations

import json
import os
import sys
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any
from urllib.request import ProxyHandler, build_opener

URL_VARIABLE = "AGENTCORE_COUNTER_URL"
OUTPUT = "the provider's own words"


class Counter(HTTPServer):
    """An HTTP server that counts POSTs, and answers a GET with the count. Its random path is its token."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.effects = 0
        self.path = f"/{os.urandom(16).hex()}"
        self.url = f"http://127.0.0.1:{self.server_port}{self.path}"


class _Handler(BaseHTTPRequestHandler):
    """Serves the counter. A POST with `?lose` is counted, and gets no answer."""

    server: Counter
    timeout = 10

    def do_GET(self) -> None:
        self._answer(self.server.effects)

    def do_POST(self) -> None:
        loses_response = self.path == f"{self.server.path}?lose"
        if loses_response or self.path == self.server.path:
            self.server.effects += 1
        if not loses_response:
            self._answer(OUTPUT)

    def _answer(self, value: object) -> None:
        if self.path != self.server.path:
            self.send_error(404)
            return
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass


def ask(url: str, data: bytes | None = None) -> Any:
    """Send the counter a GET, or a POST if there is data, past any proxy. Return its answer."""
    with build_opener(ProxyHandler({})).open(url, data, timeout=30) as response:
        return json.load(response)


def count(lose_response: bool = False) -> Any:
    """Advance the counter."""
    return ask(os.environ[URL_VARIABLE] + ("?lose" if lose_response else ""), b"")


if __name__ == "__main__":
    with Counter() as counter, suppress(KeyboardInterrupt):
        print(f"Serving at {counter.url}", file=sys.stderr, flush=True)
        counter.serve_forever()
