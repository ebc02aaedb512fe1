"""Text and chat prompt templates, and prompt files."""

from ._chat import ChatPromptTemplate
from ._errors import MissingVariablesError, PromptError
from ._file import PromptFile, load_prompt
from ._messages import MessagesPlaceholder, MessageTemplate
from ._rendered import PromptMessage, RenderedChatPrompt, RenderedPrompt
from ._text import PromptTemplate

__all__ = [
    "ChatPromptTemplate",
    "MessageTemplate",
    "MessagesPlaceholder",
    "MissingVariablesError",
    "PromptError",
    "PromptFile",
    "PromptMessage",
    "PromptTemplate",
    "RenderedChatPrompt",
    "RenderedPrompt",
    "load_prompt",
]
