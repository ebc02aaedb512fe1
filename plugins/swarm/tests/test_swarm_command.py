"""`agentcore swarm`, and the example program."""

import json
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from agentcore_cli import main
from agentcore_swarm import Agent, Korch, RunStatus, Swarm

OBJECTIVE = "Summarize durable agent execution"

APP = """
import sys
from agentcore import ToolCall, tool
from agentcore.testing import MockModel
from agentcore_swarm import Agent, Swarm

@tool(approve=True)
def pay(amount: int) -> str:
    return f"Paid {amount}."

def clerk(request):
    last = request.messages[-1]
    return last.text if last.role == "tool" else ToolCall(id="1", name="pay", args={"amount": 5})

swarm = Swarm("Refund order 17", model_gateway=MockModel(clerk), connectors=[pay], repository="sqlite:app.db")
swarm.add(Agent("payer", role="payer", tools=("pay",)))
"""


@pytest.fixture
def swarm(capsys, tmp_path, monkeypatch):
    """Runs the command, and gives its exit status, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    return lambda *arguments: (main(["swarm", *arguments]), *capsys.readouterr())


def two_agents(repository):
    swarm = Swarm(OBJECTIVE, repository=repository).edges([("a", "b")])
    return swarm.add(Agent("a", role="reader")).add(Agent("b", role="lead"))


def test_it_shows_progress_and_prints_only_the_answer(swarm, tmp_path):
    status, out, errors = swarm(OBJECTIVE)
    assert (status, out) == (0, "This is a mock answer of the lead. Set KORCH_MODEL to use a real model.\n")
    for said in ("The team: analyst, lead.", "analyst is working.", "Superstep 1", "The mock model answered"):
        assert said in errors
    assert swarm("status", re.search(r"swarm-\w+", errors)[0])[:2] == (0, out)
    assert (tmp_path / "data/agentcore/chats.db").exists()


def test_a_models_text_cannot_steer_the_terminal(swarm, tmp_path):
    plan = {
        "specialists": [{"role": "\x1b[2Jx", "goal": "g", "stage": 1}],
        "lead": {"role": "l", "goal": "g"},
    }
    script = [
        json.dumps({"kind": "other", "difficulty": "simple"}),
        json.dumps(plan),
        *["\x1b]0;hi\x07\u202e"] * 2,
    ]
    (tmp_path / "replies.json").write_text(json.dumps({"script": script}))
    status, out, errors = swarm(OBJECTIVE, "-m", "mock:replies.json")
    assert (status, out) == (0, "\\x1b]0;hi\\x07\\u202e\n")
    assert "\x1b" not in errors and "\\x1b]0;hi" in errors


@pytest.mark.processes
@pytest.mark.parametrize(("action", "status"), [("pause", RunStatus.PAUSED), ("cancel", RunStatus.CANCELLED)])
def test_another_process_steers_a_running_swarm(swarm, action, status):
    def steer(event):
        command = [sys.executable, "-m", "agentcore_cli", "swarm", action, event.run_id, "--db", "r.db"]
        said.append(subprocess.run(command, capture_output=True, text=True).stderr)

    said = []
    with two_agents("sqlite:r.db") as running:
        assert running.on("superstep", steer).run(run_id="r").status is status
    assert said[0].startswith(f"Run r has been asked to {action} at its next barrier.\nRun r: running.")
    assert swarm("resume", "r", "--db", "r.db")[0] == (0 if action == "pause" else 1)


def test_an_edit_takes_json_or_text(swarm, monkeypatch):
    monkeypatch.setenv("KORCH_REPOSITORY", "sqlite:r.db")
    with two_agents(None) as paused:
        paused.on("superstep", lambda event: paused.pause("r")).run(run_id="r")
    status, _, errors = swarm("edit-resume", "r", "--set", "limit=5", "--set", "tone=dry", "--trust", "-0.25")
    assert status == 0 and errors.startswith("Run r has resumed, with 'limit' set, 'tone' set, trust -0.25.")
    with Korch() as korch:
        result = korch.result("r")
    assert (result.context, result.trust_score) == ({"limit": 5, "tone": "dry"}, 0.75)


@pytest.mark.parametrize(
    ("label", "said"),
    [
        ("To go on", "has resumed."),
        ("To edit and go on", "has resumed, with"),
        ("To end it", "has been cancelled."),
    ],
)
def test_a_paused_run_prints_commands_that_work_and_say_what_they_did(swarm, label, said):
    with two_agents("sqlite:my  runs.db") as paused:
        paused.on("superstep", lambda event: paused.pause("r")).run(run_id="r")
    errors = swarm("pause", "r", "--db", "my  runs.db")[2]
    assert errors.startswith("Run r was already paused.")
    command = re.search(f"{label}: agentcore swarm (.*)", errors)[1].replace("DELTA", "0")
    status, _, errors = swarm(*shlex.split(command))
    assert status == 0 and errors.startswith(f"Run r {said}")
    assert "nothing to cancel" in swarm("cancel", "r", "--db", "my  runs.db")[2]


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ("resum swarm-0123456789", "Did you mean resume?"),
        ("edit_resume", "Did you mean edit-resume?"),
        ("--db r.db cancellation", "Did you mean cancel?"),
        ("--db r.db edit-resume", "put the action first"),
    ],
)
def test_a_mistyped_action_starts_no_run(swarm, capsys, tmp_path, arguments, problem):
    with pytest.raises(SystemExit, match="2"):
        swarm(*arguments.split())
    assert problem in capsys.readouterr().err and not [*tmp_path.rglob("*.db")]


@pytest.mark.parametrize(("flag", "answer"), [("--approve", "Paid 5."), ("--reject", "was rejected")])
def test_an_apps_call_is_decided(swarm, tmp_path, flag, answer):
    (tmp_path / "swarm_app.py").write_text(APP)

    def with_app(*arguments):
        try:
            return swarm(*arguments, "--app", "swarm_app:swarm")
        finally:
            del sys.modules["swarm_app"]

    status, _, errors = with_app("--id", "r")
    assert status == 3 and 'pay({"amount": 5})' in errors
    assert "agentcore swarm resume r --app swarm_app:swarm --approve" in errors
    assert "Pass --approve or --reject" in with_app("resume", "r")[2]
    assert "No call waits" in with_app("resume", "r", flag, "other")[2]
    status, out, _ = with_app("resume", "r", flag, re.search(r"--approve (\w+)", errors)[1])
    assert status == 0 and answer in out


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["too short"], "at least 10 characters"),
        ([OBJECTIVE, "--max-supersteps", "0"], "1 to 100"),
        ([OBJECTIVE, "-m", "opnai:x"], "Did you mean 'openai'"),
        (["cancel", "r", "--db", "none.db"], "There are no threads at none.db"),
        (["cancel", "r", "--db", "host=db password=hunter2"], "postgres://USER"),
        (["--app", "json:dumps"], "Name a Korch or a Swarm"),
        (["--app", "app:swarm", "-m", "mock:"], "Leave out"),
    ],
)
def test_a_mistake_gets_one_line(swarm, tmp_path, arguments, problem):
    status, out, errors = swarm(*arguments)
    assert (status, out) == (1, "")
    assert problem in errors.splitlines()[-1] and "hunter2" not in errors
    assert not (tmp_path / "none.db").exists()


def test_the_example_refunds_once_however_often_it_is_started(provider, monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KORCH_MODEL", "openai:small")
    monkeypatch.setattr("builtins.input", lambda question: "y")
    provider.calls("look_up", {"order": 17}).says("It is 95.00.")
    provider.calls("refund", {"order": 17, "amount": 95}).says("Refunded.")
    for _ in range(2):
        runpy.run_path(str(Path(__file__).parents[3] / "examples/refund_swarm.py"), run_name="__main__")
        assert capsys.readouterr().out.endswith("completed: Refunded.\n")
    assert provider.requests[3]["messages"][-1]["content"] == "Refunded 95.00 for order 17."
