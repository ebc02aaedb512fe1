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

_CALL = "agentcore_call"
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
    """The same tools for an agent, but each call asks for the capability's operation of the tool's name.

    Given a `worker`'s client, the original tools run in this process while the toolset is open. `forward`
    names the keys of the request's context that go with each action; no other leaves the agent.
    """
    originals = toolset_of(tools)
    governed = [_Governed(each, client, capability_id, forward, wait).tool() for each in originals]
    if worker is None:
        return Toolset(governed)
    for each in originals:
        for marker in each.injected.values():
            if isinstance(marker, FromContext) and marker.key not in (*forward, "constraints"):
                raise ToolDefinitionError(
                    f"{each.name} reads {marker.key!r} from the context. List that in forward=, or, if it is "
                    "a secret, run a Worker with it as context=."
                )
    runner = Worker(worker, originals, capabilities=[capability_id])
    return Toolset(governed, on_open=runner.start, on_close=runner.stop)


@dataclass(frozen=True)
class _Governed:
    original: Tool
    client: Client
    capability_id: str
    forward: Sequence[str]
    wait: float

    def tool(self) -> Tool:
        asks = self.original.needs_approval
        return replace(
            self.original,
            function=self._call,
            validate=self._check,
            injected={_CALL: ToolContext},
            needs_approval=self._asks_approval if callable(asks) else asks,
            binds=list(self.forward) if self.original.binds is None else self.original.binds,
            once_per=None if self.original.once_per is None else self._action_key,
            safe_to_repeat=False,  # The model's next try would have another key.
            timeout=None,
        )

    def _check(self, arguments: dict[str, Any]) -> dict[str, Any]:
        self.original.parse(arguments)
        # They stay JSON, which is what the reviewer sees and the worker parses.
        return {name: value for name, value in arguments.items() if name not in self.original.injected}

    def _asks_approval(self, keywords: Mapping[str, Any]) -> bool:
        return self.original.asks_approval(*self._as_original(keywords))

    def _action_key(self, keywords: Mapping[str, Any]) -> object:
        return self.original.action_key(*self._as_original(keywords))

    def _as_original(self, keywords: Mapping[str, Any]) -> tuple[dict[str, Any], ToolContext[Any]]:
        """The original's rules read arguments that it has parsed, and not the JSON."""
        arguments = dict(keywords)
        call = arguments.pop(_CALL)
        return self.original.parse(arguments), call

    def _call(self, /, **arguments: Any) -> dict[str, Any]:
        call: ToolContext[Any] = arguments.pop(_CALL)
        context = {key: call.resolve(FromContext(key)) for key in self.forward}
        target = {"capability_id": self.capability_id, "operation": self.original.name}
        try:
            receipt = self._request(parse(Action, {**target, "input": arguments, "context": context}), call)
        except ReviewPendingError:
            raise
        except GovernanceError as error:
            raise (OutcomeUnknownError if error.code == LATE_REPLAY else ToolError)(str(error)) from None
        if receipt.status == "queued":
            receipt = self._give_up(receipt)
        if receipt.status in ("queued", "running", "unknown", "expired"):
            raise OutcomeUnknownError(f"The workload {receipt.id} is {receipt.status}.")
        if receipt.status != "succeeded":
            raise ToolError(f"The action's status is {receipt.status}. {receipt.reason}".strip())
        return receipt.model_dump(mode="json", include={"id", "status", "evidence"})

    def _give_up(self, queued: Receipt) -> Receipt:
        """Left in the queue, it could run after someone has truly found that it did not, and asked anew."""
        try:
            receipt = self.client.withdraw(queued.id)
        except GovernanceError:
            return queued
        if receipt.status != "withdrawn":  # A worker took it just now.
            return receipt
        return receipt.model_copy(update={"reason": f"No worker took it within {self.wait:g} seconds."})

    def _request(self, action: Action, call: ToolContext[Any]) -> Receipt:
        key = call.idempotency_key
        # A resumed call starts here again, and must hear the application's answer before it submits.
        if (review := self.client.find_review(key)) is None:
            receipt = self.client.invoke(action, key, wait=self.wait)
            if receipt.status != "waiting":
                return receipt
        id = review.id if review else receipt.id
        approval = Approval(
            ToolCall(id=call.call_id, name=action.operation, args=action.input),
            note=f"A reviewer must first approve the review {id}.",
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
