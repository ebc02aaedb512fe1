"""A process that is killed in mid-call, and another that finishes its turn."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from agentcore import ChatAgent, ToolCall
from agentcore.testing import MockModel
from agentcore_workspace import Workspace

pytestmark = pytest.mark.processes


def agent_in(project, command=None):
    """An agent that runs the command, or else makes an edit that would show if it were made twice."""
    edit = {"path": "src/app.py", "old_text": "two", "new_text": "two two", "replace_all": True}
    calls = [("read_file", {"path": "src/app.py"}), ("edit_file", edit)]
    if command:
        calls = [("run_command", {"command": command})]

    def reply(request):
        done = sum(message.role == "tool" for message in request.messages)
        if done == len(calls):
            return request.messages[-1].text
        name, args = calls[done]
        return ToolCall(id=f"call{done}", name=name, args=args)

    workspace = Workspace(project)
    tools = [workspace.shell() if command else workspace.files()]
    return ChatAgent(MockModel(reply), tools=tools, checkpointer=f"sqlite:{project.parent}/chats.db")


def start(project, *arguments):
    return subprocess.Popen([sys.executable, __file__, project, *arguments])


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_write_that_was_cut_off_is_made_once_and_nobody_is_asked(project, moment):
    assert start(project, "edit", moment).wait() == -signal.SIGKILL
    assert (project / "src/app.py").read_text() == {"before": "one\ntwo\n", "after": "one\ntwo two\n"}[moment]

    reply = agent_in(project).chat("Go", thread="t")
    assert (reply.text, reply.pending, reply.unknown) == ("Edited src/app.py.", (), ())
    assert (project / "src/app.py").read_text() == "one\ntwo two\n"
    assert os.listdir(project / "src") == ["app.py"]
    assert Workspace(project).undo("t").restored == ("src/app.py",)


def test_a_write_that_was_cut_off_does_not_replace_what_came_after(project):
    start(project, "edit", "after").wait()
    (project / "src/app.py").write_text("my two\n")
    assert "has changed" in agent_in(project).chat("Go", thread="t").text
    assert (project / "src/app.py").read_text() == "my two\n"


def test_a_command_dies_with_the_agent_and_does_not_act_twice(project, bubblewrap_program, until):
    command = "setsid flock held sh -c 'echo once >> log; sleep 600' & sleep 600"
    with start(project, "run", command) as process:
        until(lambda: (project / "log").exists() and (project / "log").read_text())
        process.kill()
    subprocess.run(["flock", project / "held", "true"], check=True)  # It waits for the holder's end.

    reply = agent_in(project, command).chat("Go", thread="t")
    assert "was cut off, and the folder has changed" in reply.text
    assert (project / "log").read_text() == "once\n"
    assert Workspace(project).undo("t").has_cut_off_command


@pytest.mark.parametrize(
    ("work", "runs_again"),
    [
        ("cd src; python -m pytest -q test_app.py; python -m compileall -q test_app.py; cd ..", True),
        ("echo row >> ignored.db", False),
    ],
)
def test_a_command_that_was_cut_off_runs_again_if_it_has_changed_only_caches(
    project, bubblewrap_program, until, monkeypatch, work, runs_again
):
    monkeypatch.setenv("AGENTCORE_SHELL_READ_ONLY", sys.prefix)
    (project / ".gitignore").write_text("*.db\n")
    (project / "src/test_app.py").write_text("def test_it(): pass\n")
    (project / ".mcp.json").touch()
    wait = "flock src/app.py sleep 600"
    command = f"export PYTEST_DISABLE_PLUGIN_AUTOLOAD=1; [ -s .mcp.json ] || {{ {work}; {wait}; }}; echo done"
    with start(project, "run", command) as process:
        until(lambda: subprocess.call(["flock", "-n", project / "src/app.py", "true"]))
        process.kill()
    assert (project / "src/.pytest_cache").exists() is runs_again
    (project / ".mcp.json").write_text("{}")  # It is protected, so this is no change of the command's.
    assert agent_in(project, command).chat("Go", thread="t").text.startswith("done") is runs_again


def test_a_repository_that_a_command_has_made_is_renamed_after_a_crash(project, bubblewrap_program, until):
    (project / ".vscode").mkdir()
    with start(project, "run", "mkdir src/.git; sleep 600") as process:
        until((project / "src/.git").exists)
        process.kill()
    Workspace(project).diff("t")  # It waits for the folder's lock.
    assert sorted(os.listdir(project / "src")) == [".git.blocked", "app.py"]
    assert (project / ".vscode").is_dir()


def be_killed_in_a_write(project, moment):
    replace = os.replace

    def replace_and_die(*names, **folders):
        if not folders:  # It is the record's.
            return replace(*names)
        if moment == "after":
            replace(*names, **folders)
        return os.kill(os.getpid(), signal.SIGKILL)

    agent = agent_in(project)
    [approval] = agent.chat("Go", thread="t").pending
    os.replace = replace_and_die
    agent.approve(approval)


if __name__ == "__main__":
    folder, action, detail = sys.argv[1:]
    if action == "edit":
        be_killed_in_a_write(Path(folder), detail)
    else:
        agent_in(Path(folder), detail).chat("Go", thread="t")
