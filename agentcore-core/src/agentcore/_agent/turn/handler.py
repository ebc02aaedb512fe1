"""Starts a turn: makes a run of the graph from what a caller sends.

Any refusal comes before anything is stored. Storage is read only through StoredThread.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Final

from agentcore._agent.conversation.extras import DECISION
from agentcore._agent.conversation.history import changes_for, is_answered, last_turn
from agentcore._agent.conversation.notices import Notice, is_notice
from agentcore._agent.conversation.unknown_outcomes import unknown_calls
from agentcore._agent.graph_state import SET_ASIDE
from agentcore._agent.middleware import Hooks
from agentcore._agent.modes import AWAITING, BLOCKING, Mode
from agentcore._agent.spending.input_checks import InputAccount
from agentcore._agent.spending.threadless import ThreadlessUsage
from agentcore._agent.tool_step.approvals import Decision
from agentcore._agent.turn.agent_graphs import AgentGraphs
from agentcore._agent.turn.decisions import (
    answer_paused_turn,
    check_decision,
    decide_set_aside_call,
    decision_in,
    has_crashed_with,
)
from agentcore._agent.turn.inputs import (
    CHAT_OPTIONS,
    MESSAGE_OPTIONS,
    ChatOptions,
    Continue,
    Input,
    Regenerate,
    client_tools_from,
    history_from,
    may_approve_from,
    metadata_from,
    user_from,
    user_message_from,
)
from agentcore._agent.turn.pending import PENDING_LABEL, clear_label
from agentcore._agent.turn.replies import Reply, reply_from
from agentcore._agent.turn.retries import earlier_reply, earlier_turn, may_be_known_id
from agentcore._agent.turn.state import RegenerationRequest, Turn, TurnRequest
from agentcore._agent.turn.stored_thread import StoredThread
from agentcore._agent.turn.transport import run_options
from agentcore._concurrency.event_loops import run_unsuspended
from agentcore._contract.frozen import EMPTY_DICT
from agentcore._contract.messages import Message
from agentcore._journal.log.history import is_at_rest
from agentcore._journal.log.records import Scalar
from agentcore._runtime.streams.reporter import INTERRUPT
from agentcore._runtime.terms import WriteConditions
from agentcore._types.suggestions import suggest
from agentcore.errors import ResumeError, ThreadBusyError
from agentcore.types import Command

if TYPE_CHECKING:
    from typing_extensions import Self

    from agentcore._journal.log.storage import Head
    from agentcore.graph._starting import RunOptions

_STANDALONE: Final = "__standalone__"
"""Starts the name of a thread that exists only so that a call without one can wait for approval."""


class TurnHandler:
    """Handles one call of `chat` or `stream`, from checking its input to making its reply.

    Inside `with` or `async with`, call `prepare`. Unless the request `is_repeated`, then run `graph` with
    `input`, `config` and `run_options`, and pass the state to `finish`. It ends with a `reply` or an error.
    """

    reply: Reply[Any]
    is_repeated = False
    """The request was sent before, and the reply is that of the first time."""
    input: Any
    config: dict[str, Any]
    run_options: RunOptions
    turn: Turn
    _user_message: Message | None = None
    _labels: Mapping[str, Scalar] = EMPTY_DICT
    """The metadata that the thread has so far."""
    _new_labels: Mapping[str, Scalar] = EMPTY_DICT
    _usage: ThreadlessUsage | None = None
    _must_finish_run = False
    """Whether the reply is that of a run which ended before its caller heard of it."""
    _must_clear_label = False
    """Whether workers run the turn on a thread that is labelled as having approvals."""

    def __init__(
        self,
        graphs: AgentGraphs,
        message: Input | Continue,
        options: ChatOptions,
        *,
        is_streamed: bool = False,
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

    async def prepare(self, mode: Mode, head: Head | None = None, sent_at: float | None = None) -> None:
        """Read the thread, check what was sent, and settle the run's graph, input, turn and config.

        A caller that has read the thread's `head` gives it, and the turn then starts only from there.
        """
        message = self._message
        options = self._options
        metadata = metadata_from(options)
        thread = None if self._thread is None else await self._read_thread(mode, self._thread, head)
        self.turn = Turn.begin(
            self._graphs.group,
            await self._context(mode),
            self._thread,
            user=self._user,
            is_streamed=self._is_streamed,
            sent_at=sent_at,
            may_approve=may_approve_from(options, default=True),
        )
        self.turn.progress.mark_input_checked()  # That is done below, before anything is stored.
        state = thread.values if thread else EMPTY_DICT
        if options.get("client_tools") or (thread and isinstance(message, (Decision, Command, Regenerate))):
            await self.turn.resolve_after(mode, state.get("messages", ()))  # What follows cannot await it.
        if client_tools := client_tools_from(options, self.turn, state):
            self.turn = replace(self.turn, client_tools=client_tools)
        if isinstance(message, (Decision, Command, Regenerate, Continue)):
            await self._settle_thread(mode, self._continue, thread, message)
        elif thread is None:
            user_message = user_message_from(message, options)
            history = history_from(options)
            if hooks := await self._input_hooks(mode, {"messages": history}, user_message):
                user_message = await self._check_input(mode, hooks, user_message)
            self._begin_without_thread(history, user_message)
        else:
            self._user_message = user_message_from(message, options)
            await self._begin_on_thread(mode, thread, self._user_message)
        if thread and self._must_finish_run:
            await thread.finish_run(mode)
        self.run_options = run_options(self.turn, self._write_conditions(thread))
        self.config = {}
        if self._thread is not None:
            self.config["configurable"] = {"thread_id": self._thread}
        if metadata:
            self.config["metadata"] = metadata

    async def check_decision(self, mode: Mode) -> None:
        """In place of `prepare`: raise what that would refuse the decision with, and store nothing."""
        if self._thread is None or not isinstance(self._message, Decision):
            raise ResumeError("Give the decision on an approval from reply.pending or agent.pending(thread).")
        thread = await self._read_thread(mode, self._thread, None)
        turn = Turn.begin(self._graphs.group, await self._context(mode), self._thread, user=self._user)
        await turn.resolve_after(mode, thread.values.get("messages", ()))
        await mode.use_storage(self._graphs.saver, check_decision, thread, turn, self._message)

    def _write_conditions(self, thread: StoredThread | None) -> WriteConditions:
        """The run's conditions, with the label that keeps the thread's approvals listed however it ends."""
        access = thread.access if thread else WriteConditions(self._user)
        has_workers = self._graphs.has_workers  # They cannot label a thread themselves.
        takes_up_pause = bool(thread and thread.snapshot.interrupts and thread.paused_approvals)
        needs_label = takes_up_pause or (has_workers and not self.turn.may_approve)
        self._must_clear_label = has_workers and (needs_label or bool(thread and thread.is_labelled))
        labels = {**self._new_labels, PENDING_LABEL: True} if needs_label else self._new_labels
        return access._replace(labels=labels) if labels else access

    async def _read_thread(self, mode: Mode, name: str, head: Head | None) -> StoredThread:
        saver = self._graphs.saver
        head = head or await mode.read_head(saver, str(name))
        if is_at_rest(saver, head):
            return self._enter_thread(name, head)
        return await mode.use_storage(saver, self._enter_thread, name, head)

    def _enter_thread(self, name: str, head: Head | None = None) -> StoredThread:
        """Read the thread, and check that this agent and this user may continue it."""
        thread = self._graphs.thread(name, head)
        self._user = thread.enter_as(self._user)
        self._labels = thread.metadata
        return thread

    async def _context(self, mode: Mode) -> Any:
        """The call's context: the caller's own, or else that of the thread's user."""
        context = self._options.get("context")
        context_for = self._graphs.context_for
        if context is None and context_for and self._user is not None:
            return await mode.call(context_for, self._user)
        return context

    async def finish(self, mode: Mode, state: Mapping[str, Any]) -> None:
        """Make the reply from the state that the run has returned."""
        await self._finish_usage(mode)
        if self.turn.progress.failure:
            raise self.turn.progress.failure
        if not (state.get(INTERRUPT) or state.get(SET_ASIDE)):
            await self._forget_standalone_thread(mode)
        elif self._thread is None:
            raise ResumeError(
                "A tool has paused with a question, which only a thread can hold. Pass thread=."
            )
        if self._must_clear_label and self._thread is not None:
            saver = self._graphs.saver
            await mode.use_storage(saver, clear_label, saver, str(self._thread))
        self.reply = reply_from(state, self.turn, self._thread)

    async def _finish_usage(self, mode: Mode) -> None:
        if usage := self._usage:
            self._usage = None
            await usage.finish(mode)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, failure: BaseException | None, traceback: object) -> bool:
        return failure is not None and run_unsuspended(self._recover(BLOCKING, failure))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, failure: BaseException | None, traceback: object) -> bool:
        return failure is not None and await self._recover(AWAITING, failure)

    async def _recover(self, mode: Mode, failure: BaseException) -> bool:
        """Clean up after a failure, and return whether there is a reply after all."""
        await self._finish_usage(mode)
        if self._options.get("thread") is None and not isinstance(self._message, Decision):
            await self._forget_standalone_thread(mode)  # The caller never learns its name.
        if not isinstance(failure, ThreadBusyError):
            return False
        return await mode.use_storage(self._graphs.saver, self._take_reply_of_duplicate)

    def _take_reply_of_duplicate(self) -> bool:
        """Take the reply of the run that made the thread busy, if that was this same request."""
        if self._thread is None or not (self._user_message and self._user_message.id):
            return False
        thread = self._enter_thread(self._thread)
        if turn_messages := earlier_turn(thread, self._user_message):
            self._repeat_reply(thread, turn_messages)
        return self.is_repeated

    def _continue(
        self, thread: StoredThread | None, message: Decision | Command[Any] | Regenerate | Continue
    ) -> None:
        """Prepare a run that continues the thread's latest turn, with no new message."""
        if misplaced := [name for name in MESSAGE_OPTIONS if self._options.get(name)]:
            raise ValueError(f"{misplaced[0]}= goes with a message. A turn that has begun keeps what it has.")
        if thread is None:
            raise ResumeError("Say which thread to continue: pass thread=.")
        turn_messages = last_turn(thread.values.get("messages", ()))
        if turn_messages and DECISION in turn_messages[0].extra:
            self._act_for_customer()
        if isinstance(message, Regenerate):
            self._regenerate(thread)
        elif isinstance(message, Continue):
            self._finish_turn(thread)
        else:
            self._answer(thread, decision_in(message, thread))

    def _act_for_customer(self) -> None:
        """Set calls aside unless the caller says otherwise: a reviewer who has decided one call has left."""
        self.turn = replace(self.turn, may_approve=may_approve_from(self._options, default=False))

    def _begin_without_thread(self, history: list[Message], user_message: Message) -> None:
        """Prepare a turn that stands alone. If it may have to wait, it gets a temporary thread."""
        self.input = self._graph_input([*history, user_message])
        if self._graphs.may_ask or self.turn.client_tools or (history and unknown_calls(history)):
            self._thread = f"{_STANDALONE}{os.urandom(16).hex()}"
        else:
            self.graph = self._graphs.unsaved
            if self._graphs.saver._keeps_usage:
                self._usage = ThreadlessUsage(self._graphs.saver, self._user, metadata_from(self._options))
                self.turn = replace(self.turn, threadless_usage=self._usage)

    async def _begin_on_thread(self, mode: Mode, thread: StoredThread, user_message: Message) -> None:
        """Prepare a turn for a message, or recognise the message as a retry of an earlier one."""
        if self._options.get("history"):
            raise ValueError("A thread has its own history. Pass thread= or history=, not both.")
        is_plain = thread.is_at_rest and not may_be_known_id(thread, user_message.id)
        # Nearly every message is plain, and then nothing below calls the checkpointer.
        settle = BLOCKING.call if is_plain else partial(self._settle_thread, mode)
        if await settle(self._take_up_retry, thread, user_message):
            return
        if isinstance(self._message, Notice):
            thread.check_not_paused("notice")
        if hooks := await self._input_hooks(mode, thread.values, user_message):
            user_message = await self._check_input(mode, hooks, user_message)
        await settle(self._continue_with, thread, changes_for(user_message, thread.snapshot))

    async def _settle_thread(self, mode: Mode, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a function that may give up the thread's open calls.

        Withdrawing one waits for another system, which must hold up neither the event loop nor the storage.
        """
        if self._graphs.group.may_withdraw:
            return await mode.call(function, *arguments)
        return await mode.use_storage(self._graphs.saver, function, *arguments)

    def _take_up_retry(self, thread: StoredThread, user_message: Message) -> bool:
        """If the message was sent before, repeat its reply or continue its turn. Returns whether it was."""
        turn_messages = earlier_turn(thread, user_message)
        if not turn_messages:
            return False
        self._must_finish_run = thread.has_unreported_answer and not user_message.id
        self._repeat_reply(thread, turn_messages)
        if not self.is_repeated:
            self._continue_with(thread, [])
        return True

    def _continue_with(self, thread: StoredThread, changes: list[Any]) -> None:
        """Set the run's input. With no changes, the latest turn continues with the results that it has."""
        has_same_variables = self._variables_over(thread.values) == thread.values.get("variables", {})
        if not changes and has_same_variables and thread.can_run_open_calls:
            self.input = None
            return
        if changes or not thread.is_between_batches:
            thread.abandon_open_calls()
        self.input = {**self._graph_input(changes), "agent_spent": {}}

    async def _input_hooks(self, mode: Mode, state: Mapping[str, Any], message: Message) -> Hooks | None:
        """The hooks that must see the message, if any. Raises if the turn lacks a context or a variable."""
        agent = await self.turn.resolve_after(mode, state.get("messages", ()))
        if self._thread is not None or self._graphs.may_ask:
            # Render it now, so that a missing variable fails before anyone is asked to approve a call.
            agent.prompt.messages(self._variables_over(state), ())
        return agent.hooks if agent.hooks.before_turn and not is_notice(message) else None

    async def _check_input(self, mode: Mode, hooks: Hooks, message: Message) -> Message:
        account = InputAccount(self._graphs, self._user, {**self._labels, **metadata_from(self._options)})
        checked = await account.check(mode, hooks, message, self.turn.info)
        self.turn.progress.add_loose_calls(account.calls)
        return checked

    def _variables_over(self, state: Mapping[str, Any]) -> dict[str, Any]:
        """The state's variables, with the caller's over them."""
        return {**state.get("variables", {}), **(self._options.get("variables") or {})}

    def _graph_input(self, messages: list[Any]) -> dict[str, Any]:
        variables = self._options.get("variables")
        return {"messages": messages, "variables": dict(variables)} if variables else {"messages": messages}

    def _repeat_reply(self, thread: StoredThread, turn_messages: list[Message]) -> None:
        """Give an earlier turn's reply again, if it has one."""
        if reply := earlier_reply(thread, turn_messages, self.turn):
            self.reply = reply
            self.is_repeated = True

    def _regenerate(self, thread: StoredThread) -> None:
        """Prepare a run that replaces the last answer, or that continues a turn which has none."""
        turn_messages = last_turn(thread.values.get("messages", ()))
        if not turn_messages or thread.snapshot.interrupts:
            raise ResumeError(f"Thread {thread.name!r} is empty or waits, so it has no answer to redo.")
        self.turn.agent_after(thread.values["messages"])  # Fail for a missing context before any change.
        if is_answered(turn_messages):
            has_called_tools = any(message.role == "tool" for message in turn_messages)
            self._set_request(RegenerationRequest(forbids_tools=has_called_tools))
        self._continue_with(thread, [])

    def _answer(self, thread: StoredThread, answer: Decision | Command[Any]) -> None:
        """Prepare the run for a decision, or for the answer to a question."""
        if isinstance(answer, Decision) and has_crashed_with(thread, answer):
            self._finish_turn(thread)
            return
        if isinstance(answer, Decision) and thread.set_aside_call(answer.id):
            self._act_for_customer()
            run = decide_set_aside_call(thread, self.turn, answer)
        else:
            run = answer_paused_turn(thread, self.turn, answer)
        self._set_request(run.request)
        self.input = run.input
        self._new_labels = run.labels
        if run.input is None:
            self._finish_turn(thread)

    def _set_request(self, request: TurnRequest) -> None:
        self.turn = replace(self.turn, request=request)

    def _finish_turn(self, thread: StoredThread) -> None:
        """Take the latest turn as far as the run that crashed would have."""
        if thread.has_step_to_resume:
            self.input = None
            return
        self._must_finish_run = thread.has_unreported_answer
        self._repeat_reply(thread, last_turn(thread.values["messages"]))
        if not self.is_repeated:
            self._continue_with(thread, [])

    async def _forget_standalone_thread(self, mode: Mode) -> None:
        if isinstance(self._thread, str) and self._thread.startswith(_STANDALONE):
            saver = self._graphs.saver
            await mode.use_storage(saver, saver.discard_thread, self._thread)
            self._thread = None
