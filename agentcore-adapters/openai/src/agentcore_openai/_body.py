"""Reads the bytes of a reply, and does no I/O.

The SDK's reader trusts the content type, fails on an empty keep-alive, and hides whether "[DONE]" came.
"""

from __future__ import annotations

import json
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ._failures import Failures

_FIELD = re.compile(rb"(data|event|id|retry)?:")
_LONGEST_FIELD = len("event:")


class BodyReader:
    """Splits a reply's bytes into server-sent events. A reply that is not streamed is one event.

    Call `feed` with each piece until `is_done`, or else call `finish` after the last.
    """

    def __init__(self, failures: Failures) -> None:
        self._failures = failures
        self._unread = bytearray()
        self._data: list[bytearray] = []
        self._is_stream: bool | None = None
        self.has_begun = False
        self.is_done = False

    def feed(self, piece: bytes) -> Iterator[Any]:
        """Yield the events that this piece completes."""
        self._unread += piece
        if self._is_stream is None:
            self._unread = self._unread.removeprefix(BOM_UTF8).lstrip()
            if len(self._unread) >= _LONGEST_FIELD:
                self._is_stream = bool(_FIELD.match(self._unread))
        if self._is_stream and (b"\n" in piece or b"\r" in piece):
            lines = self._unread.splitlines(keepends=True)
            self._unread = bytearray() if lines[-1].endswith(b"\n") else lines.pop()  # CR may await its LF.
            yield from self._read(lines)

    def finish(self) -> Iterator[Any]:
        """Yield what the end of the body completes: a last event, or a reply that was not streamed."""
        if self._is_stream or _FIELD.match(self._unread):
            with suppress(json.JSONDecodeError, UnicodeDecodeError):  # The decoder will miss the end mark.
                yield from self._read([*self._unread.splitlines(), bytearray()])
        elif self._unread:  # Some servers and proxies answer 200 with an error, or a web page.
            whole = self._parse(self._unread)
            if not isinstance(whole, dict) or whole.keys().isdisjoint(("choices", "output", "data")):
                raise self._failures.unreadable()
            yield whole

    def _read(self, lines: list[bytearray]) -> Iterator[Any]:
        for line in lines:
            if line.startswith(b"data:"):
                self._data.append(line.removeprefix(b"data:"))
            elif not line.strip() and not self.is_done:
                data = b"".join(self._data).strip()
                self._data = []
                if data:
                    self.has_begun = True
                    self.is_done = data.startswith(b"[DONE]")
                    yield "[DONE]" if self.is_done else self._parse(data)

    def _parse(self, data: bytes | bytearray) -> Any:
        event = json.loads(data.decode())
        if isinstance(event, dict) and event.get("error"):
            raise self._failures.reported(event["error"])
        return event
