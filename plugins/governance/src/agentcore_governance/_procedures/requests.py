"""The procedures of a request's life: review, admission, execution, reconciling and expiry.

Only `claim` hands an action to a worker, and only from `queued`. Nothing leads back there from `running`.
"""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import Field

from .._errors import LATE_REPLAY, GovernanceError
from .._policies.verdicts import escalating, judge
from .._records import (
    PENDING,
    Action,
    Capability,
    Count,
    Identity,
    Json,
    Name,
    PageSize,
    Receipt,
    Retention,
    Review,
    ReviewStatus,
    Status,
    Text,
    Workload,
    digest_of,
)
from .._storage.store import SYSTEM, Store, not_found
from . import guards
from .procedure import STAFF, procedure

Key = Annotated[str, Field(min_length=1, max_length=256)]
Names = Annotated[list[Name], Field(min_length=1)]
Evidence = Annotated[str, Field(pattern=r"\S", max_length=2000)]


def move(store: Store, workload: Workload, *, actor: str | None = None, **changes: Any) -> Workload:
    """Save a workload in its new status, with an audit entry and the time at which `sweep` is due."""
    workload = workload.model_copy(update=changes)
    status = workload.status
    detail = " ".join(filter(None, (workload.target, workload.code, workload.reason)))
    entry = store.audit(f"workload.{status}", workload.id, detail, actor=actor)
    due = None
    if status == "running" and workload.operation:
        due = store.now + workload.operation.timeout
    elif status not in (*PENDING, "unknown", "expired"):
        retention = store.get(Retention, "retention") or Retention()
        due = store.now + retention.seconds
    if status not in PENDING:
        review = store.get(Review, workload.id)
        if review and review.status == "pending":
            store.put(review, status="withdrawn")
    return store.put(workload, label=workload.target, due=due, evidence=(*workload.evidence, entry))


def sweep(store: Store) -> bool:
    """Mark overdue running workloads unknown, and expire old finished ones. Return whether any expired.

    Every call starts with this, so no timer is needed.
    """
    overdue = store.overdue(Workload)
    for workload in overdue:
        if workload.status == "running":
            reason = "Its worker did not report in time."
            move(store, workload, actor=SYSTEM, status="unknown", code="WORKER_LOST", reason=reason)
            continue
        kept = set(Receipt.model_fields) - {"reason", "evidence"}
        tombstone = Workload(**workload.model_dump(include=kept))
        move(store, tombstone, actor=SYSTEM, status="expired", code=LATE_REPLAY)
        if review := store.get(Review, workload.id):
            store.put(review, action=None, reason="")
    return any(workload.status != "running" for workload in overdue)


def id_for(store: Store, key: str) -> str:
    """Return the id of the caller's request with this idempotency key."""
    return digest_of([store.tenant, store.actor, key])[:32]


def earlier_request(store: Store, action: Action, key: str) -> Workload | None:
    """Return the caller's request with this key, if any. Refuse if it expired, or was another action."""
    earlier = store.get(Workload, id_for(store, key))
    if earlier and earlier.status == "expired":
        raise GovernanceError(
            f"That key was used before, and its receipt has expired. Look for {earlier.id} in the audit log "
            "and at the provider, and don't retry under a new key.",
            LATE_REPLAY,
        )
    if earlier and earlier.action_digest != action.digest:
        raise GovernanceError(
            "That key was used for another action. Give each action its own.", "IDEMPOTENCY_CONFLICT"
        )
    return earlier


def _new_request(store: Store, action: Action, key: str) -> Workload:
    return Workload(
        id=id_for(store, key),
        identity=store.actor,
        target=action.target,
        action=action,
        action_digest=action.digest,
        status="waiting",
        code="REVIEW_PENDING",
    )


def _visible(store: Store, id: str, roles: tuple[str, ...] = STAFF) -> Workload:
    """Return a workload that the caller may see. Without one of these roles, that is only its own."""
    workload = store.require(Workload, id)
    if workload.identity != store.actor and set(roles).isdisjoint(store.require(Identity, store.actor).roles):
        raise not_found(Workload, id)
    return workload


