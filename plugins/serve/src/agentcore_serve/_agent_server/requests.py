"""The bodies and query strings of the API's requests. A field that the server does not know is refused."""

from __future__ import annotations

import json
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

import pydantic
from pydantic import Field
from starlette.requests import Request

from .._bodies import read_body
from .._failures import Failure

MAX_PAGE = 1000
MAX_RECURSION_LIMIT = 10_000
_MAX_DELAY_SECONDS = 10 * 366 * 24 * 60 * 60

Limit: TypeAlias = Annotated[int, Field(ge=1, le=MAX_PAGE)]
Offset: TypeAlias = Annotated[int, Field(ge=0, le=2**31)]
NodeNames: TypeAlias = Literal["*"] | list[str] | None
ThreadStatus: TypeAlias = Literal["idle", "busy", "interrupted", "error"]

_UNSUPPORTED = {
    "webhook": "Join the run or the thread's stream to hear of its end.",
    "feedback_keys": "It is for LangSmith.",
    "langsmith_tracer": "It is for LangSmith. Give the agent an observer.",
    "extract": "Select the values, and read them in the client.",
}
"""Fields that the clients may send, with what to do without them."""


def unsupported(what: str, advice: str) -> Failure:
    return Failure(422, "unsupported", f"This server does not support {what}. {advice}")


def invalid(message: str) -> Failure:
    return Failure(422, "invalid_request", message)


class Body(pydantic.BaseModel, extra="allow"):
    """The base of each body."""

    def model_post_init(self, context: Any, /) -> None:
        for name, value in (self.model_extra or {}).items():
            if value not in (None, [], {}):
                raise unsupported(f"the field {name[:64]!r} here", _UNSUPPORTED.get(name, "Leave it out."))


class Page(Body):
    """The base of each search."""

    limit: Limit = 10
    offset: Offset = 0
    sort_by: str | None = None
    sort_order: Literal["asc", "desc"] | None = None
    select: list[str] | None = None
    metadata: dict[str, Any] | None = None


class AssistantSearch(Page):
    sort_by: Literal["assistant_id", "graph_id", "name", "created_at", "updated_at"] | None = None
    graph_id: str | None = None
    name: str | None = None


class ThreadSearch(Page):
    sort_by: Literal["thread_id", "status", "created_at", "updated_at", "state_updated_at"] | None = None
    ids: list[str] | None = Field(default=None, max_length=MAX_PAGE)
    status: ThreadStatus | None = None
    values: dict[str, Any] | None = None


class RunSearch(Page):
    sort_by: None = None
    status: Literal["pending", "running", "error", "success", "timeout", "interrupted"] | None = None


class CronSearch(Page):
    sort_by: (
        Literal[
            "cron_id", "assistant_id", "thread_id", "created_at", "updated_at", "next_run_date", "end_time"
        ]
        | None
    ) = None
    assistant_id: str | None = None
    thread_id: str | None = None
    enabled: bool | None = None


class Checkpoint(Body):
    """Names a checkpoint of the thread in the request's path, whatever `thread_id` says."""

    thread_id: str | None = None
    checkpoint_ns: str | None = None
    checkpoint_id: str | None = None
    checkpoint_map: dict[str, Any] | None = None


class AtCheckpoint(Body):
    """The base of each body that may name a checkpoint, in either of two ways."""

    checkpoint: Checkpoint | None = None
    checkpoint_id: str | None = None

    @property
    def address(self) -> Checkpoint:
        given = self.checkpoint or Checkpoint()
        return given.model_copy(update={"checkpoint_id": given.checkpoint_id or self.checkpoint_id})


class Update(Body):
    values: Any = None
    as_node: str | None = None


class Superstep(Body):
    updates: list[Update] = Field(min_length=1)


class ThreadCreate(Body):
    thread_id: str | None = None
    metadata: dict[str, Any] | None = None
    if_exists: Literal["raise", "do_nothing"] | None = None
    supersteps: list[Superstep] | None = Field(default=None, max_length=MAX_PAGE)


class ThreadUpdate(Body):
    metadata: dict[str, Any] | None = None


