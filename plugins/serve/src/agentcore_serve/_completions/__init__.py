"""OpenAI's Chat Completions, and the other routes under /v1."""

from .api import routes

__all__ = ["routes"]
