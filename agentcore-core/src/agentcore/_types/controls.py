"""The values with which nodes and callers steer a run. `agentcore.types` exports them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

if TYPE_CHECKING:
    from agentcore._types.timeouts import Timeout

N = TypeVar("N")


@dataclass(slots=True, unsafe_hash=True, repr=False)
class Send:
    """A task for the next step: it runs a node with an input of its own, in place of the state.

    A router returns Sends, or a Command has them as its `goto`. Several for one node map it over a list.

    ```python
    class State(TypedDict):
        squares: Annotated[list[int], operator.add]

    builder = StateGraph(State).add_node("square", lambda number: {"squares": [number**2]})
    builder.add_conditional_edges(START, lambda state: [Send("square", number) for number in (2, 3)])
    assert builder.compile().invoke({"squares": []}) == {"squares": [4, 9]}
    ```
    """

    node: str
    """The node to run. If the graph lacks it, the run raises UnknownNodeError."""
    arg: Any
    """The node's whole input."""
    _: KW_ONLY
    timeout: Timeout | None = None
    """Replaces the node's own timeout, for this task."""

    def __repr__(self) -> str:
        timeout = "" if self.timeout is None else f", timeout={self.timeout!r}"
        return f"Send(node={self.node!r}, arg={self.arg!r}{timeout})"


# No slots: with them, a frozen dataclass cannot be called with type arguments, as in `Command[str](...)`.
@dataclass(frozen=True, kw_only=True, repr=False)
class Command(Generic[N]):
    """A node's result that also says where to go, or an input that continues a thread.

    Annotate a node's return as `Command[Literal["a", "b"]]` to have its targets checked and drawn.

    With `wait=True`, the update is saved and the run pauses. Without a checkpointer, the graph keeps its last
    1,000 such runs in memory, and `invoke(None)` resumes the latest.

    ```python
    def review(state) -> Command[Literal["pay", "__end__"]]:
        is_approved = interrupt("Pay this invoice?")
        return Command(update={"approved": is_approved}, goto="pay" if is_approved else END)

    builder = StateGraph(dict).add_node(review).add_node("pay", lambda state: {"paid": True})
    graph = builder.add_edge(START, "review").compile("memory:")
    config = {"configurable": {"thread_id": "invoice-17"}}
    graph.invoke({}, config)
    assert graph.invoke(Command(resume=True), config) == {"approved": True, "paid": True}
    ```

    The run raises UnknownNodeError for a `goto` that is no node, InvalidUpdateError for an `update` of
    another form, and ResumeError for a `resume` that fits no open question.
    """

    graph: str | None = None
    """`Command.PARENT` ends this subgraph, and makes the command the result of the node that called it."""
    update: Any = None
    """Writes to the state: a dict, pairs, or an instance of a schema."""
    resume: Any = None
    """As an input: the answer to the only open question, or `{interrupt id: answer}`."""
    goto: N | Send | Sequence[N | Send] = ()
    """What runs next, as well as whatever the node's edges and routers name."""
    wait: bool = False
    """Commit the update and pause. Resuming runs the node again."""
    by: str | None = None
    """With `resume`: who answered, for the journal."""

    PARENT: ClassVar[str] = "__parent__"

    def __repr__(self) -> str:
        given = (f"{name}={value!r}" for name, value in vars(self).items() if value)
        return f"Command({', '.join(given)})"


@dataclass(slots=True)
class Overwrite:
    """Sets a reduced key without its reducer, and beats that step's other writes to it."""

    value: Any


@dataclass(slots=True)
class Interrupt:
    """A question that a paused thread waits on."""

    value: Any
    """What the node passed to `interrupt()`."""
    id: str = "placeholder-id"
    """Names the question in `Command(resume={id: answer})`."""
    _: KW_ONLY
    response_schema: dict[str, Any] | None = None
    """The JSON Schema of the answer, if the node asked for one."""


@dataclass(frozen=True, slots=True)
class UnknownEffect:
    """The value of an `Interrupt` about an effect that was cut off. Answer it with `Reconciled`."""

    key: str
    """The effect's name within its node."""
    node: str
    idempotency_key: str
    """What the effect could pass on, and so what to look for at the other end."""
    is_delegated: bool = False
    """Whether another system carries it out, at most once. Trying it again only asks that system anew."""


@dataclass(frozen=True, slots=True)
class Reconciled:
    """What became of an unknown effect. If it is not `done`, it runs again."""

    done: bool
    result: Any = None
    """What the effect returns to its node, if it is done."""
    _: KW_ONLY
    by: str | None = None
    """Who found that out, for the journal."""
