"""Vercel's UI message stream, as `useChat` of the package `ai` reads it."""

from ..encoder import Protocol
from .messages import show
from .requests import read_ask
from .stream import VercelEncoder

PROTOCOL = Protocol(
    path="/api/chat",
    headers={"x-vercel-ai-ui-message-stream": "v1"},
    read=lambda data: (read_ask(data), VercelEncoder()),
    rejoin=lambda thread: VercelEncoder(),
    show=show,
)
