"""Turns what a caller sends into a run of the graph. Any refusal comes before anything is stored."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING, Any, Final

from agentcore._agent.approvals import Decision
from agentcore._agent.binding import CallerValues
from agentcore._agent.errands import ERRAND_KEY, Errand
from agentcore._agent.history import changes_for, is_answered, last_turn, repeats_open_question
from agentcore._agent.inputs import (
    CHAT_OPTIONS,
    MESSAGE_OPTIONS,
    ChatOptions,
    Input,
    Regenerate,
    history_from,
    metadata_from,
    question_from,
    user_from,
)
from agentcore._agent.marks import is_among, is_stored_as, sent_digest, unknown_calls
from agentcore._agent.middleware import Hooks
from agentcore._agent.modes import Mode
from agentcore._agent.replies import Reply, reply_from
from agentcore._agent.teams import Team
from agentcore._agent.threads import Graph, Thread
from agentcore._contract.messages import Message, as_message, as_messages
from agentcore._runtime.blueprint import suggest
from agentcore._runtime.reporter import INTERRUPT
from agentcore._runtime.settings import USER_KEY
from agentcore.errors import ResumeError, ThreadBusyError
from agentcore.types import Command

if TYPE_CHECKING:
    from typing_extensions import Self

_STANDALONE: Final = "__standalone__"
"""Starts the name of a thread that exists only so that a call without one can wait for approval."""


@dataclass(frozen=True, slots=True)
class Graphs:
    team: Team
    threaded: Graph
    unsaved: Graph
    may_ask: bool
    context_for: Callable[[str], Any] | None

    def thread(self, name: str) -> Thread:
        return Thread(self.threaded, self.team, name)


class Sending:
    """One call of an agent. After `prepare`, it either `is_repeated` or has a run for a driver.

    Prepare, run and finish it inside `with`, which it leaves with a `reply` or an error.
    """

    reply: Reply[Any]
    is_repeated = False
    """The request was sent before, and the reply is that of the first time."""
    input: Any
    config: dict[str, Any]
    errand: Errand
    _question: Message | None = None

    def __init__(self, graphs: Graphs, message: Input, options: ChatOptions) -> None:
        for name in options:
            if name not in CHAT_OPTIONS:
                raise TypeError(f"A chat has no option {name!r}. {suggest(name, CHAT_OPTIONS)}")
        self._graphs, self._message, self._options = graphs, message, options
        self._thread = options.get("thread")
        if self._thread is None and isinstance(message, Decision):
            self._thread = message.thread
        self._user = user_from(options)
        self.graph = graphs.threaded

    async def prepare(self, mode: Mode) -> None:
        message, options = self._message, self._options
        metadata = metadata_from(options)
        thread = None if self._thread is None else self._graphs.thread(self._thread)
        if thread:
            self._user = thread.enter_as(self._user)
        self.errand = Errand(self._graphs.team, await self._context(mode), self._thread)
        self.errand.is_checked = True
        if isinstance(message, (Decision, Command, Regenerate)):
            self._continue(thread, message)
        elif thread is None:
            question, history = question_from(message, options), history_from(options)
            if hooks := self._input_hooks({"messages": history}):
                question = await hooks.check_input(mode, question, self.errand.turn)
            self._begin_alone(history, question)
        else:
            self._question = question_from(message, options)
            await self._begin_on(mode, thread, self._question)
        if metadata and not self.is_repeated:
            self.config["metadata"] = metadata

    async def _context(self, mode: Mode) -> Any:
        """The caller's own, or else the one of the thread's user."""
        context, context_for = self._options.get("context"), self._graphs.context_for
        if context is None and context_for and self._user is not None:
            return await mode.call(context_for, self._user)
        return context

    def finish(self, state: Mapping[str, Any]) -> None:
        if self.errand.failure:
            raise self.errand.failure
        if not state.get(INTERRUPT):
            self._forget_standalone_thread()
        elif self._thread is None:
            raise ResumeError(
                "A tool has paused with a question, which only a thread can hold. Pass thread=."
            )
        self.reply = reply_from(state, self.errand, self._thread)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, failure: BaseException | None, traceback: object) -> bool:
        if failure and self._options.get("thread") is None and not isinstance(self._message, Decision):
            self._forget_standalone_thread()  # Nobody has its name.
        return isinstance(failure, ThreadBusyError) and self._take_reply_of_duplicate()

    def _take_reply_of_duplicate(self) -> bool:
        """If the run that came between was this very request, sent twice, both get its reply."""
        if self._thread is None or not (self._question and self._question.id):
            return False
        thread = self._graphs.thread(self._thread)
        thread.enter_as(self._user)
        if turn := _earlier_turn(thread, self._question):
            self._repeat_reply(thread, turn)
        return self.is_repeated

    def _continue(self, thread: Thread | None, message: Decision | Command[Any] | Regenerate) -> None:
        for name in filter(self._options.get, MESSAGE_OPTIONS):
            raise ValueError(f"{name}= goes with a message. A turn that has begun keeps what it has.")
        if thread is None:
            raise ResumeError("Say which thread to continue: pass thread=.")
        if isinstance(message, Regenerate):
            self._regenerate(thread)
        else:
            self._answer(thread, message)

    def _begin_alone(self, history: list[Message], question: Message) -> None:
        self.input = self._new_turn([*history, question])
        self.config = {"configurable": {ERRAND_KEY: self.errand}}
        if self._graphs.may_ask or (history and unknown_calls(history)):
            self._thread = f"{_STANDALONE}{os.urandom(16).hex()}"
            self.config["configurable"] |= {"thread_id": self._thread, USER_KEY: self._user}
        else:
            self.graph = self._graphs.unsaved

    async def _begin_on(self, mode: Mode, thread: Thread, question: Message) -> None:
        if self._options.get("history"):
            raise ValueError("A thread has its own history. Pass thread= or history=, not both.")
        if turn := _earlier_turn(thread, question):
            if thread.has_unreported_answer and not question.id:
                thread.finish_run()
            self._repeat_reply(thread, turn)
            changes = []
        else:
            if hooks := self._input_hooks(thread.values):
                question = await hooks.check_input(mode, question, self.errand.turn)
            changes = changes_for(question, thread.snapshot)
        if not self.is_repeated:
            self._go_on(thread, changes)

    def _go_on(self, thread: Thread, changes: list[Any]) -> None:
        """With no changes, the latest turn continues with the results that it has so far."""
        variables = {**thread.values.get("variables", {}), **(self._options.get("variables") or {})}
        if not changes and thread.can_run_open_calls and variables == thread.values.get("variables", {}):
            self.input, self.config = None, thread.config(self.errand)
            return
        thread.abandon_open_calls()
        self.input, self.config = {**self._new_turn(changes), "agent_spent": {}}, thread.config(self.errand)

    def _input_hooks(self, state: Mapping[str, Any]) -> Hooks | None:
        """Those that must see the message, if any. Raises if the turn lacks a context or a variable."""
        role = self.errand.role_after(state.get("messages", ()))
        if self._thread is not None or self._graphs.may_ask:  # A missing variable must cost no approval.
            role.render.messages({**state.get("variables", {}), **(self._options.get("variables") or {})}, ())
        return role.hooks if role.hooks.before_turn else None

    def _new_turn(self, messages: list[Any]) -> dict[str, Any]:
        variables = self._options.get("variables")
        return {"messages": messages, "variables": dict(variables)} if variables else {"messages": messages}

    def _repeat_reply(self, thread: Thread, turn: list[Message]) -> None:
        if reply := self._earlier_reply(thread, turn):
            self.reply, self.is_repeated = reply, True

    def _earlier_reply(self, thread: Thread, turn: list[Message]) -> Reply[Any] | None:
        """None if that turn is the latest and has failed or was stopped, so that it goes on now."""
        if last_turn(thread.values["messages"])[0].id == turn[0].id:
            state = {**thread.values, INTERRUPT: thread.snapshot.interrupts}
            return (
                reply_from(state, self.errand, thread.name) if is_answered(turn) or state[INTERRUPT] else None
            )
        if not is_answered(turn):
            ran = ", ".join(dict.fromkeys(str(message.name) for message in turn if message.role == "tool"))
            raise ResumeError(
                "That request was never answered, and the thread has moved on. "
                + (
                    f"It had called {ran}, so read the history before you ask again."
                    if ran
                    else "Send it anew."
                )
            )
        return reply_from({**thread.values, "messages": turn, "agent_spent": {}}, self.errand, thread.name)

    def _regenerate(self, thread: Thread) -> None:
        turn = last_turn(thread.values.get("messages", ()))
        if not turn or thread.snapshot.interrupts:
            raise ResumeError(f"Thread {thread.name!r} is empty or waits, so it has no answer to redo.")
        self.errand.role_after(thread.values["messages"])  # A missing context must cost nothing.
        if is_answered(turn):
            self.errand.regenerates = True
            self.errand.forbids_tools = any(message.role == "tool" for message in turn)
        self._go_on(thread, [])

    def _answer(self, thread: Thread, answer: Decision | Command[Any]) -> None:
        """An answer is used once, so whatever would make its run fail is looked for first."""
        messages = as_messages(thread.values.get("messages", ()))
        asked_at = max((at for at, message in enumerate(messages) if message.tool_calls), default=0)
        role = self.errand.role_after(messages[:asked_at])  # Not after a handoff beside the waiting call.
        self.input, self.config = answer, thread.config(self.errand)
        values = CallerValues(self.errand.context)
        # Anyone may reject a call, but the rest of the turn must not act for whoever that was.
        self.errand.forbids_tools = any(values.differing_keys(a.binding, a.call) for a in thread.pending)
        if not isinstance(answer, Decision):
            return
        self.input = Command(resume={answer.id: answer} if answer.id else answer)
        approval = next((each for each in thread.pending if answer.id in ("", each.id)), None)
        if approval is None and thread.has_crashed_after(answer):
            calls = [call for message in last_turn(messages) for call in message.tool_calls]
            self.errand.forbids_tools = all(values.differing_keys(answer.binding, call) for call in calls)
            self._finish_turn(thread)
            return
        if approval is None:
            raise ResumeError(
                f"That call is settled: it was decided or withdrawn, and no longer waits on {thread.name!r}. "
                "If the turn failed after that, regenerate(thread) continues it."
            )
        call = approval.call
        is_own_call = call in messages[asked_at].tool_calls  # Or it is an inner agent's.
        if answer.approved and answer.id and is_own_call:
            if (tool := role.tools.get(call.name)) is None:
                raise ResumeError(
                    f"{call.name} is not on offer here, so the call still waits. "
                    "Approve it with the context that it needs, or reject it."
                )
            values.check(approval.binding, call)
            if answer.args is not None:
                tool.parse(answer.args)

    def _finish_turn(self, thread: Thread) -> None:
        """Take the latest turn as far as the run that crashed would have."""
        if thread.has_unreported_answer:
            thread.finish_run()
        self._repeat_reply(thread, last_turn(thread.values["messages"]))
        if not self.is_repeated:
            self._go_on(thread, [])

    def _forget_standalone_thread(self) -> None:
        if isinstance(self._thread, str) and self._thread.startswith(_STANDALONE):
            saver: Any = self.graph.checkpointer
            saver.discard_thread(self._thread)
            self._thread = None


def _earlier_turn(thread: Thread, question: Message) -> list[Message]:
    """The turn that this message began when it was sent before, if it was."""
    if not question.id:
        turn = last_turn(thread.values.get("messages", ()))
        is_unreported = thread.has_unreported_answer and sent_digest(turn[0]) == sent_digest(question)
        return turn if is_unreported or repeats_open_question(question, turn) else []
    messages = thread.values.get("messages", [])
    is_its_id = partial(is_stored_as, question.id)
    is_archived = is_among(question.id, thread.values.get("agent_archived_requests", ()))
    if is_archived or any(is_its_id(message.id) for message in messages):
        messages = thread.history()  # A window may have dropped the message, or just its answer.
    at = next((at for at, message in enumerate(messages) if is_its_id(message.id)), None)
    if at is None and is_archived:
        raise ResumeError("That request was answered, and its reply has been pruned since.")
    if at is None:
        return []
    first, *later = map(as_message, messages[at:])
    if sent_digest(first) != sent_digest(question):
        raise ValueError("That id was used for another message on this thread. Give each message its own.")
    return [first, *takewhile(lambda message: message.role != "user", later)]
