"""Text and chat prompt templates."""

from ._errors import MissingVariablesError
from ._rendered import PromptMessage, RenderedChatPrompt, RenderedPrompt
from ._templates import ChatPromptTemplate, MessageTemplate, PromptTemplate

__all__ = [
    "ChatPromptTemplate",
    "MessageTemplate",
    "MissingVariablesError",
    "PromptMessage",
    "PromptTemplate",
    "RenderedChatPrompt",
    "RenderedPrompt",
]
