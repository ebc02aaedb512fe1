import asyncio
import itertools

import pytest

from agentcore import Model, ToolCall, Usage, tool


class Scripted(Model):
    """Plays the replies that a test queues, and refuses a history that a provider would refuse."""

    max_retries = 0

    def __init__(self):
        self.requests, self.replies, self._ids = [], [], itertools.count(1)

    def says(self, *chunks):
        """An exception among the chunks is raised, and a function is called."""
        self.replies.append(chunks)
        return self

    def calls(self, *calls, text=""):
        """Each call is a tool's name and its arguments."""
        return self.says(text, *(ToolCall(id=f"c{next(self._ids)}", name=n, args=a) for n, a in calls))

    @property
    def heard(self):
        """The role and text of each message of the last request."""
        return [(message.role, message.text) for message in self.requests[-1].messages]

    def generate(self, request):
        open_calls = []
        for message in request.messages:
            if message.role == "tool":
                open_calls.remove(message.tool_call_id)
            else:
                assert not open_calls
                open_calls = [call.id for call in message.tool_calls]
        assert not open_calls
        assert request.messages[-1].role in ("user", "tool")
        self.requests.append(request)
        for chunk in self.replies.pop(0):
            if isinstance(chunk, BaseException):
                raise chunk
            yield chunk() if callable(chunk) else chunk
        yield Usage(10, 5)


@pytest.fixture
def model():
    return Scripted()


@pytest.fixture
def refund(paid):
    @tool(approve=True)
    def refund(order: int) -> str:
        """Pay an order back."""
        paid.append(order)
        return f"Refunded {order}."

    return refund


@pytest.fixture(params=["chat", "achat", "stream", "astream"])
def send(request):
    """Gets a Reply from an agent, in each of the four ways."""

    async def last(events):
        return [event async for event in events][-1]

    finish = {
        "chat": lambda reply: reply,
        "achat": asyncio.run,
        "stream": lambda events: list(events)[-1],
        "astream": lambda events: asyncio.run(last(events)),
    }[request.param]
    return lambda agent, message, **options: finish(getattr(agent, request.param)(message, **options))
