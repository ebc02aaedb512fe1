"""The coding agent in examples/. However it is killed, a new process brings it to the same end."""

import builtins
import gc
import os
import runpy
import signal
import subprocess
import sys
import traceback
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import pytest

from agentcore import ChatAgent, Tool
from agentcore.testing import MockModel
from agentcore_workspace import Workspace

EXAMPLE = Path(__file__).parent.parent / "examples/coding_agent"
FIXED = "The tests pass now.\n"

pytestmark = pytest.mark.usefixtures("bubblewrap_program")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def run(*arguments, answer):
        monkeypatch.setattr(sys, "argv", ["coder.py", *arguments])
        monkeypatch.setattr(sys, "stdin", StringIO(answer))
        runpy.run_path(str(EXAMPLE / "coder.py"), run_name="__main__")
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLE)
    return run


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {str(path.relative_to(folder)): path.read_text() for path in paths}


def test_an_edit_that_is_rejected_is_not_made(run, tmp_path):
    output = run(answer="n")
    assert "+    return sum(prices) * (100 - percent_off) // 100" in output
    assert output.endswith("The tests do not pass yet.\n")
    assert files_in(tmp_path / "coder-work/project") == files_in(EXAMPLE / "project")


def test_it_runs_with_a_models_spec(run, provider):
    provider.calls("run_command", {"command": "python -m unittest"}).says("One test fails.")
    assert run("openai:test", answer="") == "> run_command\nOne test fails.\n"
    assert "1990 != 1800" in provider.requests[-1]["messages"][-1]["content"]


@pytest.mark.processes
def test_killed_at_each_step_it_ends_with_the_same_files(tmp_path):
    subprocess.run([sys.executable, __file__], cwd=tmp_path, check=True)

    whole, *killed = sorted(tmp_path.iterdir(), key=lambda folder: int(folder.name))
    steps = (whole / "steps").read_text().splitlines()
    tools = ("load_skill", "update_plan", "investigator", "grep_files", "edit_file", "run_command")
    assert {f"after {name}" for name in (*tools, "the model", "the question", "the write")} <= set(steps)
    assert len(killed) == len(steps)
    files = files_in(whole / "coder-work/project")
    assert files["basket.py"].endswith("return sum(prices) * (100 - percent_off) // 100\n")
    ending = ending_in(whole)
    for folder, step in zip(killed, steps, strict=True):
        assert files_in(folder / "coder-work/project") == files, step
        assert (folder / "output").read_text().endswith(FIXED), step
        assert ending_in(folder) == ending, step
        # The person is asked again only if the kill has lost their answer.
        questions = (folder / "steps").read_text().count("after the question")
        assert questions == (2 if step == "after the question" else 1), step


def ending_in(folder):
    """The calls that the thread has, which of them failed, and what an undo would take back."""
    work = folder / "coder-work"
    with ChatAgent(MockModel(), name="coder", checkpointer=f"sqlite:{work}/chats.db") as coder:
        assert not coder.unknown("work")
        messages = [(each.role, each.name, each.status) for each in coder.history("work")]
    return messages, Workspace(work / "project", records=work / "records").diff("work")


# The rest runs as a program. It forks each process from one that has imported everything, which is cheap.


def kill_at_each_step():
    sys.path.insert(0, str(EXAMPLE))
    main = runpy.run_path(str(EXAMPLE / "coder.py"))["main"]
    top = Path.cwd()
    watch = StepWatch(sys.modules["scripted_coder"])
    run_in(top / "0", main)
    gc.freeze()  # Or each child would copy all of the memory that its collector looks at.
    for number in range(1, watch.count + 1):
        assert in_child(top / str(number), main, watch, fatal_step=number) == -signal.SIGKILL
        assert in_child(top / str(number), main, watch, fatal_step=None) == 0


def run_in(folder, main):
    folder.mkdir(exist_ok=True)
    os.chdir(folder)
    with open("output", "w") as output, redirect_stdout(output):
        main()


def in_child(folder, main, watch, fatal_step):
    """Run the example in a new process, and return its exit status."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    watch.count = 0
    watch.fatal_step = fatal_step
    try:
        run_in(folder, main)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


class StepWatch:
    """Lists this process's steps in the file "steps", and kills it at one of them."""

    def __init__(self, script):
        self.count = 0
        self.fatal_step = None
        reply_to = script.reply_to
        run_tool = Tool.run
        arun_tool = Tool.arun
        replace = os.replace

        def watched_reply(request):
            reply = reply_to(request)
            self.reach("after the model")
            return reply

        async def watched_arun(tool, *arguments):
            self.reach(f"before {tool.name}")
            result = await arun_tool(tool, *arguments)
            self.reach(f"after {tool.name}")
            return result

        def watched_replace(*names, **folders):
            if not folders:  # It is the record's, and not a file of the project.
                return replace(*names)
            return self.around("the write", replace, *names, **folders)

        script.reply_to = watched_reply
        Tool.run = lambda tool, *arguments: self.around(tool.name, run_tool, tool, *arguments)
        Tool.arun = watched_arun
        builtins.input = lambda question: self.around("the question", lambda: "y")
        os.replace = watched_replace

    def around(self, name, function, *arguments, **keywords):
        self.reach(f"before {name}")
        result = function(*arguments, **keywords)
        self.reach(f"after {name}")
        return result

    def reach(self, step):
        with open("steps", "a") as steps:
            print(step, file=steps)
        self.count += 1
        if self.count == self.fatal_step:
            os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    kill_at_each_step()
