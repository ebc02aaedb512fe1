"""When a node is retried, cached or traced. `agentcore.types` exports them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from agentcore._contract.errors import AgentCoreError, ModelError
from agentcore.errors import NodeTimeoutError

# These come from a mistake in the program, which another attempt would only repeat.
_MISTAKES = (
    AgentCoreError,
    ArithmeticError,
    ImportError,
    LookupError,
    NameError,
    OSError,
    ReferenceError,
    RuntimeError,
    StopAsyncIteration,
    StopIteration,
    SyntaxError,
    TypeError,
    ValueError,
)


def is_transient(error: Exception) -> bool:
    """Whether an error is worth another attempt. It is a RetryPolicy's default `retry_on`.

    Lost connections, node timeouts, HTTP 5xx replies, retryable model errors and unfamiliar errors are.
    """
    if isinstance(error, ModelError):
        return error.retryable
    if isinstance(error, (ConnectionError, NodeTimeoutError)):
        return True
    if hasattr(error, "response"):  # The shape of httpx's and requests' errors.
        status = getattr(error.response, "status_code", None)
        return not isinstance(status, int) or 500 <= status < 600
    return not isinstance(error, _MISTAKES)


class RetryPolicy(NamedTuple):
    """How often a failed node or task is tried, and how long apart.

    When the attempts are spent, the node's error handler runs, or else the run raises the last error.

    ```python
    replies = iter([None, None, "Shipped"])

    def track(state):
        reply = next(replies)
        if reply is None:
            raise ConnectionError("The carrier did not answer.")
        return {"status": reply}

    policy = RetryPolicy(max_attempts=5, initial_interval=0.01, jitter=False)
    graph = StateGraph(dict).add_node(track, retry_policy=policy).add_edge(START, "track").compile()
    assert graph.invoke({}) == {"status": "Shipped"}
    ```
    """

    initial_interval: float = 0.5
    """The seconds to wait before the second attempt."""
    backoff_factor: float = 2.0
    """Each wait is this many times as long as the one before."""
    max_interval: float = 128.0
    """The longest wait, in seconds, before jitter."""
    max_attempts: int = 3
    """The most attempts, counting the first."""
    jitter: bool = True
    """Adds up to a second to each wait."""
    retry_on: type[Exception] | Sequence[type[Exception]] | Callable[[Exception], bool] = is_transient
    """The errors to retry: a class, several, or a function that decides.

    By default they are lost connections, nodes' timeouts, HTTP 5xx replies and unfamiliar errors, but not
    mistakes in the program such as a ValueError.
    """


def first_covering(policies: Sequence[RetryPolicy], error: Exception) -> int | None:
    """The index of the first policy that applies to `error`."""
    for index, policy in enumerate(policies):
        rule = policy.retry_on
        if isinstance(rule, Sequence):
            rule = tuple(rule)
        applies = isinstance(error, rule) if isinstance(rule, (type, tuple)) else rule(error)
        if applies:
            return index
    return None


@dataclass(frozen=True, slots=True, kw_only=True)
class CachePolicy:
    """Reuses a node's result for an equal input. It needs `compile(cache=...)`."""

    key_func: Callable[..., Any] | None = None
    """Picks what counts from the input. By default all of it does."""
    ttl: float | None = None
    """Seconds until a result expires."""


@dataclass(frozen=True, slots=True, kw_only=True)
class TracePolicy:
    """What tracers, such as LangSmith's, record of a node's own input and output.

    The node, other callbacks and `astream_events` get the real values. It keeps traces small, and is no way
    to hide a secret: the graph's run, and the models and tools that the node calls, still have theirs.
    """

    process_inputs: Callable[[Any], Any] | None = None
    """Given the node's input, returns what to record. It must not change the input."""
    process_outputs: Callable[[Any], Any] | None = None
    """The same for the node's result."""


def omit_payload(_value: Any) -> dict[str, Any]:
    """Record nothing, as in `TracePolicy(process_inputs=omit_payload)`."""
    return {}
