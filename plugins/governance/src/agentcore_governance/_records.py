"""The control plane's records. The database, the HTTP API and the commands all use these shapes."""

from __future__ import annotations

import json
from fnmatch import fnmatchcase
from hashlib import sha256
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from agentcore import Tool

Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.@-]{0,127}$")]
Pattern = Annotated[str, Field(min_length=1, max_length=256)]
Text = Annotated[str, Field(max_length=2000)]
Count = Annotated[int, Field(ge=0, lt=2**53)]
PageSize = Annotated[int, Field(ge=1, le=1000)]
Json = dict[str, JsonValue]
Role = Literal["admin", "requester", "reviewer", "worker", "auditor"]
ReviewStatus = Literal["pending", "approved", "rejected", "withdrawn"]
Status = Literal[
    "waiting",
    "queued",
    "running",
    "unknown",
    "succeeded",
    "failed",
    "denied",
    "rejected",
    "withdrawn",
    "expired",
]
PENDING: tuple[Status, ...] = ("waiting", "queued", "running")


def digest_of(value: object) -> str:
    """Return the SHA-256 of a JSON value, whatever the order of its keys."""
    return sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


class Record(BaseModel):
    """An immutable model that refuses unknown fields, and never quotes its input in an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)


class Action(Record):
    """What a requester asks for: one operation of a capability, and its input.

    Nothing else leaves the application. It is stored in the review and in checkpoints, so keep it small.
    """

    capability_id: Name
    operation: Name
    input: Json = {}
    context: Json = {}
    constraints: Json = {}

    @property
    def target(self) -> str:
        """CAPABILITY/OPERATION, which the patterns of policies, budgets and identities match."""
        return f"{self.capability_id}/{self.operation}"

    @property
    def digest(self) -> str:
        """The SHA-256 of all its fields, to which a review and a key are bound."""
        return digest_of(self.model_dump())


class Identity(Record):
    """A person or a program of one tenant, and what it may do."""

    id: Name
    roles: tuple[Role, ...]
    targets: tuple[Pattern, ...] = ("*",)
    """What it may request, as patterns for CAPABILITY/OPERATION."""


class Token(Record):
    """What is kept of an identity's token."""

    id: str
    """The token's SHA-256, which is all that is stored of it."""
    identity: str
    expires_at: float | None = None
    is_revoked: bool = False


class IssuedToken(Token):
    """A new token with its `secret`, which is given this once."""

    secret: str = Field(repr=False)


class Retention(Record):
    """How long a tenant's finished requests keep their actions."""

    id: Literal["retention"] = "retention"
    seconds: float = 86_400


class Operation(Record):
    """One thing that a capability can do."""

    tool: Name
    """The name of the tool with which a worker does it."""
    input_schema: Json = {"type": "object"}
    description: str = ""
    cost: Count = 1
    """What a request takes from each budget that covers it."""
    timeout: Annotated[float, Field(gt=0, le=86_400)] = 60
    """Seconds from its start, after which the outcome is unknown."""

    @classmethod
    def of(cls, tool: Tool, **fields: Any) -> Operation:
        """Make the operation that has this tool's name, description and parameters.

        Args:
            tool: The tool with which a worker will do it.
            **fields: Other fields, such as `cost` and `timeout`, or replacements for the tool's.
        """
        schema = json.loads(json.dumps(tool.parameters))
        return cls(**{"tool": tool.name, "input_schema": schema, "description": tool.description, **fields})


class Capability(Record):
    """Operations that can be requested once an admin has approved them. The contract never changes."""

    id: Name
    operations: dict[Name, Operation]
    status: Literal["registered", "approved", "revoked"] = "registered"


class Rule(Record):
    """What policies and budgets share: the patterns that say which requests they cover."""

    id: Name
    target: Pattern = "*"
    identity: Pattern = "*"

    def covers(self, request: Receipt) -> bool:
        """Return whether the request's target and identity match its patterns."""
        return fnmatchcase(request.target, self.target) and fnmatchcase(request.identity, self.identity)


class Policy(Rule):
    """Allows, denies or escalates the requests whose target and identity match its patterns.

    A condition reads the input with the operation's defaults. Each field that it limits must then be present,
    and of the type that the limit is for. A keyword that checks nothing, such as `format`, is refused.
    """

    effect: Literal["allow", "deny", "escalate"]
    when: Json = {}
    """A JSON Schema. An input that it cannot read is never allowed by it, and always denied or escalated."""


class Budget(Rule):
    """A limit on the total cost of the requests whose target and identity match its patterns."""

    limit: Count
    used: int = 0


class Review(Record):
    """A request that another identity must approve, and what they decided."""

    id: str
    """The id of its workload."""
    requester: str
    action: Action | None
    """The action to decide on. It is removed after the retention time."""
    action_digest: str
    status: ReviewStatus = "pending"
    escalated_by: tuple[str, ...] = ()
    """The policies that asked for the review."""
    reviewer: str | None = None
    reason: str = ""
    opened_at: float | None = None


class Receipt(Record):
    """What became of a request. It never holds the provider's output."""

    id: str
    identity: str
    target: str
    action_digest: str
    status: Status
    code: str = ""
    reason: str = ""
    evidence: tuple[str, ...] = ()


class Workload(Receipt):
    """A request with its action. Once `expired`, it is a tombstone without one."""

    action: Action | None = None
    operation: Operation | None = None
    reserved: tuple[str, ...] = ()
    """The budgets that hold its cost."""
    worker: str | None = None

    def receipt(self) -> Receipt:
        """Return the part of it that its requester may see."""
        return Receipt(**{name: getattr(self, name) for name in Receipt.model_fields})


class AuditEntry(Record):
    """One event in a tenant's audit log. Its `digest` covers its fields, and so the `previous` entry."""

    id: int
    at: float
    actor: str
    event: str
    subject: str
    detail: str
    previous: str
    digest: str


def entry_digest(entry: AuditEntry, tenant: str) -> str:
    """Return the digest that an audit entry should have, in this tenant's log."""
    return digest_of([tenant, entry.model_dump(exclude={"digest"})])


class AuditHead(Record):
    """The end of a tenant's audit log."""

    id: Literal["head"] = "head"
    entries: int = 0
    digest: str = "0" * 64
