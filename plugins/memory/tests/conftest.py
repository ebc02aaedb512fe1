import itertools

import pytest

from agentcore import ToolCall
from agentcore.testing import MockModel


class Caller(MockModel):
    """Makes the calls that a test queues, one in each reply, and then answers."""

    def __init__(self):
        super().__init__(lambda request: self._queue.pop(0) if self._queue else "OK")
        self._queue = []
        self._ids = itertools.count()

    def will_call(self, name, /, **args):
        self._queue.append(ToolCall(id=f"c{next(self._ids)}", name=name, args=args))
        return self

    def result_of(self, agent, name, args, **options):
        """The tool message for one call, in a turn of its own."""
        self.will_call(name, **args)
        return agent.chat(f"Call {next(self._ids)}", **options).messages[1]

    @property
    def prompt(self):
        return self.requests[-1].messages[0].text


@pytest.fixture
def model():
    return Caller()
