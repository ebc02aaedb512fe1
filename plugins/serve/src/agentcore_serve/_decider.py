"""Starts the run for a decision, if its caller may make it and no other has come first."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from agentcore import Approval, Decision
from agentcore.runs import Run
from agentcore.types import Command

from . import _decisions as decisions
from . import _permissions as permissions
from ._caller import Caller
from ._failures import Failure
from ._locks import Locks
from ._served import Served
from ._threads import Thread

_DUPLICATE = "The same call was asked for twice, and is decided once. Do not ask for it again."
_LOCK_SECONDS = 30


@dataclass(frozen=True, slots=True)
class Decider:
    """Decides on the calls of one agent or graph, for one caller."""

    served: Served
    caller: Caller
    start: Callable[[Thread, Any, Mapping[str, Any]], Awaitable[Run]]
    """Starts a run with an input and options, without any check."""

    async def decide(
        self,
        thread: Thread,
        approval_id: str,
        approved: bool,
        reason: str,
        args: Mapping[str, Any] | None,
        options: dict[str, Any],
    ) -> Run:
        served = self.served
        caller = self.caller
        if approved:
            permissions.check_may_approve(caller, thread)
        else:
            permissions.check_may_see(caller, thread)
        info = await served.info(thread)
        is_reachable = info is not None and served.owns(info) and info.user in (None, thread.user)
        # The runs come first: a decision that ends after this read then still has the id of this one's run.
        runs = await served.runner.aruns(thread.id) if is_reachable else []
        waiting = await served.approvals(thread) if is_reachable else ()
        approval = next((each for each in waiting if each.id == approval_id), None)
        if approval is None:
            raise await decisions.no_such_approval(served, thread, decisions.latest_run(runs, approval_id))
        if approved and approval.has_expired():
            raise Failure(409, "approval_expired", "It is too late to approve this call. Reject it.")
        by = caller.user
        decision = approval.approved(args=args, by=by) if approved else approval.rejected(reason, by=by)
        options["run_id"] = decisions.next_run_id(thread, approval_id, runs)
        key = decisions.shared_key(served, thread, approval)
        if key is None:
            return await self._start_decision(thread, approval, decision, options)
        async with Locks(served.saver).holding(key, wait_seconds=_LOCK_SECONDS):
            await self._reject_duplicates(thread, key)  # First, so that a crash leaves none.
            return await self._start_decision(thread, approval, decision, options)

    async def _reject_duplicates(self, thread: Thread, key: str) -> None:
        served = self.served
        for other, approval in await decisions.duplicates(served, thread, key):
            runs = await served.runner.aruns(other.id)
            latest = decisions.latest_run(runs, approval.id)
            if latest is None or latest.has_ended:
                rejection = approval.rejected(_DUPLICATE, by=self.caller.user)
                options = {"run_id": decisions.next_run_id(other, approval.id, runs)}
                await self._start_decision(other, approval, rejection, options)
            elif (ruling := decisions.Ruling.of(latest)) and ruling.approved:
                raise decisions.already_decided()

    async def _start_decision(
        self, thread: Thread, approval: Approval, decision: Decision, options: dict[str, Any]
    ) -> Run:
        served = self.served
        acting = await permissions.acting_for_owner(
            served, self.caller, thread, needs_context=bool(approval.binding)
        )
        ruling = await decisions.Ruling.on(served, thread, approval, decision)
        details = {**options.get("details", {}), **ruling.details}
        input: object = decision if served.agent else Command(resume={approval.id: decision})
        run = await self.start(thread, input, options | acting | {"details": details})
        if decisions.Ruling.of(run) != ruling:
            raise decisions.already_decided()
        return run
