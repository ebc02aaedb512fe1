"""Questions and their answers. An answer goes to the question that it was given for, once."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from agentcore._journal.log import entries
from agentcore._runtime.tasks.ids import derive_id, fingerprint, looks_derived
from agentcore._runtime.tasks.scope import (
    check_wanted,
    is_side_coroutine,
    private_copy,
    running_task,
    scope_of,
)
from agentcore._types.controls import Interrupt, Reconciled, UnknownEffect
from agentcore.errors import GraphInterrupt, ResumeError

if TYPE_CHECKING:
    from agentcore._journal.log.history import StoredCheckpoint
    from agentcore._kernel import Task
    from agentcore._runtime.tasks.ledger import Ledger

_LABEL = "interrupt "
_NO_ANSWER = object()


def interrupt(value: Any, *, response_schema: Any = None, ask_if_changed: bool = False) -> Any:
    """Pause the run with a question, and return the answer once `Command(resume=...)` has brought it.

    The node then starts again from its top, so put what must not repeat in `runtime.effect`. With a type
    as `response_schema`, the answer is validated as one; a dict is only passed on, as JSON Schema.

    With `ask_if_changed`, an answer holds only for the `value` that was shown. If the node now has another,
    the run pauses again under a new id, though an answer stays for the effects that have acted on it.

    If the node fails after an answer on which no effect or task has acted, a new answer replaces it.
    """
    task = running_task("interrupt()")
    check_wanted(task)
    run = task.run
    run.journal.start_recording(run)
    scope = scope_of(task)
    ledger = run.ledger
    # Coroutines beside the node's own reach their questions in any order, so there the value counts.
    label = _LABEL + (fingerprint(value) if is_side_coroutine(task) else "")
    question = _question_id(task, label, scope.count(label))
    adapter = None
    if response_schema is not None and not isinstance(response_schema, dict):
        from pydantic import TypeAdapter

        adapter = TypeAdapter(response_schema)
    if ask_if_changed:
        from agentcore._runtime.tasks.changed_questions import current_id

        question = current_id(task, question, value, adapter.json_schema() if adapter else response_schema)
    if question not in ledger.answers:
        answer = _NO_ANSWER
        if not ask_if_changed:  # An early answer was given before anyone saw this value.
            with suppress(IndexError):
                answer = ledger.take_early_answer()
        if answer is _NO_ANSWER:
            schema = adapter.json_schema() if adapter else response_schema
            raise GraphInterrupt([Interrupt(value, question, response_schema=schema)])
        run.journal.note(task, [(entries.ANSWER, (question, answer))])
        ledger.add_answers({question: answer})
    answer = private_copy(task, ledger.use_answer(scope.task_id, question))
    return adapter.validate_python(answer) if adapter else answer


def is_bad_answer(error: BaseException) -> bool:
    """Whether `interrupt` has refused an answer that does not fit its schema."""
    from traceback import walk_tb

    frames = (frame for frame, _ in walk_tb(error.__traceback__))
    return isinstance(error, ValueError) and any(frame.f_code is interrupt.__code__ for frame in frames)


def next_answer(task: Task) -> Any:
    """What `interrupt` would return now, in the node's own coroutine, or None if it would pause."""
    if not (answers := task.run.ledger.answers):
        return None
    return answers.get(_question_id(task, _LABEL, scope_of(task).counted(_LABEL)))


def return_last_answer(branch: Task) -> None:
    """Refuse the answer that a branch was last given, whatever the task's other branches do with theirs."""
    if count := scope_of(branch).counted(_LABEL):
        branch.run.ledger.return_answer(_question_id(branch, _LABEL, count - 1))


def _question_id(task: Task, label: str, count: int) -> str:
    return derive_id(task.id, task.node.stored_name, label, count)


def match_answers(ledger: Ledger, saved: StoredCheckpoint, resume: Any) -> dict[str, Any]:
    """Give a resume value to the ledger, and return the answers to record. Raises ResumeError."""
    notes = saved.notes
    thread = saved.reader.thread
    if any(_continues(saved, child) for child in saved.children):
        raise ResumeError(
            f"Thread {thread!r} has moved on from that checkpoint, so its questions are settled."
        )
    open_questions = {question.id: question for question in notes.all_open_questions()}
    # A question that came from a breakpoint's early answer was never stored, but can be corrected too.
    choices = dict.fromkeys(notes.rejected) | open_questions
    if isinstance(resume, dict) and resume and all(map(looks_derived, resume)):
        answers = resume
    elif len(choices) > 1:
        raise ResumeError(
            f"Thread {thread!r} has multiple pending interrupts, so an answer must name its question: "
            f"Command(resume={{id: answer}}). The ids are {', '.join(choices)}."
        )
    elif choices:
        answers = dict.fromkeys(choices, resume)
    elif _has_work(saved) and _expects_one_question(saved) and not isinstance(resume, Reconciled):
        ledger.add_early_answers([resume])
        return {}
    else:
        advice = (
            "To finish its step, or to be asked again, continue with None."
            if _has_work(saved)
            else "Its last run has finished."
        )
        raise ResumeError(f"Thread {thread!r} has no open question to answer. {advice}")

    for question, answer in answers.items():
        if question not in choices:
            raise ResumeError(
                f"Interrupt {question} is not open on thread {thread!r}: it is settled, or never was. "
                + (f"The open ones are {', '.join(choices)}." if choices else "None is open.")
            )
        asked = open_questions.get(question)
        if asked and isinstance(asked.value, UnknownEffect) and not isinstance(answer, Reconciled):
            raise ResumeError(
                f"The effect {asked.value.key!r} was cut off, and may or may not have happened. Find out, "
                "then resume with Reconciled(done=True, result=...) or Reconciled(done=False)."
            )
    ledger.add_answers(answers)
    return answers


def _expects_one_question(saved: StoredCheckpoint) -> bool:
    """Whether an answer can wait for whichever question comes first."""
    if saved.notes.at_breakpoint:
        return True
    if saved.header.source != "update" or saved.notes.asked:
        return False
    # An edit has its tasks ask again from their first question. The answer may be meant for a later one.
    while saved.header.source == "update" and saved.header.parent:
        saved = saved.reader.require(saved.header.parent)
        if saved.notes.answers or sum(map(len, saved.notes.asked.values())) > 1:
            return any(child.header.source == "loop" for child in saved.children)
    return not (saved.header.source == "update" and saved.header.is_pruned)  # What it replaced is unknown.


def _continues(saved: StoredCheckpoint, child: StoredCheckpoint) -> bool:
    """A fork from an older checkpoint is other work, and leaves that checkpoint's questions open."""
    return child.header.source in ("loop", "input") or child.header.lineage == saved.header.lineage


def _has_work(saved: StoredCheckpoint) -> bool:
    return saved.has_agenda() or bool(saved.notes.commands)
