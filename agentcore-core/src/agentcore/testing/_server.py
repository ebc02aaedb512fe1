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
from agentcore._contract.model_calls import prepared
from agentcore._toolkit.closing import Closing
from agentcore.chat_completions import ReplyEncoder
from agentcore.testing._mock import MockModel
from agentcore.testing._wire import Body, decode_request, encode_error

_MAX_REQUEST_BYTES = 16 * 2**20
_POLL_SECONDS = 0.02
_LINGER_SECONDS = 1.0


class MockServer(Closing):
    """A Chat Completions server on loopback, which serves a mock model from now until it is closed.

    The model's errors become a provider's statuses, and a client that leaves cancels its reply.

    An `AuthenticationError` becomes 401, a `RateLimitError` or `QuotaError` 429, an `UnavailableError` 503,
    another `ModelError` 400, and any other exception 500. A `CutShortError` ends the reply early. Once a
    stream has begun, an error arrives as an event. A request may have 16 MiB.

    Example:
        with MockServer(MockModel("Hello")) as server:
            client = openai.OpenAI(base_url=server.url, api_key="any")
    """

    model: MockModel
    url: str
    """The base URL for a client, which ends in "/v1"."""

    def __init__(self, model: MockModel | None = None, *, port: int = 0, key: str | None = None) -> None:
        """Start serving, on an OS thread.

        Args:
            model: The model that answers. By default it is `MockModel()`.
            port: The port. 0 takes a free one.
            key: The only API key that is accepted. By default any is.

        Raises:
            SettingError: It cannot listen on that port.
        """
        self.model = MockModel() if model is None else model
        try:
            self._server = _TcpServer(("127.0.0.1", port), _Handler)
        except (OSError, OverflowError) as error:
            cause = getattr(error, "strerror", "No such port")
            raise SettingError(f"Cannot listen on port {port}: {cause}. Port 0 picks a free one.") from None
        self._server.model = self.model
        self._server.key = key
        _, bound_port = self._server.socket.getsockname()
        self.url = f"http://127.0.0.1:{bound_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(_POLL_SECONDS,), daemon=True).start()

    def close(self) -> None:
        """Stop listening, and cancel the replies that are under way."""
        self._server.is_closed = True
        self._server.shutdown()
        self._server.server_close()


class _TcpServer(ThreadingTCPServer):
    """The listening socket, and what its handlers share.

    It is not an HTTPServer, since that asks DNS for the machine's name.
    """

    daemon_threads = True
    allow_reuse_address = True
    request_queue_size = 128
    is_closed = False
    model: MockModel
    key: str | None


class _Handler(BaseHTTPRequestHandler):
    """Answers one request, and then closes the connection, which ends the reply."""

    server: _TcpServer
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
        """Whether the request is for this path and has the right key. If not, it has been refused."""
        if self.path.partition("?")[0] != path:
            self._refuse(404, SettingError("The mock serves POST /v1/chat/completions and GET /v1/models."))
        elif self.server.key and self.headers.get("authorization") != f"Bearer {self.server.key}":
            self._refuse(401, AuthenticationError("This is not the key that the mock was started with."))
        else:
            return True
        return False

    def _refuse(self, status: int, error: Exception) -> None:
        """Send an error without reading the request's body."""
        _, body = encode_error(error)
        self._send(status, body)
        # Closing with the body unread would reset the connection, and the client might miss the answer.
        self.connection.shutdown(socket.SHUT_WR)
        self.connection.settimeout(_LINGER_SECONDS)
        end = time.monotonic() + _LINGER_SECONDS
        while time.monotonic() < end and self.connection.recv(2**16):
            pass

    def _answer(self, data: bytes) -> None:
        """Send the model's reply, or its failure as a provider would report it."""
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
        """Run the model, and send its reply as a stream or whole."""
        encoder = ReplyEncoder(body.model)
        chunks = []
        with closing(self.server.model.generate(prepared(self.server.model, request))) as generated:
            for chunk in self._while_connected(generated):
                chunks.append(chunk)
                if body.stream and (event := encoder.event(chunk)):
                    self._send_event(json.dumps(event))
        reply = join_chunks(chunks)
        if not body.stream:
            self._send(200, encoder.whole(reply))
            return
        with_usage = bool((body.stream_options or {}).get("include_usage"))
        for event in encoder.last_events(reply, with_usage=with_usage):
            self._send_event(json.dumps(event))
        self._send_event("[DONE]")

    def _while_connected(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        """Yield the chunks until the client leaves or the server closes.

        The mock yields empty text during a delay, so this is checked then too.
        """
        with selectors.DefaultSelector() as selector:
            selector.register(self.connection, selectors.EVENT_READ)
            for chunk in chunks:
                has_client_left = selector.select(0) and not self.connection.recv(2**16)
                if self.server.is_closed or has_client_left:
                    raise ConnectionAbortedError("The reply was cancelled.")
                yield chunk

    def _start_stream(self) -> None:
        """Send a stream's headers, once. They wait for the first event, so an early error has its status."""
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
