"""Whether an action may run now. This is asked when it is admitted, and again when a worker takes it."""

from __future__ import annotations

from fnmatch import fnmatchcase

from .._errors import GovernanceError
from .._policies.fields import changed_default, name_of, with_defaults
from .._policies.schemas import Schema, misfit, usable_schemas
from .._policies.verdicts import Verdicts, check_permitted, escalating, judge
from .._records import Action, Budget, Capability, Identity, Json, Operation, Review, Workload
from .._storage.store import Store


def authorize(store: Store, workload: Workload, action: Action) -> Workload:
    """Put a workload through each guard, and return it as it should be saved.

    It comes back queued with its cost reserved, waiting for its review, denied or rejected.
    """
    workload = release_budgets(store, workload)
    try:
        check_role(store.require(Identity, workload.identity), action)
        operation = find_operation(store, action)
        check_input(operation, action)
        escalated_by = check_policies(judge(store, workload, action, operation), action)
        if awaits_review(store, workload, escalated_by):
            reason = f"Another identity must approve the review {workload.id}."
            verdict = {"status": "waiting", "code": "REVIEW_PENDING", "reason": reason}
            return workload.model_copy(update=verdict)
        reserved = reserve_budgets(store, workload, operation.cost)
    except GovernanceError as refusal:
        if refusal.code == "DATABASE":
            raise
        status = "denied" if refusal.code == "POLICY_DENIED" else "rejected"
        return workload.model_copy(update={"status": status, "code": refusal.code, "reason": str(refusal)})
    admitted = {"status": "queued", "code": "", "reason": "", "operation": operation, "reserved": reserved}
    return workload.model_copy(update=admitted)


def check_role(identity: Identity, action: Action) -> None:
    """Refuse an identity that is no requester, or whose targets do not cover the action."""
    is_in_scope = any(fnmatchcase(action.target, pattern) for pattern in identity.targets)
    if "requester" not in identity.roles or not is_in_scope:
        raise GovernanceError(f"{identity.id} may not request {action.target}.", "FORBIDDEN")


def check_approved(capability: Capability) -> None:
    if capability.status != "approved":
        code = "CAPABILITY_REVOKED" if capability.status == "revoked" else "CAPABILITY_NOT_APPROVED"
        raise GovernanceError(f"The capability {capability.id} is {capability.status}, not approved.", code)


def find_operation(store: Store, action: Action) -> Operation:
    """Return the operation that an action names, if its capability is approved."""
    capability = store.require(Capability, action.capability_id)
    check_approved(capability)
    if action.operation not in capability.operations:
        offered = ", ".join(capability.operations)
        raise GovernanceError(f"There is no operation {action.target}. There are: {offered}.", "NOT_FOUND")
    return capability.operations[action.operation]


def check_input(operation: Operation, action: Action) -> None:
    if problem := misfit(action.input, operation.input_schema):
        raise GovernanceError(f"The input does not fit the schema, where {problem}.", "INVALID_INPUT")


def check_policies(verdicts: Verdicts, action: Action) -> tuple[str, ...]:
    """Refuse an action that the policies do not permit. Return the ids of those that escalate it."""
    check_permitted(verdicts, action.target)
    return escalating(verdicts)


def check_arguments(store: Store, workload: Workload, arguments: Json) -> None:
    """Refuse a claimed workload if what its tool has made of the input was not allowed or reviewed."""
    action = workload.action
    operation = workload.operation
    assert action and operation
    review = store.get(Review, workload.id)
    for policy in check_policies(judge(store, workload, action, operation, arguments), action):
        if review is None or policy not in review.escalated_by:
            raise GovernanceError(f"The policy {policy} asks for a review of that.", "POLICY_DENIED")
    if review:
        with usable_schemas():
            reviewed = with_defaults(action.input, Schema.of(operation.input_schema))
        if path := changed_default(action.input, reviewed, arguments):
            raise GovernanceError(
                f"Its default for {name_of(path)} is not the contract's, which was reviewed. "
                "Give that field, or register a capability for the tool as it is now.",
                "POLICY_DENIED",
            )


def awaits_review(store: Store, workload: Workload, escalated_by: tuple[str, ...]) -> bool:
    """Return whether the workload must wait for a review, and open one if need be.

    An approval lapses if its reviewer has lost the role, or never saw an escalation that now applies.
    """
    review = store.get(Review, workload.id)
    reviewer = review.reviewer if review else None
    has_lost_role = reviewer and "reviewer" not in store.require(Identity, reviewer).roles
    seen = review.escalated_by if review else ()
    if has_lost_role or not set(escalated_by).issubset(seen):
        review = open_review(store, workload, escalated_by)
    return review is not None and review.status != "approved"


def open_review(store: Store, workload: Workload, escalated_by: tuple[str, ...]) -> Review:
    """Save a pending review of the workload, in place of any earlier one."""
    store.audit("review.opened", workload.id, " ".join([workload.action_digest, *escalated_by]))
    return store.put(
        Review(
            opened_at=store.now,
            id=workload.id,
            requester=workload.identity,
            action=workload.action,
            action_digest=workload.action_digest,
            escalated_by=escalated_by,
        )
    )


def check_reviewer(review: Review, reviewer: str, action_digest: str) -> None:
    """Refuse a decision on one's own request, or on another action than the review's."""
    if reviewer == review.requester:
        raise GovernanceError("Nobody reviews their own request. Ask another reviewer.", "FORBIDDEN")
    if action_digest != review.action_digest:
        raise GovernanceError("That digest is of another request. Read the review again.", "CONFLICT")


def reserve_budgets(store: Store, workload: Workload, cost: int) -> tuple[str, ...]:
    """Take the cost from every budget that covers the workload, or from none. Return their ids."""
    budgets = [budget for budget in store.all(Budget) if budget.covers(workload)]
    for budget in budgets:
        if budget.used + cost > budget.limit:
            raise GovernanceError(
                f"The budget {budget.id} has used {budget.used} of {budget.limit}, and this costs {cost}.",
                "BUDGET_EXHAUSTED",
            )
    for budget in budgets:
        store.put(budget, used=budget.used + cost)
    return tuple(budget.id for budget in budgets)


def release_budgets(store: Store, workload: Workload) -> Workload:
    """Give back what a workload has reserved, and return it without its reservations."""
    if workload.operation:
        for id in workload.reserved:
            budget = store.require(Budget, id)
            store.put(budget, used=budget.used - workload.operation.cost)
    return workload.model_copy(update={"reserved": ()})
