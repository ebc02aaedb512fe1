"""AG-UI 1.0, as `HttpAgent` of the package `@ag-ui/client` reads it."""

from __future__ import annotations

import uuid

from ..asks import Ask
from ..encoder import Encoder, Protocol
from .messages import show
from .requests import read_input
from .stream import AgUiEncoder


def _read(data: bytes) -> tuple[Ask, Encoder]:
    given = read_input(data)
    return given.ask(), AgUiEncoder(given.thread_id, given.run_id, given.messages)


PROTOCOL = Protocol(
    path="/ag-ui",
    headers={},
    read=_read,
    rejoin=lambda thread: AgUiEncoder(thread, str(uuid.uuid4()), ()),
    show=show,
)
