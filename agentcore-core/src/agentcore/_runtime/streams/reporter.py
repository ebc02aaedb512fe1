"""Turns what one run does into the chunks of one stream."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from agentcore._journal.log.entries import Outcome
from agentcore._journal.log.labels import checkpoint_metadata
from agentcore._journal.values.keys import ROOT
from agentcore._kernel import SOURCES, TASK_DONE, TASK_FAILED, TASK_PAUSED, Machine, Task
from agentcore._runtime.streams.events import event_of
from agentcore._runtime.streams.stream import STEPS
from agentcore._runtime.tasks.scope import call_chain
from agentcore._types.controls import Interrupt
from agentcore.constants import END

if TYPE_CHECKING:
    from agentcore._journal.log.history import StepNotes
    from agentcore._runtime.executable import Executable
    from agentcore._runtime.place import Place
    from agentcore._runtime.recording.recorder import Recorder
    from agentcore._runtime.streams.stream import Stream

INTERRUPT = "__interrupt__"


class Reporter:
    """Listens to a run's machine for one stream, with only the hooks that the stream's modes need."""

    def __init__(
        self,
        stream: Stream,
        graph: Executable,
        place: Place,
        machine: Machine,
        recorder: Recorder | None,
        keys: str | Sequence[str] | None,
    ) -> None:
        """`keys` are those that the run's own caller gets, if not all. A stream from above sees no others."""
        self.stream = stream
        self._modes = stream.modes
        self._machine = machine
        self._blueprint = graph._blueprint
        self._recorder = recorder
        self._place = place
        self._is_subgraph = place.caller is not None
        self._is_outermost = stream.attach(place.origin)
        self._is_function = graph._is_function
        self._is_inline = graph._is_inline
        shown = shown_task(place.caller).run.place if place.caller and self._is_inline else place
        self.namespace = tuple(shown.namespace.split("|")) if shown.namespace else ()
        self._keys = stream.output_keys if self._is_outermost else keys
        self._started: dict[str, int] = {}
        self._has_tasks = not self._modes.isdisjoint(("tasks", "debug"))
        self._has_endings = self._has_tasks or "events" in self._modes
        self._has_checkpoints = bool(recorder) and not self._modes.isdisjoint(("checkpoints", "debug"))
        self._is_first_step = True
        self._has_written = False

        self._messages = None
        if "messages" in self._modes:
            from agentcore._runtime.streams import messages

            self._messages = messages

        self._has_steps = STEPS in self._modes and not self._is_subgraph
        has_states = (
            self._has_checkpoints or self._has_steps or ("values" in self._modes and not self._is_inline)
        )
        self.on_checkpoint = self._report_checkpoint if has_states else None
        self.on_commit = self._note_writes if "values" in self._modes else None
        self.on_step = self._report_step if self._has_tasks or recorder else None
        self.on_start = self._watch_attempt if not self._modes.isdisjoint(("events", "messages")) else None

    def report_resume(self, notes: StepNotes) -> None:
        if not self._is_function:
            self._put_values()
        self._put_checkpoint(notes)
        self._put_step("resume")

    def report_pause(self, has_writes: bool, interrupts: Sequence[Interrupt]) -> None:
        if has_writes:
            self._put_values()
        if not interrupts and "updates" in self._modes:
            self.stream.put((), "updates", {INTERRUPT: ()})

    def on_settle(self, task: Task) -> None:
        """Report a task's update or question, and its end."""
        machine = self._machine
        status = task.status
        leaves = self._is_subgraph and status == TASK_DONE and Outcome(*machine.outcome_of(task)).exit
        if status == TASK_DONE:
            if task.node.action:
                if self._messages:
                    self._messages.report_returned(task, self.stream, self.namespace)
                if "updates" in self._modes and not leaves:  # The parent's node reports it.
                    self._put_update(task, task.scope is not None and task.scope.is_cached)
        elif status == TASK_PAUSED:
            if not self._is_inline and task.signal.interrupts:
                self._put_question(task.signal.interrupts)
        elif not isinstance(task.signal, Exception):
            return
        if self._has_endings and task.node.action:
            self._put_ending(task, leaves=bool(leaves))
        # The last task's worker wakes the driver anyway, and by then the step has settled.
        if not self._is_outermost or (
            machine.step_size() > 1 and (machine.running() > 1 or machine.claimable())
        ):
            self.stream.wake()

    def _put_ending(self, task: Task, *, leaves: bool) -> None:
        at_breakpoint = task.status == TASK_PAUSED and not task.signal.interrupts
        if self._has_tasks and not (at_breakpoint or leaves):
            self._put_task_event("task_result", task, self._result_of(task))
        if "events" in self._modes:
            event = event_of(task, self.stream.count_event(), self._started.pop(task.id, 0))
            self.stream.put(self.namespace, "events", event)

    def _watch_attempt(self, task: Task) -> None:
        if "events" in self._modes:
            self._started.setdefault(task.id, time.time_ns())
        if self._messages:
            self._messages.watch(task, self.stream)

    def _note_writes(self, results: Sequence[Any]) -> None:
        self._has_written = any(self._shown(writes) for _, writes in results)

    def _report_checkpoint(self, source: int) -> None:
        is_fork = SOURCES[source] == "fork" and not self._is_function
        if is_fork or (SOURCES[source] == "loop" and self._has_written):
            self._put_values()
        self._put_checkpoint()
        self._put_step(SOURCES[source])
        if not self._is_outermost:
            self.stream.wake()

    def _report_step(self) -> None:
        is_first = self._is_first_step
        self._is_first_step = False
        tasks = [task for task in self._planned() if task.node.action] if is_first or self._has_tasks else ()
        if self._has_tasks:
            for task in tasks:
                self._put_task_event("task", task, self._start_of(task))
        for task in tasks:
            if task.status == TASK_DONE and "updates" in self._modes:
                self._put_update(task, is_cached=True)
        if not self._is_outermost:
            self.stream.wake()

    def _planned(self) -> list[Task]:
        """The step's tasks. Sends are listed first, though they commit last."""
        return sorted(self._machine.tasks(), key=lambda task: task.send is None)

    def _state(self) -> Any:
        view = self._blueprint.state_view
        values = self._machine.read(view, False)
        return self._blueprint.unwrap(view, values) if self._keys is None else picked(values, self._keys)

    def _put_values(self, interrupts: tuple[Interrupt, ...] = ()) -> None:
        if "values" not in self._modes:
            return
        values: Any = None if interrupts and self._is_function else self._state()
        if self.stream.is_v2:
            build = None if self._keys else self._blueprint.views[self._blueprint.state_view].build
            self.stream.put(
                self.namespace, "values", build(**values) if build else values, interrupts=interrupts
            )
            return
        if interrupts:
            values = {**(values if isinstance(values, dict) else {}), INTERRUPT: interrupts}
        self.stream.put(self.namespace, "values", values)

    def _put_step(self, source: str) -> None:
        """Tell a Runner of the checkpoint, as plain data, since it may come from a worker."""
        if self._has_steps:
            ordinal, _, _ = self._machine.position()
            planned = [task.node.name for task in self._machine.tasks()]
            step = {"ordinal": ordinal, "source": source, "values": self._state(), "next": planned}
            self.stream.put((), STEPS, step)

    def _put_question(self, interrupts: tuple[Interrupt, ...]) -> None:
        self.stream.expect_pause()
        if "updates" in self._modes:
            self.stream.put(self.namespace, "updates", {INTERRUPT: interrupts})
        self._put_values(interrupts)

    def _shown(self, writes: Iterable[Sequence[Any]]) -> list[Any]:
        public = self._blueprint.public(writes)
        if self._keys is None:
            return public
        keys = [self._keys] if isinstance(self._keys, str) else self._keys
        return [write for write in public if write[0] in keys]

    def _update_from(self, writes: list[Any]) -> Any:
        """A task's writes as its update: a dict, a bare value, or a list if it wrote a key twice."""
        update = dict(writes)
        if ROOT in update or isinstance(self._keys, str):
            values = [value for _, value in writes]
            return values[0] if len(values) == 1 else values or None
        return (update or None) if len(update) == len(writes) else [{key: value} for key, value in writes]

    def _put_update(self, task: Task, is_cached: bool) -> None:
        update = self._machine.update_of(task) if self._keys is None else None
        update = update or self._update_from(self._shown(self._machine.writes_of(task)))
        chunk: dict[str, Any] = {task.node.name: update}
        if is_cached:
            chunk["__metadata__"] = {"cached": True}
        self.stream.put(self.namespace, "updates", chunk)

    def _start_of(self, task: Task) -> dict[str, Any]:
        config = self._machine.config_of(task)
        start = {
            "id": task.id,
            "name": task.node.name,
            "input": self._machine.input_of(task),
            "triggers": config["metadata"]["langgraph_triggers"],
        }
        metadata = checkpoint_metadata({**config, "configurable": {}})
        if config["tags"]:
            metadata["tags"] = config["tags"]
        return {**start, "metadata": metadata} if metadata else start

    def _result_of(self, task: Task) -> dict[str, Any]:
        interrupts = task.signal.interrupts if task.status == TASK_PAUSED else ()
        return {
            "id": task.id,
            "name": task.node.name,
            "error": task.signal if task.status == TASK_FAILED else None,
            "result": self._writes_by_key(task),
            "interrupts": list(map(_as_dict, interrupts)),
        }

    def _writes_by_key(self, task: Task) -> dict[str, Any]:
        result = as_result(self._blueprint.public(self._machine.writes_of(task)))
        if self._is_function and result:
            return {"__return__" if self._is_inline else END: result[ROOT]}
        return result

    def _put_task_event(self, kind: str, task: Task, payload: dict[str, Any]) -> None:
        self._put_event("tasks", kind, shown_task(task).step, payload)

    def _put_checkpoint(self, notes: StepNotes | None = None) -> None:
        recorder = self._recorder
        if not (self._has_checkpoints and recorder):
            return
        from agentcore._journal.log.descriptions import public_metadata

        _, step, _ = self._machine.position()
        tasks = self._planned()
        metadata = public_metadata(recorder.metadata)
        payload = {
            "config": recorder.config_at(recorder.ordinal),
            "parent_config": recorder.config_at(recorder.parent) if recorder.parent else None,
            "values": self._checkpoint_values(),
            "metadata": {"parents": {}, **metadata, "source": recorder.source, "step": step},
            "next": [task.node.name for task in tasks],
            "tasks": [self._describe(task, notes) for task in tasks],
        }
        self._put_event("checkpoints", "checkpoint", step, payload)

    def _checkpoint_values(self) -> Any:
        view = self._blueprint.state_view
        values = self._machine.read(view, False)
        if self.stream.is_v2 and (build := self._blueprint.views[view].build):
            with suppress(TypeError, ValueError):  # Before the input, the state may lack required keys.
                return build(**values)
        return self._blueprint.unwrap(view, values)

    def _describe(self, task: Task, notes: StepNotes | None) -> dict[str, Any]:
        """A planned task as a checkpoint's chunk lists it, with what an earlier run has `notes` of."""
        described: dict[str, Any] = {"id": task.id, "name": task.node.name, "interrupts": (), "state": None}
        if task.node.find_subgraph():
            described["state"] = subgraph_address(self._place.thread_id, self._place.namespace, task)
        key = (task.node.stored_name, task.send_index)
        if notes and (entry := notes.tasks.get(key)):
            described["interrupts"] = tuple(map(_as_dict, notes.asked.get(key, ())))
            if entry.status == "failed":
                del described["interrupts"]
                described["error"] = entry.detail
        if result := self._writes_by_key(task):
            described["result"] = result
        return described

    def _put_event(self, mode: str, kind: str, step: int, payload: dict[str, Any]) -> None:
        if mode in self._modes:
            self.stream.put(self.namespace, mode, payload)
        if "debug" in self._modes:
            from datetime import datetime, timezone

            timestamp = datetime.now(timezone.utc).isoformat()
            event = {"step": step, "timestamp": timestamp, "type": kind, "payload": payload}
            self.stream.put(self.namespace, "debug", event)


