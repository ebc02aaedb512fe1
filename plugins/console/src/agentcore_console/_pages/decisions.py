"""The forms with which a person moves a thread on: a message, a decision, an answer or an outcome."""

from __future__ import annotations

from typing import Any

from agentcore import AgentCoreError
from agentcore.errors import ResumeError
from agentcore_console._agents import Agents
from agentcore_console._waiting import Waiting, can_go_on, waiting_in
from agentcore_console._web.site import Site
from agentcore_console._web.views import Visit

_SETTLED = "That no longer waits: someone has settled it, or a new message withdrew it."


def add_to(site: Site, agents: Agents) -> None:
    forms = _Forms(agents)
    site.add_form("/chat", forms.say)
    site.add_form("/decide", forms.decide)
    site.add_form("/answer", forms.answer)
    site.add_form("/reconcile", forms.reconcile)
    site.add_form("/continue", forms.go_on)


class _Forms:
    """The handlers of those forms."""

    def __init__(self, agents: Agents) -> None:
        self._agents = agents
        self._saver = agents.saver

    def say(self, visit: Visit) -> str:
        """Send a chat message."""
        form = visit.form
        thread = form.get("thread", "")
        variables = visit.json_object("variables", "The variables")
        if not (thread and form.get("text", "").strip()):
            raise AgentCoreError("The message is empty. Write one.")
        self._agents.require_operator(thread).say(thread, form["text"], form.get("_request"), variables or {})
        return self._report(thread, "")

    def decide(self, visit: Visit) -> str:
        """Approve or reject a call, in the name of whoever has signed in."""
        form = visit.form
        waiting = self._waiting(visit)
        by = visit.session.name
        # The digest is of the call that the person saw.
        seen = (form.get("id"), form.get("digest"))
        approval = next((each for each in waiting.approvals if (each.id, each.digest) == seen), None)
        if approval is None:
            raise ResumeError(_SETTLED)
        if visit.chose("approve", "reject"):
            decision = approval.approved(args=visit.json_object("args", "The arguments"), by=by)
        else:
            decision = approval.rejected(form.get("reason", "").strip(), by=by)
        self._agents.require_operator(waiting.thread).answer(waiting.thread, approval.id, decision)
        verdict = "Approved" if decision.approved else "Rejected"
        return self._report(waiting.thread, f"{verdict} {approval.name}.")

    def answer(self, visit: Visit) -> str:
        """Answer a thread's question."""
        form = visit.form
        waiting = self._waiting(visit)
        if form.get("id") not in [question.id for question in waiting.questions]:
            raise ResumeError(_SETTLED)
        self._agents.require_operator(waiting.thread).answer(waiting.thread, form["id"], _value(visit))
        return self._report(waiting.thread, "Answered.")

    def reconcile(self, visit: Visit) -> str:
        """Record whether a call or an effect that was cut off took effect."""
        form = visit.form
        waiting = self._waiting(visit)
        done = visit.chose("done", "not-done")
        id = form.get("id", "")
        if call := waiting.unknown_calls.get(id):
            verdict = "The call took effect." if done else "The call did not take effect."
            result = f"{verdict} {form.get('value', '')}".strip()
            self._agents.require_operator(waiting.thread).reconcile(waiting.thread, call, result, done=done)
        elif id in [effect.idempotency_key for effect in waiting.effects]:
            self._saver.reconcile(waiting.thread, id, done=done, result=_value(visit) if done else None)
        else:
            raise ResumeError(_SETTLED)
        return f"Recorded as {'done' if done else 'not done'}."

    def go_on(self, visit: Visit) -> str:
        thread = visit.form.get("thread", "")
        if not can_go_on(self._saver.read_thread(thread)):
            raise ResumeError("That thread has nothing to continue with now.")
        self._agents.require_operator(thread).go_on(thread)
        return self._report(thread, "Continued.")

    def _waiting(self, visit: Visit) -> Waiting:
        thread = visit.form.get("thread", "")
        info = self._saver.get_thread(thread)
        if info is None:
            raise AgentCoreError(f"There is no thread {thread!r}.")
        return waiting_in(self._saver, self._saver.read_thread(thread), info)

    def _report(self, thread: str, done: str) -> str:
        """Say what was done, unless the thread's job has already failed."""
        job = self._agents.job_on(thread)
        if job and job.problem:
            raise AgentCoreError(job.problem)
        return done


def _value(visit: Visit) -> Any:
    return visit.json("value", "The value") if visit.form.get("is_json") else visit.form.get("value", "")
