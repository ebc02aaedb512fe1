"""The handlers that show threads and settle what waits on them, for their users and for reviewers."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Hashable
from functools import partial
from typing import Any, TypeVar

import pydantic
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from agentcore import ToolCall
from agentcore.runs import Run
from agentcore.types import Command, Reconciled, UnknownEffect

from .. import _permissions as permissions
from .._bodies import read_body
from .._caller import Caller
from .._completions.exchanges import Exchange
from .._completions.requests import ReplyBody
from .._completions.resending import digest
from .._completions.responses import AsciiResponse, StillQueued, TurnResponse
from .._completions.retries import Attempt
from .._completions.threads import Threads
from .._decisions import describe_outcome, outcome_of, shared_key, undecided, with_outcome
from .._failures import Failure, failure_from, invalid_request, is_outage, no_such_thread
from .._off_loop import off_loop
from .._served import Served
from .._site import Site
from .._threads import TEMPORARY, Thread, is_name
from .._waiting import describe_approval, describe_call, unknown_outcomes
from .continuations import continued
from .descriptions import describe_thread
from .finder import Finder
from .requests import AnswerBody, DecisionBody, VerdictBody

_BodyT = TypeVar("_BodyT", bound=pydantic.BaseModel)


class Reviews:
    """A request is about the caller's own thread, unless a reviewer adds `?user=`."""

    def __init__(self, site: Site, keep_seconds: float) -> None:
        self._site = site
        self._keep_seconds = keep_seconds
        by_storage: dict[Hashable, list[Served]] = {}
        for served in site.served.values():
            by_storage.setdefault(served.saver.location, []).append(served)
        self._finders = list(map(Finder, by_storage.values()))

    async def list_approvals(self, request: Request, caller: Caller) -> Response:
        waiting: dict[Hashable, dict[str, Any]] = {}
        for served, thread in await self._search(request, caller, Finder.with_approvals):
            for approval in await undecided(served, thread):
                key = None if approval.has_expired() else shared_key(served, thread, approval)
                described = describe_approval(served, thread, approval)
                waiting.setdefault(key or (served.name, thread, approval.id), described)
        return AsciiResponse({"object": "list", "data": list(waiting.values())})

    async def list_unknown(self, request: Request, caller: Caller) -> Response:
        unknown = [
            describe_call(served, thread, call)
            for served, thread in await self._search(request, caller, Finder.with_unknown_outcomes)
            for call in await unknown_outcomes(served, thread)
        ]
        return AsciiResponse({"object": "list", "data": unknown})

    async def get_thread(self, request: Request, caller: Caller) -> Response:
        served, thread = await self._find(request, caller)
        description = await describe_thread(served, thread)
        if thread.user != caller.user and not (description["pending"] or description["unknown"]):
            raise no_such_thread()  # A reviewer reads only what they have to decide on.
        return AsciiResponse(description)

    async def decide(self, request: Request, caller: Caller) -> Response:
        served, thread = await self._find(request, caller)
        body = await _read(DecisionBody, request)
        if body.args is not None and not body.approved:
            raise invalid_request("Only a call that is approved takes args.", "args")
        if body.approved:
            permissions.check_may_approve(caller, thread)
        terms = (request.path_params["id"], body.approved, body.reason, body.args)
        start = partial(self._site.decide, served, caller, thread, *terms)
        if served.agent is None:
            return await self._graph_decided(served, caller, thread, await start())
        return await self._continue(request, served, caller, thread, body, terms, start)

    async def answer(self, request: Request, caller: Caller) -> Response:
        served, thread = await self._find(request, caller)
        permissions.check_own(caller, thread)
        body = await _read(AnswerBody, request)
        answers = {request.path_params["id"]: body.value}
        start = partial(self._site.answer, served, caller, thread, answers)
        return await self._continue(request, served, caller, thread, body, answers, start)

    async def reconcile(self, request: Request, caller: Caller) -> Response:
        served, thread = await self._find(request, caller)
        permissions.check_may_approve(caller, thread)
        verdict = await _read(VerdictBody, request)
        for call in await unknown_outcomes(served, thread):
            if isinstance(call, ToolCall) and served.agent and call.id == request.path_params["id"]:
                result = _result_for_model(verdict)
                await served.agent.areconcile(
                    call, result, thread=thread.id, done=verdict.done, by=caller.user
                )
                return await self._settled(served, caller, thread)
            if isinstance(call, UnknownEffect) and call.idempotency_key == request.path_params["id"]:
                await served.runner.aresult(await self._continue_graph(served, caller, thread, call, verdict))
                return await self._settled(served, caller, thread)
        raise Failure(404, "call_not_found", "No such call has an unknown outcome. It may be reconciled.")

    async def _graph_decided(self, served: Served, caller: Caller, thread: Thread, run: Run) -> Response:
        """Wait for a graph's run, and tell what became of the call, however the run ends."""
        failure = None
        try:
            await served.runner.aresult(run)
        except Exception as error:
            failure = failure_from(error)
            if is_outage(error) and not served.is_in_memory:
                return StillQueued().response()
        outcome = await outcome_of(served, thread, run)
        if failure and outcome in ("waiting", "not_run"):
            raise with_outcome(failure, outcome)
        error_field = {"error": failure.body["error"]} if failure else {}
        return await self._settled(served, caller, thread, decision=describe_outcome(outcome), **error_field)

    async def _continue_graph(
        self, served: Served, caller: Caller, thread: Thread, effect: UnknownEffect, verdict: VerdictBody
    ) -> Run:
        """Give a graph the verdict on its effect, and let it go on."""
        if not verdict.done and verdict.result is not None:
            raise invalid_request("An effect that was not done has no result.", "result")
        for question in await served.interrupts(thread):
            if question.value == effect:
                outcome = Reconciled(verdict.done, verdict.result, by=caller.user)
                answer: Command[str] = Command(resume={question.id: outcome})
                return await self._site.resume_for(served, caller, thread, answer)
        await permissions.acting_for_owner(served, caller, thread)  # Refuse before anything is stored.
        record = partial(
            served.saver.reconcile,
            thread.id,
            effect,
            done=verdict.done,
            result=verdict.result,
            by=caller.user,
        )
        await off_loop(served.saver, record)
        return await self._site.resume_for(served, caller, thread, None)

    async def _continue(
        self,
        request: Request,
        served: Served,
        caller: Caller,
        thread: Thread,
        body: ReplyBody,
        terms: object,
        start: Callable[..., Awaitable[Run]],
    ) -> Response:
        """Answer with the rest of an agent's turn, or with a graph's thread once its run has ended."""
        if served.agent is None:
            await served.runner.aresult(await start())
            return await self._settled(served, caller, thread)
        attempt = Attempt.of(request, digest(thread.id, caller.user, terms))
        exchange = Exchange(Threads(served, self._keep_seconds), caller, thread, attempt)
        return TurnResponse(self._site, exchange, continued(self._site, exchange, start), body)

    async def _settled(self, served: Served, caller: Caller, thread: Thread, **fields: object) -> Response:
        """Tell what still waits on a thread."""
        description = await describe_thread(served, thread)
        keys = ["id", "user", "agent", "pending", "unknown"]
        if thread.user == caller.user:
            keys.append("interrupts")
        return AsciiResponse({key: description[key] for key in keys} | fields)

    async def _find(self, request: Request, caller: Caller) -> tuple[Served, Thread]:
        """Find the thread that a request names, or raise a 404 Failure.

        Two checkpointers may each have one of that name. `?agent=` then chooses.
        """
        thread = Thread(request.query_params.get("user", caller.user), request.path_params["thread"])
        permissions.check_may_see(caller, thread)
        if not is_name(thread.name.removeprefix(TEMPORARY)):
            raise no_such_thread()
        wanted = request.query_params.get("agent")
        for finder in self._finders:
            info = await finder.saver.aget_thread(thread.id)
            found = finder.owner_of(info) if info else None
            if found and wanted in (None, found[0].name):
                return found
        for served in self._site.served.values():
            if wanted in (None, served.name) and await served.runner.aopen_runs(thread.id):
                return served, thread  # Its first run has stored nothing yet.
        raise no_such_thread()

    async def _search(
        self, request: Request, caller: Caller, find: Callable[[Finder], list[tuple[Served, Thread]]]
    ) -> list[tuple[Served, Thread]]:
        """List those of the threads that `find` gives which the caller may see, and has asked for."""
        user = request.query_params.get("user")
        return [
            (served, thread)
            for finder in self._finders
            for served, thread in await run_in_threadpool(find, finder)
            if (caller.is_reviewer or thread.user == caller.user) and user in (None, thread.user)
        ]


async def _read(kind: type[_BodyT], request: Request) -> _BodyT:
    return await run_in_threadpool(read_body, kind, await request.body())


def _result_for_model(verdict: VerdictBody) -> object:
    if verdict.result is not None:
        return verdict.result
    return f"A person has checked: the call {'took effect' if verdict.done else 'did not take effect'}."
