"""A generator tool that fails partway. What it has yielded is done, and the model must not do it again."""

from __future__ import annotations

from dataclasses import replace

from agentcore._agent.conversation.tool_messages import result_message
from agentcore._contract.errors import ToolError
from agentcore._contract.lazy_results import yielded_before
from agentcore._contract.messages import Message, ToolCall
from agentcore._contract.tools import Tool
from agentcore.errors import JournalError, ResumeError

_STANDS = "Before it stopped, the tool had yielded this, which stands: "


def is_half_done(tool: Tool, error: Exception) -> bool:
    """Whether the tool has done a part of its `once_per` action, so that only a person may let it repeat."""
    if tool.once_per is None or tool.safe_to_repeat or isinstance(error, (JournalError, ResumeError)):
        return False
    return bool(yielded_before(error))


def with_yielded(call: ToolCall, reply: Message, error: BaseException) -> Message:
    """The reply to a failure, followed by what the tool had yielded, if anything."""
    items = yielded_before(error)
    if not items:
        return reply
    note = f"\n{_STANDS}"
    yielded = result_message(call, items)
    if isinstance(reply.content, str) and isinstance(yielded.content, str):
        return replace(reply, content=reply.content + note + yielded.content)
    return replace(reply, content=[*reply.parts, note, *yielded.parts])


def with_reason(reply: Message, error: BaseException) -> Message:
    """The reply to a call that is half done, with the reason if its tool gave one for the model."""
    if not isinstance(error.__cause__, ToolError):
        return reply
    return replace(reply, content=f"{reply.text}\nIt failed with: {error.__cause__}")
