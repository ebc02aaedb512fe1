"""The evaluation passes, and each of its checks fails once its guard is gone."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
from contextlib import nullcontext

import pytest

import agentcore
from agentcore.checkpoint.memory import InMemorySaver
from agentcore_governance import Client, GovernanceError, Worker, _graph, _worker
from agentcore_governance._evaluation import checks, command, counter
from agentcore_governance._procedures import guards, requests


def evaluate(folder):
    return agentcore.default_registry.commands.require("evaluate")(["--output", str(folder)])


@pytest.mark.processes
def test_the_evaluation_passes_on_real_processes_and_serves_until_stopped(tmp_path, refused):
    folder = tmp_path / "a run"
    arguments = [sys.executable, "-m", "agentcore_cli", "evaluate", "--output", folder, "--serve"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = next(line for line in process.stdout if line.startswith("Serving at")).split()[2]
            client = Client.from_env(
                place=url, tenant="evaluation", token_file=str(folder / "reviewer-token.txt")
            )
            assert len(client.workloads("unknown")) == 2
        finally:
            process.terminate()
    with client:
        assert process.returncode == 128 + signal.SIGTERM and refused(client.whoami) == "UNAVAILABLE"

    whole, framework = (
        json.loads((folder / f"{name}.json").read_text()) for name in ("evaluation", "framework")
    )
    assert (whole["passed"], whole["effects"], len(whole["checks"])) == (True, 4, 10)
    assert (framework["passed"], framework["effects"], len(framework["checks"])) == (True, 2, 7)
    assert f"export AGENTCORE_GOVERNANCE={url}" in (folder / "WALKTHROUGH.txt").read_text()
    assert folder.stat().st_mode & 0o777 == 0o700
    holders = {file.name for file in folder.iterdir() if re.search(rb"acg_[\w-]{43}", file.read_bytes())}
    assert holders == {f"{name}-token.txt" for name in ("admin", "requester", "reviewer", "worker")}


def test_a_used_directory_is_refused_untouched(tmp_path):
    (tmp_path / "mine").touch()
    with pytest.raises(GovernanceError, match="not empty"):
        evaluate(tmp_path)
    assert os.listdir(tmp_path) == ["mine"]


@pytest.fixture
def failing_checks(tmp_path, monkeypatch):
    """Evaluates with the three parts on threads of this process, where a test can take a guard out."""

    def start(folder, database, port, opened):
        provider = opened.enter_context(counter.Counter())
        threading.Thread(target=provider.serve_forever, args=(0.02,)).start()
        opened.callback(provider.shutdown)
        monkeypatch.setenv(counter.URL_VARIABLE, provider.url)
        bench = checks.Bench(folder, database, provider.url, opened)
        opened.enter_context(Worker(bench.client("worker"), counter.count))
        return bench

    def run():
        status = evaluate(tmp_path)
        report = json.loads((tmp_path / "evaluation.json").read_text())
        failed = {check["name"] for check in report["checks"] if not check["passed"]}
        assert status == bool(failed)
        return failed

    monkeypatch.setattr(command, "_start", start)
    return run


def test_with_every_guard_no_check_fails(failing_checks):
    assert failing_checks() == set()


def retrying(worker, workload, run=Worker._run):
    receipt = run(worker, workload)
    return run(worker, workload) if receipt.status == "unknown" else receipt


REMOVALS = {
    "consent": (_graph, "ask_consent", lambda state: True, {"review_pause"}),
    "review": (guards, "awaits_review", lambda *_: False, {"review_pause"}),
    "second person": (guards, "check_reviewer", lambda *_: None, {"review_pause"}),
    "checkpoints": (
        checks,
        "SqliteSaver",
        lambda path: nullcontext(InMemorySaver()),
        {"resume_after_reopening"},
    ),
    "idempotency": (requests, "earlier_request", lambda *_: None, {"replay", "unknown"}),
    "policy": (guards, "check_policies", lambda *_: (), {"policy_changed", "denied"}),
    "budget": (guards, "reserve_budgets", lambda *_: (), {"budget_exhausted"}),
    "unknown outcome": (_worker, "outcome_of", lambda error: "failed", {"response_lost", "unknown"}),
    "one attempt": (Worker, "_run", retrying, {"response_lost", "unknown"}),
    "revocation": (guards, "check_approved", lambda capability: None, {"capability_revoked"}),
    "hidden output": (_worker, "reference_to", str, {"allowed"}),
}


@pytest.mark.parametrize("guard", REMOVALS)
def test_without_a_guard_its_check_fails(failing_checks, monkeypatch, guard):
    *removal, its_checks = REMOVALS[guard]
    monkeypatch.setattr(*removal)

    assert its_checks <= failing_checks()


def test_a_workload_whose_time_is_up_does_not_pass_for_a_lost_response(failing_checks, monkeypatch, later):
    def stall(worker, id, outcome, evidence, report=Worker._report):
        return later(3600) if outcome == "unknown" else report(worker, id, outcome, evidence)

    monkeypatch.setattr(Worker, "_report", stall)

    assert {"unknown", "response_lost"} <= failing_checks()
