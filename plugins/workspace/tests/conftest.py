import itertools
import time

import pytest

from agentcore import ChatAgent, ToolCall
from agentcore.testing import MockModel
from agentcore_workspace import Workspace


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A small project in the home folder of a user who has a secret beside it."""
    home = tmp_path / "home"
    project = home / "project"
    (project / "src").mkdir(parents=True)
    (project / "src/app.py").write_text("one\ntwo\n")
    (home / "diary.txt").write_text("hunter2")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)
    monkeypatch.delenv("AGENTCORE_SHELL_READ_ONLY", raising=False)
    return project


@pytest.fixture
def workspace(project):
    return Workspace(project)


class Puppet:
    """An agent that makes the calls that a test gives it, in order, and answers with the last result."""

    _ids = itertools.count()

    def __init__(self, *tools, checkpointer="memory:", **options):
        self.calls = []
        self.agent = ChatAgent(MockModel(self._reply), tools=tools, checkpointer=checkpointer, **options)

    def _reply(self, request):
        if not self.calls:
            return [request.messages[-1].text]
        name, args = self.calls.pop(0)
        return ToolCall(id=f"call{next(self._ids)}", name=name, args=args)

    def turn(self, *calls, thread="t", **options):
        self.calls = list(calls)
        return self.agent.chat(f"Task {next(self._ids)}", thread=thread, **options)

    def __call__(self, name, **args):
        """The result of one call, in a turn of its own."""
        reply = self.turn((name, args))
        assert not reply.pending
        return reply.text

    def run(self, command):
        return self("run_command", command=command)


@pytest.fixture
def puppet():
    return Puppet


@pytest.fixture
def files(workspace):
    return Puppet(workspace.files(approve=False))


@pytest.fixture
def shell(workspace, bubblewrap_program):
    return Puppet(workspace.files(approve=False), workspace.shell())


@pytest.fixture
def until():
    def wait(condition):
        while not condition():
            time.sleep(0.005)

    return wait
