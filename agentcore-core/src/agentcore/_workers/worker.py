"""The workers' side of a job. Each call rebuilds the run from the journal, does one thing, and leaves."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any

from agentcore import _kernel
from agentcore._journal.log.history import StoredCheckpoint
from agentcore._journal.log.queues import off_loop
from agentcore._journal.values.codec import encode
from agentcore._kernel import Machine
from agentcore._runtime.place import place_of
from agentcore._runtime.recording.live import LiveJournal
from agentcore._runtime.run import Run
from agentcore._runtime.streams.stream import STEPS, Stream
from agentcore._runtime.terms import Terms
from agentcore._types.controls import Interrupt
from agentcore._workers.jobs import shared_saver_of
from agentcore._workers.loading import LoadedCheckpoint
from agentcore._workers.logs import GuestLog
from agentcore._workers.relay import CHUNKS, JobOptions, PackedDependencies, Relay
from agentcore.errors import UnstorableValueError

if TYPE_CHECKING:
    from collections.abc import Sequence

    from agentcore._contract.observing import Observer
    from agentcore._runtime.executable import Executable
    from agentcore._runtime.stop_switch import StopSwitch


class WorkerRun:
    """Owns a job's run on a worker, for one `plan` or one `perform`. It is given all that it reads."""

    def __init__(
        self,
        graph: Executable,
        order: JobOptions,
        relay: Relay,
        log: GuestLog,
        head: LoadedCheckpoint,
        dependencies: PackedDependencies,
        observers: Sequence[Observer] = (),
        stop_switch: StopSwitch | None = None,
    ) -> None:
        self._order = order
        self._relay = relay
        self._log = log
        self._head = head
        self._dependencies = dependencies
        self._sending = threading.Lock()
        self._stream = _RelayedStream(**order.stream) if order.stream else None
        steps_taken = head.header.step - order.first_step
        self._journal = LiveJournal(shared_saver_of(graph), order.durability, log, steps_taken)
        self._journal.is_awaited = True
        place = place_of(graph, None, order.settings, order.context)
        before, after = order.breakpoints
        terms = Terms(before, after, observers, stop_switch=stop_switch)
        self.run = Run(graph, place, self._journal, terms=terms)
        self.run.drive_async()
        self.run.take_dependencies_from(lambda: dependencies.packed)

    def restore_checkpoint(self) -> None:
        """Bring the run to the job's checkpoint, with the answers and effects of its step."""
        self.run.machine.skip_sends(self._head.skipped_sends)
        self._journal.restore_checkpoint(self.run, self._head.reader, self._head)
        self.run.ledger.load(self._head, self._head.passed_before)

    def enter_step(self) -> int:
        """Advance into the planned step, and return why the machine stopped.

        Whoever planned the step has told the stream of it, so the stream listens only afterwards.
        """
        run = self.run
        if (stop := advance_to_step(run.machine)) != _kernel.YIELDED:
            return stop
        if self._stream:
            run.add_stream(self._stream)
        return run.machine.advance()

    async def send_chunks(self) -> None:
        """Send the stream's chunks to the caller, once the storage has what they tell of."""
        if self._stream:
            await off_loop(self._log.storage, self._send_chunks, self._stream)

    def _send_chunks(self, stream: Stream) -> None:
        with self._sending:  # A call whose waiter has left may still be under way.
            if chunks := list(stream.drain()):
                self._log.flush()
                self._relay.put(CHUNKS, *chunks)


class _RelayedStream(Stream):
    """Encodes each chunk at once, since its maker may go on to change it."""

    def put(self, namespace: tuple[str, ...], mode: str, chunk: Any, **extra: Any) -> None:
        if mode == STEPS and isinstance(chunk, dict):
            chunk = {"ordinal": chunk["ordinal"]}  # A Runner reads the state from the journal.
        try:
            self.outbox.append(encode([namespace, mode, chunk, extra]))
        except UnstorableValueError as error:
            raise UnstorableValueError(f"A {mode!r} chunk cannot be sent from a worker: {error}") from None

    def expect_pause(self) -> None:
        self.outbox.append(encode(None))


def advance_to_step(machine: Machine) -> int:
    """Advance as far as the start of the planned step, where an outbox that is not empty holds it."""
    machine.drive(_kernel.INLINE_NONE, True, [None])
    try:
        return machine.advance()
    finally:
        machine.drive(_kernel.INLINE_NONE, True, None)


def questions_of(run: Run, head: StoredCheckpoint) -> list[Interrupt]:
    """The open questions of a step, in the order of their tasks."""
    nodes = run.graph._blueprint.nodes
    keys = ((nodes[task.origin].stored_name, task.send_index) for task in run.machine.tasks())
    return [question for key in keys for question in head.notes.open_questions(key)]
