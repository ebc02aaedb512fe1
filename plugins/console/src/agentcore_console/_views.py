"""The console's own pages, and the forms on them."""

from __future__ import annotations

import json
import secrets
from collections.abc import Mapping
from itertools import chain, islice
from typing import Any

from starlette.routing import Route

from agentcore import AgentCoreError
from agentcore.chat_state import PENDING_LABEL
from agentcore.checkpoint.base import BaseCheckpointSaver, ThreadInfo, ThreadOverview
from agentcore.errors import JournalError, ResumeError
from agentcore_console._branch import Branch
from agentcore_console._calls import read_calls, tokens_of
from agentcore_console._listing import ROWS_A_PAGE, STATUSES, Listing, one_page
from agentcore_console._operator import Job, Operator
from agentcore_console._path import draw_path
from agentcore_console._site import Page, Redirect, Site, Visit, address
from agentcore_console._values import KNOWLEDGE, conversation_in
from agentcore_console._waiting import Waiting, waiting_in

_ACTIVE = ("running", "dispatched")
_UNFINISHED = ("failed", "crashed", "stopped")
_SETTLED = "That no longer waits: someone has settled it, or a new message withdrew it."


class Views:
    """The handlers of the pages and forms. Without an operator, none of them runs an agent."""

    def __init__(self, saver: BaseCheckpointSaver, operator: Operator | None) -> None:
        self._saver = saver
        self._operator = operator
        self._listing = Listing(saver)

    def routes(self, site: Site) -> list[Route]:
        return [
            site.route("/", self.threads),
            site.route("/thread", self.thread),
            site.route("/inbox", self.inbox),
            site.route("/chat", self.chat),
            site.route("/version", lambda visit: self._version(visit.query.get("id"))),
            site.route("/chat", self.say, "POST"),
            site.route("/decide", self.decide, "POST"),
            site.route("/answer", self.answer, "POST"),
            site.route("/reconcile", self.reconcile, "POST"),
            site.route("/continue", self.go_on, "POST"),
        ]

    def threads(self, visit: Visit) -> Page:
        """Show a page of the list of threads."""
        version = self._version()
        start = _number(visit.query, "start") or 0
        words = visit.query.get("q", "")
        status = visit.query.get("status", "")
        rows, later = self._listing.search(words, status, start)
        values = {"rows": rows, "start": start, "later": later, "q": words, "status": status}
        return Page("threads.html", {**values, "statuses": STATUSES, "version": version})

    def thread(self, visit: Visit) -> Page:
        """Show one branch of a thread: its timeline, its path, and what it waits for."""
        name = visit.query.get("id", "")
        values = self._live_values(name)
        info = self._saver.get_thread(name)
        if info is None:
            return Page("problem.html", {"problem": f"There is no thread {name!r}."}, 404)
        try:
            proof = self._saver.verify(name)
        except JournalError as error:
            return Page("damaged.html", {**values, "problem": str(error)})
        overview = self._saver.read_thread(name)
        checkpoints = self._saver.read_checkpoints(name)
        calls = read_calls(checkpoints, self._saver.read_effects(name), conversation_in(overview.values))
        branch = Branch(checkpoints, calls, _number(visit.query, "branch"))
        operator = self._operator_of(info)
        if operator and not operator.knows(checkpoints):
            operator = None
        page = min(_number(visit.query, "page") or 1, branch.pages)
        state = branch.head.read_values()
        values |= {
            "info": info,
            "overview": overview,
            "waiting": waiting_in(self._saver, overview, info),
            "operator": operator,
            "can_go_on": _can_go_on(overview),
            "proof": proof,
            "branch": branch,
            "page": page,
            "steps": branch.page(page),
            "usage": tokens_of(branch.calls),
            "state": {key: value for key, value in state.items() if key != KNOWLEDGE},
            "knowledge": state.get(KNOWLEDGE),
            "drawing": draw_path(branch.steps, operator and operator.graph),
        }
        return Page("thread.html", values)

    def inbox(self, visit: Visit) -> Page:
        """Show a page of the threads that wait for a person."""

        def row_of(info: ThreadInfo) -> Waiting | None:
            try:
                return waiting_in(self._saver, self._saver.read_thread(info.id), info) or None
            except JournalError:  # The list of threads shows that it is damaged.
                return None

        version = self._version()
        start = _number(visit.query, "start") or 0
        # A chat may finish its turn with a call's outcome unknown, so finished threads count too, but last.
        list_threads = self._saver.list_threads
        finished = list_threads(status="finished")
        threads = chain(
            list_threads(status="paused"),
            list_threads(status="finished", metadata={PENDING_LABEL: True}),
            chain.from_iterable(list_threads(status=status) for status in _UNFINISHED),
            (info for info in finished if not info.metadata.get(PENDING_LABEL)),
        )
        rows, later = one_page(threads, start, row_of)
        values = {"rows": rows, "start": start, "later": later, "version": version}
        return Page("inbox.html", {**values, "operator_of": self._operator_of})

    def chat(self, visit: Visit) -> Page | Redirect:
        """Show a thread as a chat, or go to a new one if none is named."""
        if not (self._operator and self._operator.can_chat):
            raise AgentCoreError("To chat, start the console with a ChatAgent: agentcore console app:agent")
        name = visit.query.get("id")
        if not name:
            return Redirect(address("/chat", id=f"chat-{secrets.token_hex(4)}"))
        values = self._live_values(name) | {"operator": self._operator, "request_id": secrets.token_hex(16)}
        if self._saver.last_record(name):
            overview = self._saver.read_thread(name)
            info = self._info(name)
            values |= {
                "info": info,
                "operator": self._operator_of(info),
                "overview": overview,
                "messages": conversation_in(overview.values),
                "waiting": waiting_in(self._saver, overview, info),
                "can_go_on": _can_go_on(overview),
            }
        return Page("chat.html", values)

    def say(self, visit: Visit) -> Redirect:
        """Send a chat message."""
        form = visit.form
        thread = form.get("thread", "")
        variables = _json_object(form.get("variables", ""), "The variables")
        if not (thread and form.get("text", "").strip()):
            raise AgentCoreError("The message is empty. Write one.")
        self._operator_for(thread).say(thread, form["text"], form.get("request_id"), variables or {})
        return Redirect(address("/chat", id=thread))

    def decide(self, visit: Visit) -> Redirect:
        """Approve or reject a call, in the name of whoever has signed in."""
        form = visit.form
        waiting = self._waiting(visit)
        by = visit.session.name
        # The digest is of the call that the person saw.
        seen = (form.get("id"), form.get("digest"))
        approval = next((each for each in waiting.approvals if (each.id, each.digest) == seen), None)
        if approval is None:
            raise ResumeError(_SETTLED)
        if _chose(form, "approve", "reject"):
            decision = approval.approved(args=_json_object(form.get("args", ""), "The arguments"), by=by)
        else:
            decision = approval.rejected(form.get("reason", "").strip(), by=by)
        self._operator_for(waiting.thread).answer(waiting.thread, approval.id, decision)
        return self._back(visit, f"{'Approved' if decision.approved else 'Rejected'} {approval.name}.")

    def answer(self, visit: Visit) -> Redirect:
        """Answer a thread's question."""
        form = visit.form
        waiting = self._waiting(visit)
        if form.get("id") not in [question.id for question in waiting.questions]:
            raise ResumeError(_SETTLED)
        self._operator_for(waiting.thread).answer(waiting.thread, form["id"], _value(form))
        return self._back(visit, "Answered.")

    def reconcile(self, visit: Visit) -> Redirect:
        """Record whether a call or an effect that was cut off took effect."""
        form = visit.form
        waiting = self._waiting(visit)
        done = _chose(form, "done", "not-done")
        id = form.get("id", "")
        if call := waiting.unknown_calls.get(id):
            verdict = "The call took effect." if done else "The call did not take effect."
            result = f"{verdict} {form.get('value', '')}".strip()
            self._operator_for(waiting.thread).reconcile(waiting.thread, call, result, done=done)
        elif id in [effect.idempotency_key for effect in waiting.effects]:
            self._saver.reconcile(waiting.thread, id, done=done, result=_value(form) if done else None)
        else:
            raise ResumeError(_SETTLED)
        return self._back(visit, f"Recorded as {'done' if done else 'not done'}.")

    def go_on(self, visit: Visit) -> Redirect:
        thread = visit.form.get("thread", "")
        if not _can_go_on(self._saver.read_thread(thread)):
            raise ResumeError("That thread has nothing to continue with now.")
        self._operator_for(thread).go_on(thread)
        return self._back(visit, "Continued.")

    def _live_values(self, thread: str) -> dict[str, Any]:
        """Return the values with which a thread's page keeps itself up to date.

        Call it before reading the thread, so that a page is never older than its version says.
        """
        return {"version": self._version(thread), "thread": thread, "job": self._job(thread)}

    def _version(self, thread: str | None = None) -> str:
        """Return a token that changes when a page about the thread would. With None, about all threads."""
        if thread is None:
            active = [info for status in _ACTIVE for info in self._saver.list_threads(status=status)]
            latest = [*islice(self._saver.find_threads(), 1), *active]
            # A run's steps leave its entry in the index as it is, so only its records tell of them.
            heads = (self._saver.last_record(info.id) for info in active[:ROWS_A_PAGE])
            entries = ((info.id, info.status, info.microseconds) for info in latest)
            return str(hash((*entries, *(head and head.digest for head in heads))))
        info = self._saver.get_thread(thread)
        last = self._saver.last_record(thread)
        job = self._job(thread)
        # Only the lock tells that a run has died.
        is_held = info and info.status == "running" and self._saver.is_locked(thread)
        return str(hash((info and info.status, last and last.digest, is_held, repr(job))))

    def _job(self, thread: str) -> Job | None:
        return self._operator.job_on(thread) if self._operator else None

    def _waiting(self, visit: Visit) -> Waiting:
        thread = visit.form.get("thread", "")
        return waiting_in(self._saver, self._saver.read_thread(thread), self._info(thread))

    def _info(self, thread: str) -> ThreadInfo:
        info = self._saver.get_thread(thread)
        if info is None:
            raise AgentCoreError(f"There is no thread {thread!r}.")
        return info

    def _operator_of(self, info: ThreadInfo) -> Operator | None:
        """Return the operator, or None for another agent's thread, whose page offers no way to run it."""
        return self._operator if self._operator and self._operator.owns(info) else None

    def _operator_for(self, thread: str) -> Operator:
        """Return the operator, or raise an error that says why it may not run this thread."""
        if self._operator is None:
            raise AgentCoreError("That needs the agent's code. Start with: agentcore console app:agent")
        info = self._saver.get_thread(thread)
        if info and not self._operator.owns(info):
            raise AgentCoreError(
                f"Thread {thread!r} belongs to the agent {info.agent!r}. Start the console with that one."
            )
        if self._saver.last_record(thread) and not self._operator.knows(self._saver.read_checkpoints(thread)):
            raise AgentCoreError(f"Thread {thread!r} is another graph's. Start the console with that one.")
        return self._operator

    def _back(self, visit: Visit, notice: str) -> Redirect:
        """Go back to the page that a form came from. The notice is dropped if the job has failed."""
        thread = visit.form["thread"]
        job = self._job(thread)
        if self._saver.get_thread(thread) is None:  # A call without a thread had it only for the wait.
            return Redirect("/inbox", notice)
        path = "/chat" if visit.form.get("from") == "/chat" else "/thread"
        return Redirect(address(path, id=thread), "" if job and job.problem else notice)


