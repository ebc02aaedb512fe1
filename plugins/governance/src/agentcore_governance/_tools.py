"""Tools whose calls are requests to the control plane."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from agentcore import (
    Approval,
    Decision,
    FromContext,
    OutcomeUnknownError,
    Tool,
    ToolCall,
    ToolContext,
    ToolDefinitionError,
    ToolError,
    Toolset,
)
from agentcore.errors import ResumeError
from agentcore.types import interrupt

from ._client import Client
from ._errors import LATE_REPLAY, GovernanceError, ReviewPendingError
from ._procedures.procedure import parse
from ._records import Action, Receipt
from ._worker import ToolLike, Worker, toolset_of

_TOOL_CONTEXT = "agentcore_call"
"""The hidden parameter that gets the ToolContext."""


def govern(
    tools: ToolLike | Iterable[ToolLike],
    client: Client,
    capability_id: str,
    *,
    worker: Client | None = None,
    forward: Sequence[str] = (),
    wait: float = 90,
) -> Toolset:
    """Return the same tools for an agent, but with each call made a request to the control plane.

    The model reads the receipt, and never the tool's output. So govern tools that act, not those that look
    up.

    Args:
        tools: What an agent's `tools=` takes.
        client: The requester's client.
        capability_id: The capability that has an operation of each tool's name.
        worker: A worker's client. With it, the original tools run in this process while the toolset is open.
        forward: The keys of the request's context that go with each action. No other leaves the agent.
        wait: The most seconds that a call waits. A request that no worker has taken by then is withdrawn.

    Raises:
        ToolDefinitionError: With `worker`, a tool reads a key of the context that is not forwarded.

    Example:
        agent = ChatAgent(model, tools=govern(refund, client, "payments"))
    """
    originals = toolset_of(tools)
    governed = [_GovernedTool(each, client, capability_id, forward, wait).tool() for each in originals]
    if worker is None:
        return Toolset(governed, instructions=originals.instructions)
    for original in originals:
        _check_forwarded(original, forward)
    runner = Worker(worker, originals, capabilities=[capability_id])
    return Toolset(governed, instructions=originals.instructions, on_open=runner.start, on_close=runner.stop)


def _check_forwarded(tool: Tool, forward: Sequence[str]) -> None:
    """Refuse a tool that reads a key of the context which would never reach its worker."""
    for marker in tool.injected.values():
        if isinstance(marker, FromContext) and marker.key not in (*forward, "constraints"):
            raise ToolDefinitionError(
                f"{tool.name} reads {marker.key!r} from the context. List that in forward=, or, if it is "
                "a secret, run a Worker with it as context=."
            )


@dataclass(frozen=True)
class _GovernedTool:
    """Stands in for one tool: it checks a call as the original would, and then requests it."""

    original: Tool
    client: Client
    capability_id: str
    forward: Sequence[str]
    wait: float

    def tool(self) -> Tool:
        """Return the tool that the agent gets in place of the original."""
        asks = self.original.needs_approval
        return replace(
            self.original,
            function=self._call,
            validate=self._check,
            injected={_TOOL_CONTEXT: ToolContext},
            needs_approval=self._asks_approval if callable(asks) else asks,
            preview=None if self.original.preview is None else self._preview,
            binds=list(self.forward) if self.original.binds is None else self.original.binds,
            once_per=None if self.original.once_per is None else self._action_key,
            withdraw=self._withdraw_waiting,
            safe_to_repeat=False,  # The model's next try would have another key.
            timeout=None,
        )

    def _check(self, arguments: dict[str, Any]) -> dict[str, Any]:
        self.original.parse(arguments)
        # They stay JSON, which is what the reviewer sees and the worker parses.
        repaired = self.original.repair(arguments)
        return {name: value for name, value in repaired.items() if name not in self.original.injected}

    def _asks_approval(self, keywords: Mapping[str, Any]) -> bool:
        return self.original.asks_approval(*self._as_original(keywords))

    def _preview(self, keywords: Mapping[str, Any]) -> str:
        return self.original.preview_of(*self._as_original(keywords))

    def _action_key(self, keywords: Mapping[str, Any]) -> object:
        return self.original.action_key(*self._as_original(keywords))

    def _as_original(self, keywords: Mapping[str, Any]) -> tuple[dict[str, Any], ToolContext[Any]]:
        """Return a call as the original's rules expect it: with parsed arguments, and not the JSON."""
        arguments = dict(keywords)
        tool_context = arguments.pop(_TOOL_CONTEXT)
        return self.original.parse(arguments), tool_context

    def _call(self, /, **arguments: Any) -> dict[str, Any]:
        """Request the action. Return its receipt if it succeeded, and otherwise raise as a tool would."""
        tool_context: ToolContext[Any] = arguments.pop(_TOOL_CONTEXT)
        context = {key: tool_context.resolve(FromContext(key)) for key in self.forward}
        target = {"capability_id": self.capability_id, "operation": self.original.name}
        try:
            action = parse(Action, {**target, "input": arguments, "context": context})
            receipt = self._request(action, tool_context)
        except ReviewPendingError:
            raise
        except GovernanceError as error:
            if error.code == LATE_REPLAY:
                raise OutcomeUnknownError(str(error)) from None
            raise ToolError(str(error)) from None
        if receipt.status == "queued":
            receipt = self._withdraw_queued(receipt)
        if receipt.status in ("queued", "running", "unknown", "expired"):
            raise OutcomeUnknownError(f"The workload {receipt.id} is {receipt.status}.")
        if receipt.status != "succeeded":
            raise ToolError(f"The action's status is {receipt.status}. {receipt.reason}".strip())
        return receipt.model_dump(mode="json", include={"id", "status", "evidence"})

    def _withdraw_waiting(self, id: str) -> bool:
        return self.client.withdraw(id).status in ("withdrawn", "denied")

    def _withdraw_queued(self, queued: Receipt) -> Receipt:
        """Take back a request that no worker has claimed in time.

        Left in the queue, it could run after someone has found that it did not, and has asked anew.
        """
        try:
            receipt = self.client.withdraw(queued.id)
        except GovernanceError:
            return queued
        if receipt.status != "withdrawn":  # A worker took it just now.
            return receipt
        return receipt.model_copy(update={"reason": f"No worker took it within {self.wait:g} seconds."})

    def _request(self, action: Action, tool_context: ToolContext[Any]) -> Receipt:
        """Submit the action and wait for it. If it needs a review, pause the turn for an approval."""
        key = tool_context.idempotency_key
        id = self.client.workload_id(key)
        tool_context.delegate(id)
        # A resumed call starts here again, and must hear the application's answer before it submits.
        review = self.client.find_review(key)
        if review is None:
            receipt = self.client.invoke(action, key, wait=self.wait)
            if receipt.status != "waiting":
                return receipt
        approval = Approval(
            ToolCall(id=tool_context.call_id, name=action.operation, args=action.input),
            note=f"It runs only if a reviewer has also approved the review {id}.",
            delegated_as=id,
        )
        decision = interrupt(approval)
        if not isinstance(decision, Decision) or decision.digest != approval.digest or decision.args:
            raise ResumeError(
                "A call under review can only be approved as it is, or rejected. It still waits."
            )
        if decision.approved is not True:
            return self.client.withdraw(id).model_copy(update={"reason": decision.reason})
        if review and review.status != "pending":
            receipt = self.client.invoke(action, key, wait=self.wait)
            if receipt.status != "waiting":
                return receipt
        raise ReviewPendingError(f"The review {id} is not decided, so the call waits. Approve it afterwards.")
