"""The procedures for identities, tokens, capabilities, policies, budgets and the audit log."""

from __future__ import annotations

import re
import secrets
from typing import Annotated, Literal

from pydantic import Field

from .._credentials import TOKEN_PREFIX, token_id
from .._errors import GovernanceError
from .._policies.schemas import check_schema
from .._policies.targets import check_target
from .._policies.verdicts import check_policy
from .._records import (
    AuditEntry,
    AuditHead,
    Budget,
    Capability,
    Count,
    Identity,
    IssuedToken,
    Json,
    Name,
    Operation,
    PageSize,
    Pattern,
    Policy,
    Retention,
    Role,
    Token,
    digest_of,
    entry_digest,
)
from .._storage.store import Store
from .procedure import STAFF, procedure


@procedure()
def whoami(store: Store) -> Identity:
    """Return the caller's identity."""
    return store.require(Identity, store.actor)


@procedure("admin")
def set_identity(store: Store, id: Name, roles: list[Role], targets: list[Pattern] | None = None) -> Identity:
    """Add or replace an identity. One without roles can do nothing.

    Args:
        id: The identity's name.
        roles: Any of "admin", "requester", "reviewer", "worker" and "auditor".
        targets: Shell patterns for the CAPABILITY/OPERATION that it may request. By default, all.
    """
    identity = Identity(id=id, roles=tuple(roles), targets=("*",) if targets is None else tuple(targets))
    for target in identity.targets:
        check_target(target)
    store.audit("identity.set", id, identity.model_dump_json())
    return store.put(identity)


@procedure(*STAFF)
def identities(store: Store) -> list[Identity]:
    """List the identities."""
    return list(store.all(Identity))


@procedure("admin")
def issue_token(
    store: Store, identity: Name, ttl: Annotated[float, Field(gt=0)] | None = None
) -> IssuedToken:
    """Make a token that lasts `ttl` seconds, or until it is revoked. Its secret is given only now."""
    store.require(Identity, identity)
    secret = TOKEN_PREFIX + secrets.token_urlsafe(32)
    expires_at = None if ttl is None else store.now + ttl
    token = store.put(Token(id=token_id(secret), identity=identity, expires_at=expires_at))
    store.audit("token.issued", identity, token.id[:12])
    return IssuedToken(**dict(token), secret=secret)


@procedure("admin")
def revoke_token(store: Store, id: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]) -> Token:
    """Revoke a token, by its id."""
    token = store.put(store.require(Token, id), is_revoked=True)
    store.audit("token.revoked", token.identity, id[:12])
    return token


@procedure("admin")
def tokens(store: Store) -> list[Token]:
    """List the tokens, without their secrets."""
    return list(store.all(Token))


@procedure("admin")
def register_capability(store: Store, id: Name, operations: dict[Name, Operation]) -> Capability:
    """Register a contract of operations. It can't be used until it is approved, and never changes.

    Args:
        id: A name that no capability of the tenant has had.
        operations: Each operation by its name. `Operation.of` makes one from a tool.
    """
    if store.get(Capability, id):
        raise GovernanceError(
            f"The capability {id} exists, and can't change. Register another id.", "CONFLICT"
        )
    for name, operation in operations.items():
        check_schema(operation.input_schema, name)
    capability = Capability(id=id, operations=operations)
    contract = digest_of(capability.model_dump()["operations"])
    store.audit("capability.registered", id, f"{contract} {', '.join(operations)}")
    return store.put(capability)


@procedure("admin", "reviewer")
def approve_capability(store: Store, id: Name) -> Capability:
    """Approve a registered capability."""
    capability = store.require(Capability, id)
    if capability.status == "revoked":
        raise GovernanceError(f"The capability {id} is revoked for good. Register another id.", "CONFLICT")
    store.audit("capability.approved", id)
    return store.put(capability, status="approved")


@procedure("admin", "reviewer")
def revoke_capability(store: Store, id: Name) -> Capability:
    """Revoke a capability for good. That stops every request which has not started."""
    store.audit("capability.revoked", id)
    return store.put(store.require(Capability, id), status="revoked")