class StateRead(AtCheckpoint):
    subgraphs: bool | None = None
    select: list[str] | None = None


class StateUpdate(Update, AtCheckpoint):
    pass


class HistoryRead(AtCheckpoint):
    limit: Limit = 10
    before: str | dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None
    select: list[str] | None = None


class Send(Body):
    node: str
    input: Any = None


class Command(Body):
    resume: Any = None
    update: Any = None
    goto: str | Send | list[str | Send] | None = None
    is_keyed: bool | None = Field(default=None, alias="keyedByInterruptId")
    """The JavaScript client's note to itself, which it sends along."""


class Config(Body):
    configurable: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None
    tags: list[str] | None = None
    run_name: str | None = None
    recursion_limit: int | None = Field(default=None, ge=1, le=MAX_RECURSION_LIMIT)


class Work(Body):
    """What a run and a cron have in common."""

    assistant_id: str
    input: Any = None
    metadata: dict[str, Any] | None = None
    config: Config | None = None
    context: Any = None
    interrupt_before: NodeNames = None
    interrupt_after: NodeNames = None
    stream_mode: str | list[str] | None = None
    stream_subgraphs: bool | None = None
    # Each run gives all that these can ask for: it can be rejoined, and it stores each step.
    stream_resumable: bool | None = None
    durability: Literal["sync", "async", "exit"] | None = None
    checkpoint_during: bool | None = None


class RunCreate(Work, AtCheckpoint):
    command: Command | None = None
    multitask_strategy: Literal["enqueue", "reject", "interrupt", "rollback", "steer"] | None = None
    after_seconds: float | None = Field(default=None, ge=0, le=_MAX_DELAY_SECONDS)
    if_not_exists: Literal["create", "reject"] | None = None
    on_disconnect: Literal["cancel", "continue"] | None = None
    on_completion: Literal["delete", "keep"] | None = None
    strict_resume: bool | None = None
    """An answer that fits no question is always refused."""


class Cancel(Body):
    wait: bool = False
    action: Literal["interrupt", "rollback"] = "interrupt"
    reason: str | None = None


class CronCreate(Work):
    schedule: str = Field(max_length=256)
    timezone: str | None = Field(default=None, max_length=64)
    end_time: pydantic.AwareDatetime | None = None
    on_run_completed: Literal["delete", "keep"] | None = None
    multitask_strategy: Literal["enqueue"] | None = None
    enabled: Literal[True] | None = None


class ItemKey(Body):
    namespace: list[str]
    key: str


class ItemRead(Body):
    namespace: str = ""
    """Its labels, joined by periods."""
    key: str
    refresh_ttl: bool | None = None


class ItemPut(ItemKey):
    value: dict[str, Any]
    index: Literal[False] | list[str] | None = None
    ttl: float | None = Field(default=None, gt=0, allow_inf_nan=False)


class ItemSearch(Body):
    namespace_prefix: list[str] | None = None
    filter: dict[str, Any] | None = None
    query: str | None = None
    limit: Limit = 10
    offset: Offset = 0
    refresh_ttl: bool | None = None


class NamespaceSearch(Body):
    prefix: list[str] | None = None
    suffix: list[str] | None = None
    max_depth: Limit | None = None
    limit: Limit = 100
    offset: Offset = 0


_BodyT = TypeVar("_BodyT", bound=Body)


async def body_of(request: Request, kind: type[_BodyT]) -> _BodyT:
    return read_body(kind, await request.body() or b"{}")


def query_of(request: Request, kind: type[_BodyT]) -> _BodyT:
    """Read a query string as if it were a body. A proxy may add parameters, so unknown ones are left out."""
    query = request.query_params
    given: dict[str, Any] = {name: query[name] for name in kind.model_fields if query.get(name)}
    if "select" in given:
        given["select"] = query.getlist("select")
    return read_body(kind, json.dumps(given).encode())


def is_set(request: Request, name: str) -> bool:
    """Whether a flag of the query string is on."""
    return request.query_params.get(name, "").lower() in ("1", "true")


def listed(request: Request, name: str) -> list[str]:
    """The values of a parameter that may be given several times."""
    return [value for value in request.query_params.getlist(name) if value]
