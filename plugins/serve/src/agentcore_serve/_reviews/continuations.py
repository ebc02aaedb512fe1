"""Continues an agent's thread with a decision or an answer, which is taken once however often it is sent."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from typing import Any

from agentcore import Regenerate, Reply
from agentcore.chat_state import is_notice
from agentcore.runs import RUN_LABEL, Run

from .._completions.exchanges import Events, Exchange
from .._completions.responses import StillQueued
from .._completions.threads import CHAT_RECEIPT, DECISION_RECEIPT, Receipt
from .._decisions import Ruling, outcome_of, undecided, with_outcome
from .._failures import Failure, failure_from, is_outage
from .._site import Site

QUEUED_SECONDS = 10.0
"""How long a decision's request waits for the thread's earlier runs."""
_POLL_SECONDS = 0.05


async def continued(site: Site, exchange: Exchange, start: Callable[..., Awaitable[Run]]) -> Events:
    """Yield the events of the run that `start` begins, or for a retry those of its first try."""
    is_own = exchange.thread.user == exchange.caller.user
    async with exchange.alone():
        run = await _run_of(site, exchange, start)
        receipt_keys = [DECISION_RECEIPT, CHAT_RECEIPT] if is_own else [DECISION_RECEIPT]
        events = exchange.deliver(run, receipt_keys)
        if decision := await _decision_behind(exchange, run):
            events = _with_outcome(exchange, decision, events)
        async with aclosing(events):
            async for event in events:
                yield event


async def _decision_behind(exchange: Exchange, run: Run) -> Run | None:
    """Find the run of the request's decision: this one, or an earlier one whose turn this one finishes."""
    if Ruling.of(run):
        return run
    tries = filter(exchange.is_own, await exchange.served.runner.aruns(run.thread))
    return next(filter(Ruling.of, tries), None)


async def _with_outcome(exchange: Exchange, decision: Run, events: Events) -> Events:
    """Pass on a decision's events, and end with what became of its call, however the turn ends."""
    served = exchange.served
    try:
        await _wait_for_start(exchange, decision)
        async with aclosing(events):
            async for event in events:
                if isinstance(event, Reply):
                    exchange.outcome = await outcome_of(served, exchange.thread, decision)
                yield event
    except StillQueued:
        raise
    except Exception as error:
        failure = failure_from(error)
        if is_outage(error) and not served.is_in_memory:
            raise StillQueued from None
        exchange.outcome = outcome = await outcome_of(served, exchange.thread, decision)
        if outcome in ("waiting", "not_run"):
            raise with_outcome(failure, outcome) from None
        exchange.failure = failure  # An error's status would be taken to mean that nothing has happened.
        yield await _reply_without_answer(exchange)


async def _reply_without_answer(exchange: Exchange) -> Reply[Any]:
    pending = tuple(await undecided(exchange.served, exchange.thread))
    unknown = tuple(await exchange.threads.agent.aunknown(exchange.thread.id))
    return Reply(messages=(), pending=pending, unknown=unknown)


async def _wait_for_start(exchange: Exchange, run: Run) -> None:
    """Wait until a decision's run has begun. Raises StillQueued if that may take long."""
    ruling = Ruling.of(run)
    deadline = time.monotonic() + QUEUED_SECONDS
    while ruling and not run.has_ended:
        info = await exchange.served.info(exchange.thread)
        # A call that was set aside is held until the thread's pause is over, which only its user can end.
        is_paused = info is not None and info.status == "paused" and info.metadata.get(RUN_LABEL) != run.id
        if is_paused and ruling.effect is None:
            raise StillQueued
        if run.status == "running":
            return
        if time.monotonic() > deadline:
            raise StillQueued
        await asyncio.sleep(_POLL_SECONDS)
        run = await exchange.served.runner.aget(run.thread, run.id)


async def _run_of(site: Site, exchange: Exchange, start: Callable[..., Awaitable[Run]]) -> Run:
    runner = exchange.served.runner
    thread = exchange.thread
    tries = list(filter(exchange.is_own, await runner.aruns(thread.id)))
    if tries:
        if not tries[0].has_ended:
            await _wait_for_start(exchange, tries[0])
            await exchange.wait_for(tries[0])
        latest = await runner.aget(thread.id, tries[0].id)
        if latest.status not in ("failed", "stopped") and await _lacks_reply(exchange, latest):
            return latest
    try:
        return await start(details=exchange.details())
    except Failure as failure:
        is_cut_short = bool(tries) and latest.status == "failed"
        if failure.status == 404 and is_cut_short and (run := await _finish_turn(site, exchange, tries)):
            return run
        raise


async def _lacks_reply(exchange: Exchange, run: Run) -> bool:
    """Whether the client may not have had the reply of that run when it sent this request."""
    attempt = exchange.attempt
    info = await exchange.served.info(exchange.thread)
    if info is None:
        return False
    receipt = Receipt.of(info, DECISION_RECEIPT)
    if receipt and receipt.request == attempt.request and receipt.sent_at >= run.created_at:
        return attempt.lacks_reply(receipt, kept_until=0)
    # A later run may have kept the receipt from being stored, or have replaced it.
    is_latest = info.metadata.get(RUN_LABEL) == run.id
    if not (is_latest or attempt.key or attempt.says_retry or attempt.has_met_first_try):
        return False
    return attempt.lacks_reply(None, run.created_at + exchange.threads.keep_seconds)


async def _finish_turn(site: Site, exchange: Exchange, tries: list[Run]) -> Run | None:
    """Go on with the turn that an earlier try has left unfinished, unless the thread has moved on."""
    thread = exchange.thread
    state = await exchange.threads.state(thread)
    if state.info is None or all(state.info.metadata.get(RUN_LABEL) != run.id for run in tries):
        return None
    opening = next(message for message in reversed(state.messages) if message.role == "user")
    # A question that is sent again under its own id continues its turn. Nobody can send a stored notice.
    input = Regenerate() if is_notice(opening) else opening
    options = {"if_busy": "reject", "details": exchange.details()}
    return await site.resume_for(exchange.served, exchange.caller, thread, input, **options)
