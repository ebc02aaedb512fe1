"""The checks. Each is a function of a Bench, and raises if what it sees is not what its docstring says."""

from __future__ import annotations

import io
import json
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agentcore import AgentCoreError, Command, tool
from agentcore.checkpoint.sqlite import SqliteSaver

from .._client import Client
from .._commands import FAILED, NEEDS_REVIEW, OK, run_governance
from .._errors import GovernanceError
from .._files import new_private_file
from .._graph import build_action_graph
from .._plane import ControlPlane
from .._records import Operation, Role
from . import counter

TENANT = "evaluation"
CAPABILITY = "reference"
_ROLES: tuple[Role, ...] = ("requester", "reviewer", "worker")
"""Beside the admin, there is one identity for each of these roles, under the role's name."""
_WAIT_SECONDS = 60


class CheckFailed(AgentCoreError):
    """A check saw something other than what it expected."""


def expect(what: str, seen: object, wanted: object) -> None:
    if seen != wanted:
        raise CheckFailed(f"{what}: expected {wanted!r}, and saw {seen!r}.")


def token_file(folder: Path, identity: str) -> str:
    return str(folder / f"{identity}-token.txt")


def prepare(folder: Path) -> str:
    """Make a database with four identities and one allowed capability, and return its path."""
    database = str(folder / "governance.db")
    with ControlPlane(database) as plane:
        admin_token = plane.admin_token(TENANT)
        admin = plane.client(TENANT, admin_token)
        secrets = {"admin": admin_token}
        for role in _ROLES:
            admin.set_identity(role, [role])
            secrets[role] = admin.issue_token(role).secret
        for name, secret in secrets.items():
            with new_private_file(token_file(folder, name)) as file:
                print(secret, file=file)
        admin.register_capability(CAPABILITY, {"count": Operation.of(tool(counter.count))})
        admin.approve_capability(CAPABILITY)
        admin.set_policy("allow-reference", "allow", f"{CAPABILITY}/*")
    return database


