"""Running a graph for its details: the state, the trace of its nodes, a summary, and a proof."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from agentcore import _kernel
from agentcore._journal.log import ids
from agentcore._runtime.run import Run
from agentcore._runtime.settings import Config, merge
from agentcore._runtime.tasks.ids import blanked
from agentcore._runtime.tasks.staging import committed
from agentcore.errors import EmptyInputError, UnstorableValueError
from agentcore.graph._starting import RunOptions

if TYPE_CHECKING:
    from agentcore._runtime.drivers.driver import OpenDriver
    from agentcore._runtime.executable import Executable
    from agentcore._runtime.recording.proof import Prover


def traced(options: RunOptions) -> RunOptions:
    """The options of a call whose chunks are the events of its trace."""
    return {"include_subgraphs": True, **options, "stream_mode": "events"}


def collect(driver: OpenDriver) -> dict[str, Any]:
    """Take an open, `traced` run to its end, and return its details."""
    prover = _prover_of(driver.run)
    return _details(driver.run, list(driver.follow()), prover)


async def acollect(driver: OpenDriver) -> dict[str, Any]:
    """`collect` for asyncio."""
    prover = _prover_of(driver.run)
    return _details(driver.run, [event async for event in driver.afollow()], prover)


def config_to_resume(graph: Executable, checkpoint_id: str, config: Config | None) -> Config:
    """The config, with the thread that is paused at that checkpoint. Raises EmptyInputError if none is."""
    from agentcore._journal.log.history import CheckpointReader

    checkpointer = graph.checkpointer
    saver = checkpointer if checkpointer and checkpointer is not True else graph._own_threads.saver
    given = merge({"configurable": {}}, config)["configurable"].get("thread_id")
    threads: Iterable[str]
    if given is not None and checkpointer:
        threads = [str(given)]
    else:
        threads = (info.id for info in saver.find_threads(status="paused"))
    ordinal = ids.ordinal_of(checkpoint_id)
    for thread in threads:
        if ids.checkpoint_id(thread, "", ordinal) == checkpoint_id:
            head = CheckpointReader(saver, thread, "").newest()
            if head and head.ordinal == ordinal:
                return merge(config or {}, {"configurable": {"thread_id": thread}})
    raise EmptyInputError(f"No run is paused at checkpoint {checkpoint_id!r}: it has moved on, or never was.")


def _prover_of(run: Run) -> Prover:
    """What digests the run's steps: its recorder's prover, or else a new one that listens to its machine."""
    from agentcore._runtime.recording.proof import Prover

    if run.journal.recorder and not run.place.namespace:
        return run.journal.recorder.prover
    prover = Prover(run.id_suffix, run.graph._blueprint.run_keys, is_required=False)
    run.machine.listen(prover)
    return prover


def _details(run: Run, trace: Sequence[dict[str, Any]], prover: Prover) -> dict[str, Any]:
    """What `invoke_with_metadata` returns for a run that has ended or paused."""
    from agentcore._knowledge.intelligence import Intelligence

    blueprint = run.graph._blueprint
    state = blueprint.unwrap(blueprint.output_view, run.machine.read(blueprint.output_view, False))
    ordinal, *_ = run.machine.position()
    summary = {
        "status": "completed" if run.stop == _kernel.DONE else "paused",
        "steps_executed": sum(not event["namespaces"] for event in trace),
        "run_id": run.place.thread_id,
        "checkpoint_id": _kernel.checkpoint_id(run.place.origin, ordinal),
        "interrupts": list(run.interrupts),
    }
    return {
        "state": state,
        "trace": trace,
        "intelligence": Intelligence(committed(run.machine, blueprint)).snapshot(),
        "summary": summary,
        "proof": _proof(prover, state),
    }


def _proof(prover: Prover, state: Any) -> dict[str, str | None]:
    """Digests of the state, the trace and both. They are None if a value has no exact encoding."""
    from hashlib import sha256

    from agentcore._journal.values.canonical import canonical

    with suppress(UnstorableValueError):
        if (trace := prover.digest) is not None:
            snapshot = sha256(blanked(canonical(state), prover.id_suffix)).digest()
            return {
                "snapshot_digest": snapshot.hex(),
                "trace_digest": trace.hex(),
                "combined_digest": sha256(snapshot + trace).hexdigest(),
            }
    return {"snapshot_digest": None, "trace_digest": None, "combined_digest": None}
