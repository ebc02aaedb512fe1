"""What a tenant's policies say of an action.

A policy that cannot read the input never allows it, and applies if it denies or escalates.
"""

from __future__ import annotations

from collections.abc import Sequence
from fnmatch import fnmatchcase

from .._errors import GovernanceError
from .._records import Action, Capability, Json, Operation, Policy, Workload
from .._storage.store import Store
from .conditions import Argument, Condition, Fit, Verdict, idle_keyword, named_fields
from .fields import may_have, name_of, with_defaults
from .schemas import Schema, check_schema, usable_schemas

Verdicts = list[tuple[Policy, Verdict]]


def check_policy(store: Store, policy: Policy) -> None:
    """Refuse a policy whose `when` could not mean what it seems to."""
    check_schema(policy.when, policy.id)
    with usable_schemas():
        if mistake := _mistake_in(store, policy):
            raise GovernanceError(f"The `when` of {policy.id} can't be used: {mistake}.")


def judge(
    store: Store, workload: Workload, action: Action, operation: Operation, arguments: Json | None = None
) -> Verdicts:
    """Return each policy that covers the workload, with its verdict on the input.

    Given the `arguments` that a tool has made of the input, it judges those instead.
    """

    def verdict_of(policy: Policy) -> Verdict:
        if not policy.when:
            return Verdict(Fit.YES)
        contract = Schema.of(operation.input_schema)
        # The policy may be older than these checks, or than the operations that it covers.
        if mistake := _mistake_in(store, policy, [contract]):
            return Verdict(Fit.UNREADABLE, f"an admin must replace its `when`, as {mistake}")
        value = with_defaults(action.input, contract) if arguments is None else arguments
        return Condition(Schema.of(policy.when), contract).judge(Argument(value, action.input))

    with usable_schemas():
        return [(policy, verdict_of(policy)) for policy in store.all(Policy) if policy.covers(workload)]


def check_permitted(verdicts: Verdicts, target: str) -> None:
    """Refuse an action that a policy denies, or that none allows."""
    if denying := _stopping(verdicts, "deny"):
        policy, verdict = denying[0]
        raise GovernanceError(
            f"The policy {policy.id} denies {target}.{_why_unreadable(policy, verdict)}", "POLICY_DENIED"
        )
    # A policy that escalates also allows, once a reviewer agrees.
    permitting = [(policy, verdict) for policy, verdict in verdicts if policy.effect != "deny"]
    if not any(verdict.fit is Fit.YES for _, verdict in permitting):
        problems = "".join(_why_unreadable(policy, verdict) for policy, verdict in permitting)
        raise GovernanceError(f"No policy allows {target}.{problems}", "POLICY_DENIED")


def escalating(verdicts: Verdicts) -> tuple[str, ...]:
    """Return the ids of the policies that ask for a review."""
    return tuple(policy.id for policy, _ in _stopping(verdicts, "escalate"))


def _stopping(verdicts: Verdicts, effect: str) -> Verdicts:
    """Return the policies with this effect that apply: those that fit the input, or cannot read it."""
    return [
        (policy, verdict)
        for policy, verdict in verdicts
        if policy.effect == effect and verdict.fit in (Fit.YES, Fit.UNREADABLE)
    ]


def _why_unreadable(policy: Policy, verdict: Verdict) -> str:
    return f" The policy {policy.id} cannot judge it: {verdict.problem}." if verdict.problem else ""


def _mistake_in(store: Store, policy: Policy, known: Sequence[Schema] = ()) -> str | None:
    """Describe a misspelt keyword or field in a policy's `when`, if it has one.

    The capabilities are read only for a field that none of the `known` contracts has.
    """
    when = Schema.of(policy.when)
    when.check_references()
    if mistake := idle_keyword(when):
        return mistake
    fields = [path for path in named_fields(when) if not any(may_have(each, path) for each in known)]
    contracts = _covered_contracts(store, policy) if fields else []
    for path in fields:
        if contracts and not any(may_have(each, path) for each in contracts):
            return (
                f"no operation of {policy.target} has the field {name_of(path)}. "
                "Correct the name, or first register the capability that declares it"
            )
    return None


def _covered_contracts(store: Store, policy: Policy) -> list[Schema]:
    """Return the input schema of each operation under the policy's target."""
    return [
        Schema.of(operation.input_schema)
        for capability in store.all(Capability)
        for name, operation in capability.operations.items()
        if fnmatchcase(f"{capability.id}/{name}", policy.target)
    ]
