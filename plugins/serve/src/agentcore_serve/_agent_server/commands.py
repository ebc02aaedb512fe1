"""Starts the run of a `command`: an answer, a decision, or a graph's update and goto."""

from __future__ import annotations

from typing import Any

from agentcore import Approval, ClientCall
from agentcore.runs import Run
from agentcore.types import Command, Reconciled, Send, UnknownEffect

from .._caller import Caller
from .._failures import Failure
from .._served import Served
from .._site import Site
from .._threads import Thread
from . import requests
from .inputs import check_may_steer, graph_values
from .requests import invalid, unsupported
from .responses import Json


async def start_command(
    site: Site, served: Served, caller: Caller, thread: Thread, given: requests.Command, options: Json
) -> Run:
    steers = given.update is not None or bool(given.goto)
    if steers:
        check_may_steer(served, caller, "send a command's update or goto")
    elif given.resume is None:
        raise invalid("The command is empty. Give it a resume, an update or a goto.")
    answers: Json = {}
    if given.resume is not None:
        questions = await _open_questions(served, thread)
        answers = _by_id(given.resume, questions)
        for id, answer in answers.items():
            question = questions[id]
            if isinstance(question, (Approval, UnknownEffect)) and (steers or len(answers) > 1):
                raise unsupported("a decision together with anything else", "Send each in a run of its own.")
            if isinstance(question, Approval):
                return await site.decide(served, caller, thread, id, *_decision(answer), **options)
            if isinstance(question, UnknownEffect):
                verdict: Command[Any] = Command(resume={id: _verdict(answer)})
                return await site.resume_for(served, caller, thread, verdict, **options)
            if isinstance(question, ClientCall) and isinstance(answer, dict):
                answers[id] = answer.get(question.call.id, answer)  # As the JavaScript client wraps it.
    if not steers:
        return await site.answer(served, caller, thread, answers, **options)
    goto = given.goto if isinstance(given.goto, list) else [given.goto] if given.goto else []
    targets = [_target(served, caller, each) for each in goto]
    update = graph_values(caller, given.update)
    command: Command[str] = Command(resume=answers or None, update=update, goto=targets)
    return await site.start(served, caller, thread, command, **options)


async def _open_questions(served: Served, thread: Thread) -> Json:
    """The value of each interrupt by its id, with the approvals that are set aside."""
    questions = {question.id: question.value for question in await served.interrupts(thread)}
    if served.agent:
        questions |= {approval.id: approval for approval in await served.approvals(thread)}
    return questions


def _by_id(resume: Any, questions: Json) -> Json:
    """Match a resume value to the questions that it answers."""
    if isinstance(resume, dict) and any(key in questions or _may_be_id(key) for key in resume):
        if not questions.keys() >= resume.keys():
            raise Failure(404, "interrupt_not_found", "No such question is open. It may be answered.")
        return dict(resume)
    if not questions:
        message = "The thread has no open question. To go on from a breakpoint, start a run without input."
        raise Failure(409, "cannot_resume", message)
    pausing = [
        id for id, value in questions.items() if not (isinstance(value, Approval) and value.is_set_aside)
    ]
    ids = pausing or list(questions)
    if len(ids) > 1:
        raise invalid("Several questions are open. Say which this answers: resume={interrupt's id: answer}.")
    return {ids[0]: resume}


def _may_be_id(key: str) -> bool:
    """Whether a key looks like an interrupt's id. A repeated answer must not go to the next question."""
    digits = key.replace("-", "")
    return len(digits) == 32 and set(digits) <= set("0123456789abcdef")


def _decision(answer: Any) -> tuple[bool, str]:
    """Whether a call is approved, and if not, why."""
    match answer:
        case bool(approved):
            return approved, ""
        case {"approved": bool(approved), **rest} if not rest:
            return approved, ""
        case {"approved": bool(approved), "reason": str(reason), **rest} if not rest:
            return approved, reason
    raise invalid('Answer an approval with true, false, or {"approved": false, "reason": "..."}.')


def _verdict(answer: Any) -> Reconciled:
    match answer:
        case {"done": bool(done), **rest} if rest.keys() <= {"result"}:
            return Reconciled(done, rest.get("result"))
    raise invalid('Answer an unknown effect with {"done": true, "result": ...} or {"done": false}.')


def _target(served: Served, caller: Caller, given: str | requests.Send) -> str | Send:
    node = given if isinstance(given, str) else given.node
    if node not in served.graph.nodes and node != "__end__":
        raise invalid(f"The graph has no node {node[:64]!r} to go to.")
    return node if isinstance(given, str) else Send(node, graph_values(caller, given.input))