@procedure(*STAFF, "requester")
def capabilities(store: Store) -> list[Capability]:
    """List the capabilities with their contracts."""
    return list(store.all(Capability))


@procedure("admin")
def set_policy(
    store: Store,
    id: Name,
    effect: Literal["allow", "deny", "escalate"],
    target: Pattern = "*",
    identity: Pattern = "*",
    when: Json | None = None,
) -> Policy:
    """Add or replace a policy. Deny beats escalate, which beats allow. With none, an action is denied.

    Args:
        id: The policy's name.
        effect: What it does to the requests that it covers. To escalate is to ask for a review.
        target: A shell pattern for the CAPABILITY/OPERATION that it covers.
        identity: A shell pattern for the requesters that it covers.
        when: A JSON Schema that the input must fit for the policy to apply. It fails closed.
    """
    check_target(target)
    policy = Policy(id=id, effect=effect, target=target, identity=identity, when=when or {})
    check_policy(store, policy)
    store.audit("policy.set", id, policy.model_dump_json())
    return store.put(policy)


@procedure("admin")
def remove_policy(store: Store, id: Name) -> None:
    """Remove a policy."""
    store.delete(Policy, id)
    store.audit("policy.removed", id)


@procedure(*STAFF)
def policies(store: Store) -> list[Policy]:
    """List the policies."""
    return list(store.all(Policy))


@procedure("admin")
def set_budget(
    store: Store, id: Name, limit: Count, target: Pattern = "*", identity: Pattern = "*"
) -> Budget:
    """Add or replace a budget. What it has used stays.

    Args:
        id: The budget's name.
        limit: The most that the requests which it covers may cost in all. It never refills.
        target: A shell pattern for the CAPABILITY/OPERATION that it covers.
        identity: A shell pattern for the requesters that it covers.
    """
    check_target(target)
    earlier = store.get(Budget, id)
    used = earlier.used if earlier else 0
    budget = Budget(id=id, limit=limit, target=target, identity=identity, used=used)
    store.audit("budget.set", id, budget.model_dump_json())
    return store.put(budget)


@procedure(*STAFF)
def budgets(store: Store) -> list[Budget]:
    """List the budgets with what they have used."""
    return list(store.all(Budget))


@procedure("admin")
def set_retention(store: Store, seconds: Annotated[float, Field(gt=0)]) -> None:
    """Set how long requests that finish from now on keep their bodies."""
    store.put(Retention(seconds=seconds))
    store.audit("retention.set", store.tenant, f"{seconds:g} s")


@procedure(*STAFF)
def audit(store: Store, limit: PageSize = 100, offset: Count = 0) -> list[AuditEntry]:
    """List the audit log, newest first."""
    return store.newest(AuditEntry, (), limit, offset)


@procedure(*STAFF)
def verify_audit(store: Store, head: Name | None = None) -> AuditHead:
    """Check the audit log's chain, and that it still has a `head` digest that was kept elsewhere."""
    if head is not None:
        head = head.lower()
        if not re.fullmatch("[0-9a-f]{64}", head):
            raise GovernanceError("That is not a whole digest. A head has 64 hexadecimal digits.")
    reached = AuditHead()
    has_head = head is None
    for entry in store.all(AuditEntry):
        expected = (reached.entries + 1, reached.digest, entry_digest(entry, store.tenant))
        if (entry.id, entry.previous, entry.digest) != expected:
            raise _tampered(f"Entry {reached.entries + 1} was changed or removed")
        reached = AuditHead(entries=entry.id, digest=entry.digest)
        if entry.digest == head:
            has_head = True
    if reached != store.get(AuditHead, "head"):
        raise _tampered(f"It was changed or cut at entry {reached.entries}")
    if not has_head:
        raise _tampered("It does not hold that head, so it was rewritten or cut")
    return reached


def _tampered(how: str) -> GovernanceError:
    return GovernanceError(f"The audit log is not intact. {how}. Compare it with a backup.", "AUDIT_TAMPERED")
