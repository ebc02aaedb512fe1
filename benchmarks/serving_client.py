"""A lean client of the server's four protocols. The real ones would take more CPU than the server does."""

import asyncio
import json
import uuid
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle
from typing import Any, NamedTuple

from serving_load import ANSWER, Chat, question_of

TOKEN = "benchmark"
Json = dict[str, Any]


class Protocol(NamedTuple):
    """How to ask for a turn, and how to read its answer."""

    request: Callable[[Chat], tuple[str, Json]]
    """Gives the path and the body."""
    text: Callable[[Any], str]
    """Gives the piece of the answer in a frame's data."""


def _history(chat: Chat) -> Iterator[tuple[str, str, str]]:
    """The id, the role and the text of each message. Front ends send them all with each turn."""
    for turn in range(chat.turn):
        yield f"q{turn}", "user", question_of(turn)
        yield f"a{turn}", "assistant", ANSWER
    yield f"q{chat.turn}", "user", chat.question


def _completion(chat: Chat) -> tuple[str, Json]:
    messages = [{"role": role, "content": text} for _, role, text in _history(chat)]
    body = {"model": "agent", "thread": chat.thread, "messages": messages, "stream": True}
    return "/v1/chat/completions", body


def _ag_ui(chat: Chat) -> tuple[str, Json]:
    messages = [{"id": id, "role": role, "content": text} for id, role, text in _history(chat)]
    return "/ag-ui", {"threadId": chat.thread, "runId": str(uuid.uuid4()), "messages": messages}


def _vercel(chat: Chat) -> tuple[str, Json]:
    messages = [
        {"id": id, "role": role, "parts": [{"type": "text", "text": text}]}
        for id, role, text in _history(chat)
    ]
    return "/api/chat", {"id": chat.thread, "messages": messages, "trigger": "submit-message"}


def _agent_server(chat: Chat) -> tuple[str, Json]:
    return f"/threads/{chat.thread}/runs/stream", {
        "assistant_id": "agent",
        "input": {"messages": [{"type": "human", "content": chat.question}]},
        "stream_mode": ["messages-tuple", "values"],
        "if_not_exists": "create",
    }


PROTOCOLS = {
    "Chat Completions": Protocol(_completion, lambda data: data["choices"][0]["delta"].get("content") or ""),
    "AG-UI": Protocol(_ag_ui, lambda data: data.get("delta", "")),
    "Vercel": Protocol(_vercel, lambda data: data.get("delta", "")),
    "Agent Server": Protocol(_agent_server, lambda data: data[0]["content"] if type(data) is list else ""),
}


class Client:
    """Takes turns over HTTP. A user keeps their connection, unless several servers take requests in turn."""

    def __init__(self, ports: Sequence[int], protocol: Protocol) -> None:
        self.writes = 0
        """How many chunks the responses have had. A server may send several frames in one."""
        self.open_streams = 0
        self.most_open_streams = 0
        self._protocol = protocol
        self._ports = cycle(ports)
        self._changes_server = len(ports) > 1
        self._connections: dict[str, tuple[asyncio.StreamReader, asyncio.StreamWriter]] = {}

    async def take_turn(self, chat: Chat) -> str:
        lines = (await self.post(chat, *self._protocol.request(chat))).splitlines()
        frames = [line.removeprefix(b"data: ") for line in lines if line.startswith(b"data: ")]
        return "".join(self._protocol.text(json.loads(frame)) for frame in frames if frame != b"[DONE]")

    async def post(self, chat: Chat, path: str, body: Json) -> bytes:
        """Send a request, and return all of its streamed response."""
        kept = self._connections.pop(chat.user, None)
        reader, writer = kept or await asyncio.open_connection("127.0.0.1", next(self._ports))
        content = json.dumps(body)
        writer.write(
            f"POST {path} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {TOKEN}\r\n"
            f"x-user: {chat.user}\r\ncontent-type: application/json\r\n"
            f"content-length: {len(content)}\r\n\r\n{content}".encode()
        )
        head = await reader.readuntil(b"\r\n\r\n")
        if not head.startswith(b"HTTP/1.1 200"):
            raise AssertionError(f"The server has refused a turn: {head + await reader.read(1000)!r}")
        self.open_streams += 1
        self.most_open_streams = max(self.most_open_streams, self.open_streams)
        chunks = []
        while size := int(await reader.readline(), 16):
            chunks.append((await reader.readexactly(size + 2))[:-2])
        await reader.readline()
        self.open_streams -= 1
        self.writes += len(chunks)
        if self._changes_server:
            writer.close()
        else:
            self._connections[chat.user] = (reader, writer)
        return b"".join(chunks)

    def close(self) -> None:
        for _, writer in self._connections.values():
            writer.close()