def _can_go_on(thread: ThreadOverview) -> bool:
    """Whether a thread can continue without an answer, as after a failure or at a breakpoint."""
    is_at_rest = thread.status in ("paused", *_UNFINISHED)
    return is_at_rest and not (thread.interrupts or thread.unknown_effects)


def _number(query: Mapping[str, str], name: str) -> int | None:
    text = query.get(name)
    if text and not (text.isdecimal() and len(text) < 10):
        raise AgentCoreError(f"In the address, {name} must be a whole number.")
    return int(text) if text else None


def _chose(form: Mapping[str, str], yes: str, no: str) -> bool:
    """Whether the form's action is `yes`. Raises if it is neither of the two."""
    if form.get("action") not in (yes, no):
        raise AgentCoreError(f"The action must be {yes} or {no}.")
    return form["action"] == yes


def _value(form: Mapping[str, str]) -> Any:
    text = form.get("value", "")
    return _json(text, "The value") if form.get("is_json") else text


def _json(text: str, what: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise AgentCoreError(f"{what} cannot be read as JSON: {error}. Nothing was sent.") from None


def _json_object(text: str, what: str) -> dict[str, Any] | None:
    value = _json(text, what) if text.strip() else None
    if not isinstance(value, dict | None):
        raise AgentCoreError(f'{what} must be a JSON object, such as {{"name": "value"}}. Nothing was sent.')
    return value
