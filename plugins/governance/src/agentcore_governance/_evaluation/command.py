"""Starts the three processes, runs the checks against them, and writes the reports."""

from __future__ import annotations

import argparse
import json
import os
import re
import shlex
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from .._client import PLACE_VARIABLE, TENANT_VARIABLE, TOKEN_FILE_VARIABLE
from .._commands import FAILED, OK, stop_at_sigterm
from .._errors import GovernanceError
from .._files import new_private_file
from . import counter
from .checks import FRAMEWORK, ORDINARY, TENANT, Bench, prepare, run_checks, token_file

_EFFECTS = 4
"""How many calls must have reached the provider, once all of the checks have run."""
_READY = re.compile(r"Serving at (?P<url>\S+)\n|is ready")
_WALKTHROUGH = """\
The checks are in evaluation.json, and those of the workflow also in framework.json.

To look at the same records, in another terminal:

{exports}

    agentcore governance capabilities
    agentcore governance reviews
    agentcore governance pending
    agentcore governance workloads --status unknown
    agentcore governance audit
    agentcore governance verify-audit

Two workloads are unknown, because the counter hung up on them. Reconciling one repeats nothing:

    agentcore governance reconcile ID succeeded "The counter shows it."

With agentcore-console installed, this shows the workflows' threads and the governance pages:

    agentcore console --db {checkpoints}

The last check revoked the capability. Register and approve another to try new actions.
This folder holds tokens. Keep it private, and remove it when you are done.
"""


def run_evaluation(arguments: Sequence[str]) -> int:
    """Run `agentcore evaluate`, and return its exit status."""
    parser = argparse.ArgumentParser(
        prog="agentcore evaluate",
        description="Start a control plane, a worker and a counting service, and check each guard.",
    )
    parser.add_argument("--output", required=True, metavar="DIR", help="a new or empty directory")
    parser.add_argument("--serve", action="store_true", help="keep the processes running until Ctrl-C")
    parser.add_argument("--port", type=int, default=0, help="the control plane's (default: a free one)")
    flags = parser.parse_args(arguments)
    folder = _empty_private_folder(Path(flags.output).expanduser().absolute())
    database = prepare(folder)
    with ExitStack() as opened:
        stop_at_sigterm(opened)
        bench = _start(folder, database, flags.port, opened)
        has_passed = _evaluate(bench)
        _write(folder / "WALKTHROUGH.txt", _walkthrough(folder, bench.place if flags.serve else database))
        print(f"Next, read {folder / 'WALKTHROUGH.txt'}", flush=True)
        if flags.serve:
            with suppress(KeyboardInterrupt):
                print(f"Serving at {bench.place} until Ctrl-C.", flush=True)
                while True:
                    time.sleep(3600)
    return OK if has_passed else FAILED


def _empty_private_folder(folder: Path) -> Path:
    """Make the folder, or take it if it is empty, and close it to other users."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise GovernanceError(f"{folder} is not empty. Give each evaluation a new directory.")
        folder.chmod(0o700)
    except OSError as error:
        raise GovernanceError(f"Cannot use {folder}: {error.strerror}. Give a new directory.") from None
    return folder


def _start(folder: Path, database: str, port: int, opened: ExitStack) -> Bench:
    """Start the counter, the control plane and a worker. They are stopped when `opened` closes."""

    def start(name: str, *arguments: str, **variables: str) -> str:
        """Start a module as a process, and wait until it is ready. Return its address, if it has one."""
        log = folder / f"{name}.log"
        with new_private_file(log) as file:
            command = [sys.executable, "-m", *arguments]
            environment = {**os.environ, **variables}
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=file, env=environment)
        opened.callback(_stop, process)
        deadline = time.monotonic() + 120
        while not (ready := _READY.search(log.read_text(errors="replace"))):
            if process.poll() is not None or time.monotonic() > deadline:
                raise GovernanceError(f"The {name} did not start. The cause is in {log}.")
            time.sleep(0.02)
        return ready["url"]

    counter_url = start("counter", counter.__name__)
    url = start("control-plane", "agentcore_governance", "serve", "--at", database, f"--port={port}")
    variables = {**_access(folder, url, "worker"), counter.URL_VARIABLE: counter_url}
    start(
        "worker",
        "agentcore_governance",
        "worker",
        f"{counter.__name__}:count",
        "--concurrency=1",
        **variables,
    )
    return Bench(folder, url, counter_url, opened)


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(15)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def _evaluate(bench: Bench) -> bool:
    """Run the checks, print and write their results, and return whether all have passed."""
    ordinary = run_checks(bench, ORDINARY)
    framework = run_checks(bench, FRAMEWORK)
    for check in (*ordinary, *framework):
        verdict = "pass" if check["passed"] else "FAIL"
        print(f"{verdict}  {check['name']}: {check['problem'] or check['expected']}")
    whole = _report(ordinary + framework)
    effects = bench.effects()
    whole |= {
        "passed": whole["passed"] and effects == _EFFECTS,
        "effects": effects,
        "audit_head": bench.admin.verify_audit().digest,
        "median_request_ms": _median_request_ms(bench),
        "tokens": None,  # No model is called.
        "cost": None,
    }
    _write(bench.folder / "framework.json", json.dumps(_report(framework), indent=2))
    _write(bench.folder / "evaluation.json", json.dumps(whole, indent=2))
    print(f"The counter saw {effects} effects, and should see {_EFFECTS}.")
    return bool(whole["passed"])


def _report(checks: list[dict[str, Any]]) -> dict[str, Any]:
    has_passed = all(check["passed"] for check in checks)
    effects = sum(check["effects"] for check in checks)
    return {"version": 1, "passed": has_passed, "effects": effects, "checks": checks}


def _median_request_ms(bench: Bench) -> float:
    """Time an authenticated request to the control plane that changes nothing."""
    seconds = []
    for _ in range(21):
        started = time.perf_counter()
        bench.requester.whoami()
        seconds.append(time.perf_counter() - started)
    return round(statistics.median(seconds) * 1000, 2)


def _access(folder: Path, place: str, identity: str) -> dict[str, str]:
    """Return the environment variables with which a client acts as this identity."""
    return {PLACE_VARIABLE: place, TENANT_VARIABLE: TENANT, TOKEN_FILE_VARIABLE: token_file(folder, identity)}


def _walkthrough(folder: Path, place: str) -> str:
    access = _access(folder, place, "reviewer")
    exports = "\n".join(f"    export {name}={shlex.quote(value)}" for name, value in access.items())
    return _WALKTHROUGH.format(exports=exports, checkpoints=shlex.quote(str(folder / "checkpoints.db")))


def _write(path: Path, text: str) -> None:
    with new_private_file(path) as file:
        print(text.rstrip(), file=file)
