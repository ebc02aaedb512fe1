"""Which of a tool's exceptions become a reply to the model, and what that says."""

from __future__ import annotations

from collections.abc import Callable
from types import UnionType
from typing import Any, Union, get_args, get_origin

from agentcore._agent.conversation.tool_messages import error_message
from agentcore._agent.langchain.failures import ToolInvocationError
from agentcore._contract.errors import ToolError
from agentcore._contract.messages import Message, ToolCall
from agentcore._runtime.tasks.questions import is_bad_answer
from agentcore.errors import JournalError, OutcomeUnknownError, ResumeError
from agentcore.graph._calls import hints_of
from agentcore.network import hide_url_secrets

HandleToolErrors = bool | str | Callable[..., Any] | type[Exception] | tuple[type[Exception], ...]


class ErrorPolicy:
    """A node's `handle_tool_errors`: the exceptions that it handles, and the text for them."""

    def __init__(self, handling: HandleToolErrors) -> None:
        self._text: Callable[[Exception], Any] | None = None
        self._kinds: tuple[type, ...] = (Exception,) if handling else ()
        if isinstance(handling, (type, tuple, list)):
            self._kinds = (handling,) if isinstance(handling, type) else tuple(handling)
        elif isinstance(handling, str):
            self._text = lambda error: handling
        elif callable(handling):
            hint = hints_of(handling)[0] or Exception
            is_union = get_origin(hint) in (Union, UnionType)
            self._text = handling
            self._kinds = get_args(hint) if is_union else (hint,)
        for kind in self._kinds:
            if not (isinstance(kind, type) and issubclass(kind, BaseException)):
                raise ValueError(
                    f"handle_tool_errors names {kind!r}, which is no exception. Give exception types, or "
                    "annotate the handler's parameter with one or a union of them."
                )

    def reply(self, call: ToolCall, error: Exception) -> Message:
        """The error reply. An error that is not handled is raised again."""
        # An unknown outcome reported as a failure would invite the model to try again.
        if isinstance(error, (OutcomeUnknownError, ResumeError, JournalError)) or is_bad_answer(error):
            raise error
        if not isinstance(error, self._kinds):
            if isinstance(error, ToolError) and not isinstance(error, ToolInvocationError):
                return error_message(call, error)
            raise error
        if self._text is None:
            problem = error if isinstance(error, ToolError) else hide_url_secrets(repr(error))
            return error_message(call, problem)
        text = self._text(error)
        content = text if isinstance(text, (str, list)) else str(text)
        return Message("tool", content, name=call.name, tool_call_id=call.id, status="error")