@procedure("requester")
def submit(store: Store, action: Action, key: Key) -> Receipt:
    """Ask for an action, without waiting for it. The same identity and key get the original receipt.

    Args:
        action: What to do.
        key: The idempotency key, of up to 256 characters. Give each action its own.

    Raises:
        GovernanceError: The key was used for another action, or its receipt has expired.
    """
    earlier = earlier_request(store, action, key)
    if earlier and earlier.status != "waiting":
        store.audit("workload.replayed", earlier.id, earlier.status)
        return earlier.receipt()
    workload = guards.authorize(store, earlier or _new_request(store, action, key), action)
    if workload != earlier:
        workload = move(store, workload)
    return workload.receipt()


@procedure("requester")
def request_review(store: Store, action: Action, key: Key) -> Review:
    """Hold an action until another identity has approved exactly it, even if policy allows it."""
    if earlier := earlier_request(store, action, key):
        if review := store.get(Review, earlier.id):
            return review
        raise GovernanceError("That key was submitted without a review. Read its receipt.", "CONFLICT")
    guards.check_role(store.require(Identity, store.actor), action)
    operation = guards.find_operation(store, action)
    guards.check_input(operation, action)
    workload = move(store, _new_request(store, action, key))
    return guards.open_review(store, workload, escalating(judge(store, workload, action, operation)))


@procedure("requester")
def workload_id(store: Store, key: Key) -> str:
    """Return the id that the caller's request with this key has or will have. Its tool gets that id."""
    return id_for(store, key)


@procedure("requester")
def find_review(store: Store, key: Key) -> Review | None:
    """Return the review of the caller's request with this key, if it has one."""
    return store.get(Review, id_for(store, key))


@procedure(*STAFF, "requester")
def review(store: Store, id: Name) -> Review:
    """Return one review."""
    return store.require(Review, _visible(store, id).id)


@procedure(*STAFF)
def reviews(
    store: Store, status: ReviewStatus | None = None, limit: PageSize = 100, offset: Count = 0
) -> list[Review]:
    """List the reviews, newest first."""
    return store.newest(Review, [status] if status else [], limit, offset)


@procedure("reviewer")
def approve_review(store: Store, id: Name, action_digest: Name, reason: Text = "") -> Review:
    """Approve exactly the request that has this digest. It runs when its requester submits it."""
    return _decide(store, id, action_digest, "approved", reason)


@procedure("reviewer")
def reject_review(store: Store, id: Name, action_digest: Name, reason: Text = "") -> Review:
    """Reject a request for good."""
    review = _decide(store, id, action_digest, "rejected", reason)
    explanation = f"{store.actor} rejected it. {reason}".strip()
    move(store, store.require(Workload, id), status="denied", code="REVIEW_REJECTED", reason=explanation)
    return review


def _decide(store: Store, id: str, action_digest: str, status: ReviewStatus, reason: str) -> Review:
    """Record a reviewer's decision on a pending review."""
    review = store.require(Review, id)
    guards.check_reviewer(review, store.actor, action_digest)
    if review.status != "pending":
        raise GovernanceError(f"That review is {review.status} already.", "CONFLICT")
    store.audit(f"review.{status}", id, f"{action_digest} {reason}".strip())
    return store.put(review, status=status, reviewer=store.actor, reason=reason)


@procedure("requester", "admin")
def withdraw(store: Store, id: Name) -> Receipt:
    """Withdraw a request that has not started. One that has is left as it is."""
    workload = _visible(store, id, ("admin",))
    if workload.status in ("waiting", "queued"):
        workload = guards.release_budgets(store, workload)
        workload = move(store, workload, status="withdrawn", code="", reason="")
    return workload.receipt()


@procedure(*STAFF, "requester")
def receipt(store: Store, id: Name) -> Receipt:
    """Return a request's receipt as it now stands."""
    return _visible(store, id).receipt()


@procedure(*STAFF)
def workload(store: Store, id: Name) -> Workload:
    """Return one workload, with its action."""
    return store.require(Workload, id)


