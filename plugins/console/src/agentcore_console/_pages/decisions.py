"""The forms with which a person moves a thread on: a message, a decision, an answer or an outcome."""

from __future__ import annotations

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from weakref import WeakValueDictionary

from agentcore import AgentCoreError, Message
from agentcore.chat_state import request_message_id
from agentcore.errors import ResumeError
from agentcore.runs import Run
from agentcore_console._running.agents import Agents
from agentcore_console._running.failures import WITHHELD, FailedRun
from agentcore_console._running.operator import SETTLED, Operator
from agentcore_console._running.standing import Standing, standing_of
from agentcore_console._web.answers import fields_of, read_answer, read_value
from agentcore_console._web.site import Site
from agentcore_console._web.views import Visit

_PATIENCE_SECONDS = 0.5
"""How long a form waits for its run, so that a quick refusal shows beside what was typed."""


def add_to(site: Site, agents: Agents) -> None:
    forms = _Forms(agents)
    site.add_to_templates(answer_fields=fields_of)
    site.add_form("/chat", forms.say)
    site.add_form("/decide", forms.decide)
    site.add_form("/answer", forms.answer)
    site.add_form("/reconcile", forms.reconcile)
    site.add_form("/continue", forms.go_on)


class _Forms:
    """The handlers of those forms."""

    def __init__(self, agents: Agents) -> None:
        self._agents = agents
        self._turns: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._turns_lock = threading.Lock()

    def say(self, visit: Visit) -> str:
        """Send a chat message."""
        form = visit.form
        thread = form.get("thread", "")
        variables = visit.json_object("variables", "The variables")
        if not (thread and form.get("text", "").strip()):
            raise AgentCoreError("The message is empty. Write one.")
        operator = self._agents.require_operator(thread, form.get("agent", ""))
        message = Message(
            "user", form["text"], id=request_message_id(form.get("_request") or secrets.token_hex())
        )
        run = operator.say(thread, message, variables or {})
        self._agents.keep_message(run, message)
        _, failure = self._outcome(operator, run)
        if failure and failure.unsent:
            raise AgentCoreError(failure.problem)
        return ""

    def decide(self, visit: Visit) -> str:
        """Approve or reject a call, in the name of whoever has signed in."""
        form = visit.form
        by = visit.session.name
        # The digest is of the call that the person saw.
        seen = (form.get("id"), form.get("digest"))
        with self._turn_at(visit) as standing:
            approval = next((each for each in standing.approvals if (each.id, each.digest) == seen), None)
            if approval is None:
                raise ResumeError(SETTLED)
            if visit.chose("approve", "reject"):
                decision = approval.approved(args=visit.json_object("args", "The arguments"), by=by)
            else:
                decision = approval.rejected(form.get("reason", "").strip(), by=by)
            operator = self._agents.require_operator(standing.thread)
            try:
                run = operator.decide(standing.thread, decision)
            except AgentCoreError as error:
                if operator.withholds_context(standing.thread):
                    raise AgentCoreError(f"{error} {WITHHELD}") from None
                raise
        verdict = "Approved" if decision.approved else "Rejected"
        edit = "" if decision.args is None else ", with your changes"
        return self._report(operator, run, approval.id, f"{verdict} {approval.name}{edit}.")

    def answer(self, visit: Visit) -> str:
        """Answer a thread's question."""
        with self._turn_at(visit) as standing:
            question = next((each for each in standing.questions if each.id == visit.form.get("id")), None)
            if question is None:
                raise ResumeError(SETTLED)
            answer = read_answer(visit, question.response_schema)
            operator = self._agents.require_operator(standing.thread)
            run = operator.answer(standing.thread, question.id, answer, by=visit.session.name)
        return self._report(operator, run, question.id, "Answered.")

    def reconcile(self, visit: Visit) -> str:
        """Record whether a call or an effect that was cut off took effect."""
        done = visit.chose("done", "not-done")
        id = visit.form.get("id", "")
        by = visit.session.name
        with self._turn_at(visit) as standing:
            thread = standing.thread
            if call := standing.unknown_calls.get(id):
                verdict = "The call took effect." if done else "The call did not take effect."
                result = f"{verdict} {visit.form.get('value', '')}".strip()
                agent = self._agents.require_operator(thread).require_agent()
                agent.reconcile(call, result, thread=thread, done=done, by=by)
            elif effect := standing.effects.get(id):
                value = read_value(visit) if done else None
                self._agents.saver.reconcile(thread, effect, done=done, result=value, by=by)
            else:
                raise ResumeError(SETTLED)
        return f"Recorded as {'done' if done else 'not done'}."

    def go_on(self, visit: Visit) -> str:
        with self._turn_at(visit) as standing:
            if not standing.can_go_on:
                raise ResumeError("That thread has nothing to continue with now.")
            operator = self._agents.require_operator(standing.thread)
            run = operator.go_on(standing.thread)
        _, failure = self._outcome(operator, run)
        if failure:
            raise AgentCoreError(failure.problem)
        return "Continued."

    @contextmanager
    def _turn_at(self, visit: Visit) -> Iterator[Standing]:
        """Read the form's thread, one form at a time. Of two people who decide at once, one is told so."""
        thread = visit.form.get("thread", "")
        with self._turns_lock:
            turn = self._turns.setdefault(thread, threading.Lock())
        with turn:
            standing = standing_of(self._agents, thread)
            if standing.info is None:
                raise AgentCoreError(f"There is no thread {thread!r}.")
            yield standing

    def _report(self, operator: Operator, run: Run, answered: str, done: str) -> str:
        """Say that an answer was taken, unless it was refused. A later failure is the thread's to show."""
        if run.status == "queued":
            return f"{done} It is queued."
        standing, failure = self._outcome(operator, run)
        waiting = [*(each.id for each in standing.approvals), *(each.id for each in standing.questions)]
        if failure and answered in waiting:
            raise AgentCoreError(failure.problem)
        if failure and isinstance(failure.run.error, ResumeError):
            raise ResumeError(SETTLED)
        return done

    def _outcome(self, operator: Operator, run: Run) -> tuple[Standing, FailedRun | None]:
        """Wait briefly for a run that has begun. Returns where its thread then stands, and its failure."""
        if run.status == "running":
            with suppress(Exception):  # The run's error is stored with it.
                operator.runner.result(run, timeout=_PATIENCE_SECONDS)
        standing = standing_of(self._agents, run.thread)
        return standing, next((each for each in standing.failures if each.run.id == run.id), None)