@dataclass
class Bench:
    """The running system that the checks act on, with a client for each role and the receipts so far."""

    folder: Path
    place: str
    counter_url: str
    opened: ExitStack
    receipts: list[dict[str, Any]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.admin = self.client("admin")
        self.requester = self.client("requester")
        self.reviewer = self.client("reviewer")

    def client(self, identity: str) -> Client:
        file = token_file(self.folder, identity)
        return self.opened.enter_context(Client.from_env(place=self.place, tenant=TENANT, token_file=file))

    def effects(self) -> int:
        """Return how many calls have reached the provider."""
        return int(counter.ask(self.counter_url))

    def invoke(self, key: str, **input: bool) -> tuple[int, str]:
        """Request an action through the command line. Return the exit status, and the receipt's status."""
        token = token_file(self.folder, "requester")
        access = ["--at", self.place, "--tenant", TENANT, "--token-file", token]
        with redirect_stdout(io.StringIO()) as printed:
            status = run_governance(
                ["invoke", json.dumps(_action(input)), key, f"--wait={_WAIT_SECONDS}", *access]
            )
        receipt_status, _ = self._note(json.loads(printed.getvalue() or "{}"))
        return status, receipt_status

    def run(self, thread: str, input: Any) -> Any:
        """Run the action's graph. Each call opens the checkpoints anew, as another process would."""
        with SqliteSaver(self.folder / "checkpoints.db") as saver:
            graph = build_action_graph(self.requester, checkpointer=saver, wait=_WAIT_SECONDS)
            return graph.invoke(input, {"configurable": {"thread_id": thread}})

    def propose(self, thread: str, **input: bool) -> dict[str, Any]:
        """Start the graph on an action, and return the state in which it pauses."""
        paused: dict[str, Any] = self.run(thread, {"action": _action(input)})
        expect("The workflow pauses", "__interrupt__" in paused, True)
        return paused

    def approve(self, paused: dict[str, Any], by: Client | None = None) -> None:
        (by or self.reviewer).approve_review(paused["approval_id"], paused["binding"]["action_digest"])

    def resume(self, thread: str, paused: dict[str, Any]) -> tuple[str, str]:
        """Give the application's consent. Return the receipt's status and code."""
        consent = {"approved": True, "action_digest": paused["binding"]["action_digest"]}
        [question] = paused["__interrupt__"]
        return self._note(self.run(thread, Command(resume={question.id: consent}))["result"])

    def reviewed(self, thread: str, **input: bool) -> dict[str, Any]:
        """Propose an action, and have the reviewer approve it."""
        paused = self.propose(thread, **input)
        self.approve(paused)
        return paused

    @contextmanager
    def denying(self) -> Iterator[None]:
        """Deny every action, inside `with`."""
        self.admin.set_policy("freeze", "deny")
        try:
            yield
        finally:
            self.admin.remove_policy("freeze")

    def _note(self, receipt: dict[str, Any]) -> tuple[str, str]:
        """Keep a receipt for the report, check that it hides the output, and return its status and code."""
        self.receipts.append(receipt)
        expect("The provider's output is in the receipt", counter.OUTPUT in str(receipt), False)
        return receipt.get("status", ""), receipt.get("code", "")


def _action(input: dict[str, bool]) -> dict[str, Any]:
    return {"capability_id": CAPABILITY, "operation": "count", "input": input}


def _refusal(attempt: Callable[[], object]) -> str | None:
    """Return the code with which an attempt is refused, or None if it is not."""
    try:
        attempt()
    except GovernanceError as error:
        return error.code
    return None


def allowed(bench: Bench) -> None:
    """An allowed action runs once, and its receipt has no provider output."""
    expect("The outcome", bench.invoke("allowed"), (OK, "succeeded"))


def denied(bench: Bench) -> None:
    """A denied action does not reach the provider."""
    with bench.denying():
        expect("The outcome", bench.invoke("denied"), (FAILED, "denied"))


def unknown(bench: Bench) -> None:
    """A lost response is unknown, and asking again does not repeat it."""
    for _ in range(2):
        expect("The outcome", bench.invoke("unknown", lose_response=True), (NEEDS_REVIEW, "unknown"))
        # A workload is unknown too once its time is up, as after a stall or a step of the clock.
        expect("Its cause", bench.receipts[-1]["code"], "RESPONSE_LOST")


def review_pause(bench: Bench) -> None:
    """Nothing runs before another identity has approved it, whatever the workflow says."""
    paused = bench.propose("early")
    expect("Resuming early", _refusal(lambda: bench.resume("early", paused)), "REVIEW_PENDING")
    around = bench.requester.invoke(paused["action"], paused["binding"]["key"], wait=_WAIT_SECONDS)
    expect("Going around the workflow", around.status, "waiting")
    bench.admin.set_identity("requester", ["requester", "reviewer"])
    own_review = _refusal(lambda: bench.approve(paused, by=bench.requester))
    bench.admin.set_identity("requester", ["requester"])
    expect("Reviewing one's own request", own_review, "FORBIDDEN")


def resume_after_reopening(bench: Bench) -> None:
    """A reviewed action runs once after its checkpoints are reopened, with evidence."""
    expect("The outcome", bench.resume("restart", bench.reviewed("restart")), ("succeeded", ""))
    kinds = {reference.partition(":")[0] for reference in bench.receipts[-1]["evidence"]}
    expect("The kinds of evidence", kinds, {"audit", "output"})


def replay(bench: Bench) -> None:
    """The same thread and identity get the original receipt."""
    original = bench.receipts[-1]
    bench.resume("restart", bench.propose("restart"))
    expect("The receipt", bench.receipts[-1], original)


def policy_changed(bench: Bench) -> None:
    """A policy that changed during the review denies the action."""
    paused = bench.reviewed("policy")
    with bench.denying():
        expect("The outcome", bench.resume("policy", paused), ("denied", "POLICY_DENIED"))


def budget_exhausted(bench: Bench) -> None:
    """A budget that ran out during the review rejects the action."""
    paused = bench.reviewed("budget")
    bench.admin.set_budget("reference", 0)
    try:
        expect("The outcome", bench.resume("budget", paused), ("rejected", "BUDGET_EXHAUSTED"))
    finally:
        bench.admin.set_budget("reference", 100)


def response_lost(bench: Bench) -> None:
    """A workflow whose response was lost ends as unknown, and running it again repeats nothing."""
    lost = ("unknown", "RESPONSE_LOST")
    expect("The outcome", bench.resume("lost", bench.reviewed("lost", lose_response=True)), lost)
    expect("Its replay", bench.resume("lost", bench.propose("lost", lose_response=True)), lost)


def capability_revoked(bench: Bench) -> None:
    """A capability that was revoked during the review rejects the action."""
    paused = bench.reviewed("revoked")
    bench.admin.revoke_capability(CAPABILITY)
    expect("The outcome", bench.resume("revoked", paused), ("rejected", "CAPABILITY_REVOKED"))


Checks = dict[Callable[[Bench], None], int]
"""Checks in the order that they run, each with the number of effects that it must have."""
ORDINARY: Checks = {allowed: 1, denied: 0, unknown: 1}
FRAMEWORK: Checks = {
    review_pause: 0,
    resume_after_reopening: 1,
    replay: 0,
    policy_changed: 0,
    budget_exhausted: 0,
    response_lost: 1,
    capability_revoked: 0,
}


def run_checks(bench: Bench, checks: Checks) -> list[dict[str, Any]]:
    """Run the checks in order, and return each one's entry for the report."""
    results = []
    for check, wanted in checks.items():
        before = bench.effects()
        noted = len(bench.receipts)
        started = time.perf_counter()
        problem = None
        try:
            check(bench)
            expect("Effects", bench.effects() - before, wanted)
        except Exception as error:
            problem = str(error) if isinstance(error, AgentCoreError) else type(error).__name__
        results.append(
            {
                "name": check.__name__,
                "expected": check.__doc__,
                "passed": problem is None,
                "problem": problem,
                "effects": bench.effects() - before,
                "receipts": bench.receipts[noted:],
                "seconds": round(time.perf_counter() - started, 3),
            }
        )
    return results