@procedure(*STAFF)
def workloads(
    store: Store, status: Status | None = None, limit: PageSize = 100, offset: Count = 0
) -> list[Workload]:
    """List the workloads, newest first."""
    return store.newest(Workload, [status] if status else [], limit, offset)


@procedure(*STAFF)
def pending(store: Store, limit: PageSize = 100, offset: Count = 0) -> list[Workload]:
    """List the executions that are waiting, queued or running, newest first."""
    return store.newest(Workload, PENDING, limit, offset)


@procedure("worker")
def claim(store: Store, tools: Names, capabilities: Names | None = None) -> Workload | None:
    """Take the oldest queued workload that is still authorized, for these tools and these capabilities."""
    contracts = [store.get(Capability, id) for id in capabilities] if capabilities else store.all(Capability)
    targets = [
        f"{contract.id}/{name}"
        for contract in filter(None, contracts)
        for name, operation in contract.operations.items()
        if operation.tool in tools
    ]
    while targets and (workload := store.oldest(Workload, "queued", targets)):
        assert workload.action  # Only a tombstone lacks it.
        workload = guards.authorize(store, workload, workload.action)
        if workload.status == "queued":
            return move(store, workload, status="running", worker=store.actor)
        move(store, workload)
    return None


@procedure("worker")
def confirm(store: Store, id: Name, arguments: Json) -> Receipt:
    """Judge what a tool has made of a claimed workload's input. It may start only if it is still running."""
    workload = store.require(Workload, id)
    if (workload.worker, workload.status) != (store.actor, "running"):
        raise GovernanceError(f"{id} is {workload.status}, and not this worker's to start.", "CONFLICT")
    try:
        guards.check_arguments(store, workload, arguments)
    except GovernanceError as refusal:
        if refusal.code != "POLICY_DENIED":
            raise
        reason = f"Its tool reads the input otherwise than it was judged. {refusal}"
        workload = guards.release_budgets(store, workload)
        workload = move(store, workload, status="denied", code=refusal.code, reason=reason)
    return workload.receipt()


@procedure("worker")
def finish(
    store: Store, id: Name, outcome: Literal["succeeded", "failed", "unknown"], evidence: Evidence
) -> Receipt:
    """Report the outcome of a claimed workload. A late report counts, unless it was reconciled meanwhile."""
    workload = store.require(Workload, id)
    if (workload.worker, workload.status) == (store.actor, outcome) and evidence in workload.evidence:
        return workload.receipt()  # The same report again, as its answer was lost.
    awaits_report = workload.status == "running" or workload.code == "WORKER_LOST"
    if workload.worker != store.actor or not awaits_report:
        raise GovernanceError(
            f"{id} is {workload.status}, and not this worker's to report: {outcome}.", "CONFLICT"
        )
    code = {"succeeded": "", "failed": "TOOL_FAILED", "unknown": "RESPONSE_LOST"}[outcome]
    all_evidence = (*workload.evidence, evidence)
    return move(store, workload, status=outcome, code=code, reason="", evidence=all_evidence).receipt()


@procedure("admin", "reviewer")
def reconcile(store: Store, id: Name, outcome: Literal["succeeded", "failed"], evidence: Evidence) -> Receipt:
    """Record what the provider's records say of an unknown workload. It never runs again.

    Args:
        id: The workload's id, which its tool had as the idempotency key.
        outcome: "succeeded", or "failed", which gives its cost back. Make sure that its worker has stopped.
        evidence: What shows that outcome. The audit log keeps it.

    Raises:
        GovernanceError: The workload is not unknown, or is the caller's own request.
    """
    workload = store.require(Workload, id)
    if workload.identity == store.actor:
        raise GovernanceError("Nobody reconciles their own request. Ask another reviewer.", "FORBIDDEN")
    if workload.status != "unknown":
        raise GovernanceError(f"{id} is {workload.status}, so there is nothing to reconcile.", "CONFLICT")
    if outcome == "failed":
        workload = guards.release_budgets(store, workload)
    store.audit("workload.reconciled", id, evidence)
    all_evidence = (*workload.evidence, evidence)
    return move(
        store, workload, status=outcome, code="RECONCILED", reason="", evidence=all_evidence
    ).receipt()
