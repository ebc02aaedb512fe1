"""Serves a mock model as Chat Completions, over HTTP and server-sent events on loopback."""

from __future__ import annotations

import json
import selectors
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from agentcore import AuthenticationError, Chunk, CutShortError, ModelRequest, SettingError, join_chunks
from agentcore._contract.models import prepared
from agentcore._toolkit.closing import Closing
from agentcore.chat_completions import ReplyEncoder
from agentcore.testing._mock import MockModel
from agentcore.testing._wire import Body, decode_request, encode_error

_MAX_REQUEST_BYTES = 16 * 2**20
_POLL_SECONDS, _LINGER_SECONDS = 0.02, 1.0


class MockServer(Closing):
    """Serves `model` at `url` from now until it is closed. With a `key`, it refuses any other.

    The model's errors become a provider's statuses, and a client that leaves cancels its reply.
    """

    model: MockModel
    url: str
    """The base URL for a client, which ends in "/v1"."""

    def __init__(self, model: MockModel | None = None, *, port: int = 0, key: str | None = None) -> None:
        self.model = MockModel() if model is None else model
        try:
            self._listener = _Listener(("127.0.0.1", port), _Handler)
        except (OSError, OverflowError) as error:
            cause = getattr(error, "strerror", "No such port")
            raise SettingError(f"Cannot listen on port {port}: {cause}. Port 0 picks a free one.") from None
        self._listener.model, self._listener.key = self.model, key
        self.url = f"http://127.0.0.1:{self._listener.server_address[1]}/v1"
        threading.Thread(target=self._listener.serve_forever, args=(_POLL_SECONDS,), daemon=True).start()

    def close(self) -> None:
        """Stop listening, and cancel the replies that are under way."""
        self._listener.is_closed = True
        self._listener.shutdown()
        self._listener.server_close()


class _Listener(ThreadingTCPServer):  # Not HTTPServer, which asks DNS for the machine's name.
    daemon_threads = allow_reuse_address = True
    request_queue_size = 128
    is_closed = False
    model: MockModel
    key: str | None


class _Handler(BaseHTTPRequestHandler):
    """One request. The connection's end marks the reply's end."""

    server: _Listener
    timeout = 30
    disable_nagle_algorithm = True
    _is_streaming = False

    def handle(self) -> None:
        with suppress(OSError):  # The client has left.
            super().handle()

    def log_message(self, format: str, *arguments: Any) -> None:
        pass

    def do_GET(self) -> None:
        if self._admits("/v1/models"):
            listed = {"id": self.server.model.name, "object": "model", "created": 0, "owned_by": "agentcore"}
            self._send(200, {"object": "list", "data": [listed]})

    def do_POST(self) -> None:
        if not self._admits("/v1/chat/completions"):
            return
        length = self.headers.get("content-length", "")
        if not (length.isascii() and length.isdigit()):
            self._refuse(411, SettingError("A request needs a Content-Length."))
        elif len(length) > 12 or int(length) > _MAX_REQUEST_BYTES:
            self._refuse(413, SettingError(f"A request takes at most {_MAX_REQUEST_BYTES >> 20} MiB."))
        else:
            self._answer(self.rfile.read(int(length)))

    def _admits(self, path: str) -> bool:
        if self.path.partition("?")[0] != path:
            self._refuse(404, SettingError("The mock serves POST /v1/chat/completions and GET /v1/models."))
        elif self.server.key and self.headers.get("authorization") != f"Bearer {self.server.key}":
            self._refuse(401, AuthenticationError("This is not the key that the mock was started with."))
        else:
            return True
        return False

    def _refuse(self, status: int, error: Exception) -> None:
        self._send(status, encode_error(error)[1])
        # Closing with the body unread would reset the connection, and the client might miss the answer.
        self.connection.shutdown(socket.SHUT_WR)
        self.connection.settimeout(_LINGER_SECONDS)
        end = time.monotonic() + _LINGER_SECONDS
        while time.monotonic() < end and self.connection.recv(2**16):
            pass

    def _answer(self, data: bytes) -> None:
        try:
            self._reply(*decode_request(data))
        except CutShortError:
            self._start_stream()  # A success that stops short, as when a connection drops.
        except ConnectionError:
            raise
        except Exception as error:
            status, body = encode_error(error)
            if self._is_streaming:
                self._send_event(json.dumps(body))
            else:
                self._send(status, body, getattr(error, "retry_after", None))

    def _reply(self, body: Body, request: ModelRequest) -> None:
        encoder, chunks = ReplyEncoder(body.model), []
        with closing(self.server.model.generate(prepared(self.server.model, request))) as generated:
            for chunk in self._while_connected(generated):
                chunks.append(chunk)
                if body.stream and (event := encoder.event(chunk)):
                    self._send_event(json.dumps(event))
        reply = join_chunks(chunks)
        if not body.stream:
            return self._send(200, encoder.whole(reply))
        with_usage = bool((body.stream_options or {}).get("include_usage"))
        for event in encoder.last_events(reply, with_usage=with_usage):
            self._send_event(json.dumps(event))
        return self._send_event("[DONE]")

    def _while_connected(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        """The mock yields empty text during a delay, so this is checked then too."""
        with selectors.DefaultSelector() as selector:
            selector.register(self.connection, selectors.EVENT_READ)
            for chunk in chunks:
                if self.server.is_closed or (selector.select(0) and not self.connection.recv(2**16)):
                    raise ConnectionAbortedError("The reply was cancelled.")
                yield chunk

    def _start_stream(self) -> None:
        """Put off until there is something to send, so that an early error has its status."""
        if not self._is_streaming:
            self._is_streaming = True
            self.send_response(200)
            self.send_header("content-type", "text/event-stream; charset=utf-8")
            self.send_header("cache-control", "no-cache")
            self.end_headers()

    def _send_event(self, data: str) -> None:
        self._start_stream()
        self.wfile.write(f"data: {data}\n\n".encode())

    def _send(self, status: int, body: object, retry_after: float | None = None) -> None:
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        if retry_after is not None:
            self.send_header("retry-after", f"{retry_after:g}")
        self.end_headers()
        self.wfile.write(data)
