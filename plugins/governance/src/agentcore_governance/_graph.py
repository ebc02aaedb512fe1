"""The graph of one governed action: propose it, ask for consent, and execute it."""

from __future__ import annotations

from typing import Any, TypedDict

from agentcore import START, CompiledStateGraph, StateGraph
from agentcore.checkpoint.base import BaseCheckpointSaver
from agentcore.errors import ResumeError
from agentcore.runtime import Runtime
from agentcore.types import interrupt

from ._client import Client
from ._errors import GovernanceError, ReviewPendingError
from ._procedures.procedure import parse
from ._records import Action, Receipt, digest_of


class ActionState(TypedDict, total=False):
    """The state of a governed action's graph. Only `action` is its input."""

    action: dict[str, Any]
    approval_id: str
    """The id of the action's review."""
    binding: dict[str, str]
    """What the review is bound to: the `action_digest`, the requester's `identity` and its `key`."""
    consented: bool
    result: dict[str, Any] | None
    """The receipt, once the action has ended."""


def build_action_graph(
    client: Client,
    *,
    checkpointer: BaseCheckpointSaver | str | bool | None = None,
    node_id: str = "action",
    wait: float = 90,
) -> CompiledStateGraph[Any, Any, Any, Any]:
    """Build a graph that takes an `action`, opens a review of it, pauses, and ends with a `result`.

    The answer is the application's consent, and gives no authority. `"approved": False` withdraws the
    request. Before the review is decided, an answer raises `ReviewPendingError`. After that error, a timeout
    or a lost connection, continue with `graph.invoke(None, config)`, which asks under the same key.

    Args:
        client: The requester's client.
        checkpointer: Where the paused threads are kept. Leave it out to use the graph as another's node.
        node_id: With the thread, this makes the idempotency key. Give each action of a thread its own.
        wait: The most seconds to wait for a worker. After those, the graph raises and can be continued.

    Example:
        graph = build_action_graph(client, checkpointer="sqlite:workflow.db")
        paused = graph.invoke({"action": action}, config)
        # Once a reviewer has approved paused["approval_id"]:
        [question] = paused["__interrupt__"]
        consent = {"approved": True, "action_digest": question.value["action_digest"]}
        receipt = graph.invoke(Command(resume={question.id: consent}), config)["result"]
    """

    def propose(state: ActionState, runtime: Runtime[Any]) -> ActionState:
        thread = runtime.execution_info and runtime.execution_info.thread_id
        if not thread:
            raise GovernanceError("A governed action needs a checkpointer, and a thread_id in its config.")
        action = parse(Action, state.get("action"))
        key = digest_of([thread, node_id])

        def open_review() -> ActionState:
            review = client.request_review(action, key)
            binding = {"action_digest": review.action_digest, "identity": review.requester, "key": key}
            return {"approval_id": review.id, "binding": binding, "consented": False, "result": None}

        return runtime.effect("review", open_review, safe_to_repeat=True)

    def consent(state: ActionState) -> ActionState:
        return {"consented": ask_consent(state)}

    def execute(state: ActionState, runtime: Runtime[Any]) -> ActionState:
        def send() -> dict[str, Any]:
            return _execute(client, state, wait).model_dump(mode="json")

        # Repeating it repeats only the question: the control plane answers a known key with its receipt.
        return {"result": runtime.effect("invoke", send, safe_to_repeat=True)}

    builder = StateGraph(ActionState).add_sequence([propose, consent, execute])
    return builder.add_edge(START, "propose").compile(checkpointer)


def ask_consent(state: ActionState) -> bool:
    """Pause until the application answers, and return whether it consents to exactly this action."""
    digest = state["binding"]["action_digest"]
    answer = interrupt(
        {"approval_id": state["approval_id"], "action": state["action"], "action_digest": digest}
    )
    approved = answer.get("approved") if isinstance(answer, dict) else None
    if not isinstance(approved, bool):
        raise ResumeError("Resume with {'approved': True or False, 'action_digest': the binding's}.")
    if answer.get("action_digest") != digest:
        raise ResumeError("That action_digest is not this action's, so it still waits.")
    return approved


def _execute(client: Client, state: ActionState, wait: float) -> Receipt:
    """Submit the action and return its final receipt, or withdraw it if consent was refused."""
    binding = state["binding"]
    review = client.find_review(binding["key"])
    if review is None or review.id != state["approval_id"]:
        raise GovernanceError(
            f"{binding['identity']} proposed this action. Continue it as that identity, at the same control "
            "plane and tenant.",
            "CONFLICT",
        )
    if not state["consented"]:
        return client.withdraw(review.id)
    receipt = None
    if review.status != "pending":
        receipt = client.invoke(state["action"], binding["key"], wait=wait)
    if receipt is None or receipt.status == "waiting":
        raise ReviewPendingError(
            f"The review {review.id} is not decided, so the action has not run. "
            "Once it is, continue the thread with None."
        )
    if receipt.status in ("queued", "running"):
        raise GovernanceError(
            f"{receipt.id} is still {receipt.status}. See that a worker has its tool, and continue the "
            "thread with None.",
            "STILL_PENDING",
        )
    return receipt
