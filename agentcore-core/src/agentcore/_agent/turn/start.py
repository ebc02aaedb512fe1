"""Turns what a caller sends into a run of the graph. Any refusal comes before anything is stored."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Final

from agentcore._agent.conversation.history import changes_for, is_answered, last_turn
from agentcore._agent.conversation.unknown_outcomes import unknown_calls
from agentcore._agent.handoffs import Team
from agentcore._agent.middleware import Hooks
from agentcore._agent.modes import Mode
from agentcore._agent.tool_step.approvals import Decision
from agentcore._agent.tool_step.context_binding import CallerValues
from agentcore._agent.turn.inputs import (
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
from agentcore._agent.turn.replies import Reply, reply_from
from agentcore._agent.turn.retries import earlier_turn, never_answered_error
from agentcore._agent.turn.state import AnswerRequest, RegenerationRequest, Turn, TurnRequest
from agentcore._agent.turn.stored_thread import Graph, Thread
from agentcore._agent.turn.transport import run_options
from agentcore._contract.messages import Message, as_messages
from agentcore._runtime.streams.reporter import INTERRUPT
from agentcore._runtime.terms import Access
from agentcore._types.suggestions import suggest
from agentcore.errors import ResumeError, ThreadBusyError
from agentcore.types import Command

if TYPE_CHECKING:
    from typing_extensions import Self

    from agentcore.graph._starting import RunOptions

_STANDALONE: Final = "__standalone__"
"""Starts the name of a thread that exists only so that a call without one can wait for approval."""


@dataclass(frozen=True, slots=True)
class Graphs:
    """An agent's compiled graphs, and what a call needs in order to choose and start one."""

    team: Team
    threaded: Graph
    unsaved: Graph
    """For a call without a thread that can never wait."""
    may_ask: bool
    """Whether a call without a thread needs a temporary one."""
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
    run_options: RunOptions
    turn: Turn
    _question: Message | None = None

    def __init__(
        self, graphs: Graphs, message: Input, options: ChatOptions, *, is_streamed: bool = False
    ) -> None:
        for name in options:
            if name not in CHAT_OPTIONS:
                raise TypeError(f"A chat has no option {name!r}. {suggest(name, CHAT_OPTIONS)}")
        self._graphs = graphs
        self._message = message
        self._options = options
        self._is_streamed = is_streamed
        self._thread = options.get("thread")
        if self._thread is None and isinstance(message, Decision):
            self._thread = message.thread
        self._user = user_from(options)
        self.graph = graphs.threaded

    async def prepare(self, mode: Mode) -> None:
        """Read the thread, check what was sent, and settle the run's graph, input, turn and config."""
        message = self._message
        options = self._options
        metadata = metadata_from(options)
        thread = None if self._thread is None else self._graphs.thread(self._thread)
        if thread:
            self._user = thread.enter_as(self._user)
        turn = Turn.begin(self._graphs.team, await self._context(mode), self._thread)
        turn.progress.is_input_checked = True  # That is done below, before anything is stored.
        self.turn = replace(turn, is_streamed=self._is_streamed)
        if isinstance(message, (Decision, Command, Regenerate)):
            self._continue(thread, message)
        elif thread is None:
            question = question_from(message, options)
            history = history_from(options)
            if hooks := self._input_hooks({"messages": history}):
                question = await hooks.check_input(mode, question, self.turn.info)
            self._begin_alone(history, question)
        else:
            self._question = question_from(message, options)
            await self._begin_on(mode, thread, self._question)
        self.run_options = run_options(self.turn, thread.access if thread else Access(self._user))
        self.config = {}
        if self._thread is not None:
            self.config["configurable"] = {"thread_id": self._thread}
        if metadata:
            self.config["metadata"] = metadata

    async def _context(self, mode: Mode) -> Any:
        """The call's context: the caller's own, or else that of the thread's user."""
        context = self._options.get("context")
        context_for = self._graphs.context_for
        if context is None and context_for and self._user is not None:
            return await mode.call(context_for, self._user)
        return context

    def finish(self, state: Mapping[str, Any]) -> None:
        """Make the reply from the state that the run has returned."""
        if self.turn.progress.failure:
            raise self.turn.progress.failure
        if not state.get(INTERRUPT):
            self._forget_standalone_thread()
        elif self._thread is None:
            raise ResumeError(
                "A tool has paused with a question, which only a thread can hold. Pass thread=."
            )
        self.reply = reply_from(state, self.turn, self._thread)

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
        if turn_messages := earlier_turn(thread, self._question):
            self._repeat_reply(thread, turn_messages)
        return self.is_repeated

    def _continue(self, thread: Thread | None, message: Decision | Command[Any] | Regenerate) -> None:
        if misplaced := [name for name in MESSAGE_OPTIONS if self._options.get(name)]:
            raise ValueError(f"{misplaced[0]}= goes with a message. A turn that has begun keeps what it has.")
        if thread is None:
            raise ResumeError("Say which thread to continue: pass thread=.")
        if isinstance(message, Regenerate):
            self._regenerate(thread)
        else:
            self._answer(thread, message)

    def _begin_alone(self, history: list[Message], question: Message) -> None:
        self.input = self._new_turn([*history, question])
        if self._graphs.may_ask or (history and unknown_calls(history)):
            self._thread = f"{_STANDALONE}{os.urandom(16).hex()}"
        else:
            self.graph = self._graphs.unsaved

    async def _begin_on(self, mode: Mode, thread: Thread, question: Message) -> None:
        if self._options.get("history"):
            raise ValueError("A thread has its own history. Pass thread= or history=, not both.")
        if turn_messages := earlier_turn(thread, question):
            if thread.has_unreported_answer and not question.id:
                thread.finish_run()
            self._repeat_reply(thread, turn_messages)
            changes = []
        else:
            if hooks := self._input_hooks(thread.values):
                question = await hooks.check_input(mode, question, self.turn.info)
            changes = changes_for(question, thread.snapshot)
        if not self.is_repeated:
            self._go_on(thread, changes)

    def _go_on(self, thread: Thread, changes: list[Any]) -> None:
        """Set the run's input. With no changes, the latest turn continues with the results that it has."""
        variables = {**thread.values.get("variables", {}), **(self._options.get("variables") or {})}
        if not changes and thread.can_run_open_calls and variables == thread.values.get("variables", {}):
            self.input = None
            return
        thread.abandon_open_calls()
        self.input = {**self._new_turn(changes), "agent_spent": {}}

    def _input_hooks(self, state: Mapping[str, Any]) -> Hooks | None:
        """The hooks that must see the message, if any. Raises if the turn lacks a context or a variable."""
        role = self.turn.role_after(state.get("messages", ()))
        if self._thread is not None or self._graphs.may_ask:  # A missing variable must cost no approval.
            role.render.messages({**state.get("variables", {}), **(self._options.get("variables") or {})}, ())
        return role.hooks if role.hooks.before_turn else None

    def _new_turn(self, messages: list[Any]) -> dict[str, Any]:
        variables = self._options.get("variables")
        return {"messages": messages, "variables": dict(variables)} if variables else {"messages": messages}

    def _repeat_reply(self, thread: Thread, turn_messages: list[Message]) -> None:
        if reply := self._earlier_reply(thread, turn_messages):
            self.reply = reply
            self.is_repeated = True

    def _earlier_reply(self, thread: Thread, turn_messages: list[Message]) -> Reply[Any] | None:
        """The reply that a turn gave. None if it is the latest and was cut short, so that it goes on now."""
        if last_turn(thread.values["messages"])[0].id == turn_messages[0].id:
            state = {**thread.values, INTERRUPT: thread.snapshot.interrupts}
            has_reply = is_answered(turn_messages) or state[INTERRUPT]
            return reply_from(state, self.turn, thread.name) if has_reply else None
        if not is_answered(turn_messages):
            raise never_answered_error(turn_messages)
        state = {**thread.values, "messages": turn_messages, "agent_spent": {}}
        return reply_from(state, self.turn, thread.name)

    def _regenerate(self, thread: Thread) -> None:
        turn_messages = last_turn(thread.values.get("messages", ()))
        if not turn_messages or thread.snapshot.interrupts:
            raise ResumeError(f"Thread {thread.name!r} is empty or waits, so it has no answer to redo.")
        self.turn.role_after(thread.values["messages"])  # A missing context must cost nothing.
        if is_answered(turn_messages):
            has_called_tools = any(message.role == "tool" for message in turn_messages)
            self._ask_for(RegenerationRequest(forbids_tools=has_called_tools))
        self._go_on(thread, [])

    def _answer(self, thread: Thread, answer: Decision | Command[Any]) -> None:
        """Continue a waiting turn. An answer is used once, so what would fail its run is checked first."""
        messages = as_messages(thread.values.get("messages", ()))
        asked_at = max((at for at, message in enumerate(messages) if message.tool_calls), default=0)
        role = self.turn.role_after(messages[:asked_at])  # Not after a handoff beside the waiting call.
        self.input = answer
        values = CallerValues(self.turn.context)
        # Anyone may reject a call, but the rest of the turn must not act for whoever that was.
        is_stranger = any(values.differing_keys(each.binding, each.call) for each in thread.pending)
        self._ask_for(AnswerRequest(forbids_tools=is_stranger))
        if not isinstance(answer, Decision):
            return
        self.input = Command(resume={answer.id: answer} if answer.id else answer)
        approval = next((each for each in thread.pending if answer.id in ("", each.id)), None)
        if approval is None and thread.has_crashed_after(answer):
            calls = [call for message in last_turn(messages) for call in message.tool_calls]
            is_stranger = all(values.differing_keys(answer.binding, call) for call in calls)
            self._ask_for(AnswerRequest(forbids_tools=is_stranger))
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

    def _ask_for(self, request: TurnRequest) -> None:
        self.turn = replace(self.turn, request=request)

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
