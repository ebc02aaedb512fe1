"""OpenAI's Chat Completions."""

from .api import routes

__all__ = ["routes"]
