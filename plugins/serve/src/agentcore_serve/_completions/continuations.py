"""Continues an agent's thread with a decision or an answer, which is taken once however often it is sent."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import aclosing

from agentcore import Regenerate
from agentcore.chat_state import is_notice
from agentcore.runs import Run

from .._failures import Failure
from .._site import Site
from .exchanges import Events, Exchange
from .threads import CHAT_RECEIPT, DECISION_RECEIPT, Receipt


async def continued(site: Site, exchange: Exchange, start: Callable[..., Awaitable[Run]]) -> Events:
    """Yield the events of the run that `start` begins, or for a retry those of its first try."""
    is_own = exchange.thread.user == exchange.caller.user
    async with exchange.alone():
        run = await _run_of(site, exchange, start)
        receipt_keys = [DECISION_RECEIPT, CHAT_RECEIPT] if is_own else [DECISION_RECEIPT]
        async with aclosing(exchange.deliver(run, receipt_keys)) as events:
            async for event in events:
                yield event


async def _run_of(site: Site, exchange: Exchange, start: Callable[..., Awaitable[Run]]) -> Run:
    runner = exchange.served.runner
    thread = exchange.thread
    tries = list(filter(exchange.is_own, await runner.aruns(thread.id)))
    if tries:
        if not tries[0].has_ended:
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
    is_latest = info.metadata.get("run_id") == run.id
    if not (is_latest or attempt.key or attempt.says_retry or attempt.has_met_first_try):
        return False
    return attempt.lacks_reply(None, run.created_at + exchange.threads.keep_seconds)


async def _finish_turn(site: Site, exchange: Exchange, tries: list[Run]) -> Run | None:
    """Go on with the turn that an earlier try has left unfinished, unless the thread has moved on."""
    thread = exchange.thread
    state = await exchange.threads.state(thread)
    if state.info is None or all(state.info.metadata.get("run_id") != run.id for run in tries):
        return None
    opening = next(message for message in reversed(state.messages) if message.role == "user")
    # A question that is sent again under its own id continues its turn. Nobody can send a stored notice.
    input = Regenerate() if is_notice(opening) else opening
    options = {"if_busy": "reject", "details": exchange.details()}
    return await site.resume_for(exchange.served, exchange.caller, thread, input, **options)