def shown_task(task: Task) -> Task:
    """The task that streams show for this one. A `@task` is a part of the node that called it."""
    return next(each for each in call_chain(task) if not each.run.graph._is_inline)


def picked(values: dict[str, Any], output_keys: str | Sequence[str]) -> Any:
    """The value of one key, or a dict of those of several."""
    if isinstance(output_keys, str):
        return values.get(output_keys)
    return {key: values[key] for key in output_keys if key in values}


def as_result(writes: Iterable[Sequence[Any]]) -> dict[str, Any]:
    """A task's writes by key. A key that it wrote twice has `{"$writes": [...]}`."""
    grouped: dict[str, list[Any]] = {}
    for key, value in writes:
        grouped.setdefault(key, []).append(value)
    return {key: values[0] if len(values) == 1 else {"$writes": values} for key, values in grouped.items()}


def subgraph_address(thread: str, namespace: str, task: Task) -> dict[str, Any]:
    """The config that names the subgraph which a task calls."""
    prefix = f"{namespace}|" if namespace else ""
    return {
        "configurable": {"thread_id": thread, "checkpoint_ns": f"{prefix}{task.node.stored_name}:{task.id}"}
    }


def _as_dict(question: Interrupt) -> dict[str, Any]:
    return {"value": question.value, "id": question.id, "response_schema": question.response_schema}
