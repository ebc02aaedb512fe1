"""Running a graph for its details: the state, the trace of its nodes, a summary, and a proof."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from agentcore import _kernel
from agentcore._journal.log import ids
from agentcore._runtime.run import Run
from agentcore._runtime.settings import Config, merge
from agentcore._runtime.tasks.id_suffixes import blanked, suffix_of
from agentcore._runtime.tasks.staging import committed
from agentcore.errors import EmptyInputError, UnstorableValueError
from agentcore.graph._running import NO_INPUT, Runnable, RunOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from agentcore._runtime.recording.proof import Prover


class Detailed(Runnable):
    def invoke_with_metadata(
        self, input: Any = NO_INPUT, config: Config | None = None, **options: Unpack[RunOptions]
    ) -> dict[str, Any]:
        """`invoke`, returning `{state, trace, intelligence, summary, proof}`. The trace is of `events`."""
        driver = self._open(input, config, _traced(options), is_invoke=False)
        prover = _prover_of(driver.run)
        return _details(driver.run, list(driver.follow()), prover)

    async def ainvoke_with_metadata(
        self, input: Any = NO_INPUT, config: Config | None = None, **options: Unpack[RunOptions]
    ) -> dict[str, Any]:
        """`invoke_with_metadata` for asyncio."""
        driver = await self._aopen(input, config, _traced(options), is_invoke=False)
        prover = _prover_of(driver.run)
        return _details(driver.run, [event async for event in driver.afollow()], prover)

    invoke_until_pause_with_metadata = invoke_with_metadata
    ainvoke_until_pause_with_metadata = ainvoke_with_metadata

    def resume_with_metadata(
        self, checkpoint_id: str, config: Config | None = None, **options: Unpack[RunOptions]
    ) -> dict[str, Any]:
        """Continue from the pause that a summary's `checkpoint_id` names.

        Without a thread in `config`, it is looked for among all of the checkpointer's.
        """
        return self.invoke_with_metadata(None, self._config_to_resume(checkpoint_id, config), **options)

    async def aresume_with_metadata(
        self, checkpoint_id: str, config: Config | None = None, **options: Unpack[RunOptions]
    ) -> dict[str, Any]:
        """`resume_with_metadata` for asyncio."""
        return await self.ainvoke_with_metadata(
            None, self._config_to_resume(checkpoint_id, config), **options
        )

    def _config_to_resume(self, checkpoint_id: str, config: Config | None) -> Config:
        from agentcore._journal.log.history import Trail

        saver = (
            self.checkpointer if self.checkpointer and self.checkpointer is not True else self._holding.saver
        )
        given = merge({"configurable": {}}, config)["configurable"].get("thread_id")
        ordinal = ids.ordinal_of(checkpoint_id)
        for thread in (
            [str(given)]
            if given is not None and self.checkpointer
            else (info.id for info in saver.find_threads(status="paused"))
        ):
            if ids.checkpoint_id(thread, "", ordinal) == checkpoint_id:
                head = Trail(saver, thread, "").newest()
                if head and head.ordinal == ordinal:
                    return merge(config or {}, {"configurable": {"thread_id": thread}})
        raise EmptyInputError(
            f"No run is paused at checkpoint {checkpoint_id!r}: it has moved on, or never was."
        )


def _traced(options: RunOptions) -> RunOptions:
    return {"include_subgraphs": True, **options, "stream_mode": "events"}


def _prover_of(run: Run) -> Prover:
    """That of its recorder, or else a new one that listens to its machine."""
    from agentcore._runtime.recording.proof import Prover

    if run.journal.recorder and not run.place.namespace:
        return run.journal.recorder.prover
    run.machine.listen(prover := Prover(suffix_of(run), is_required=False))
    return prover


def _details(run: Run, trace: Sequence[dict[str, Any]], prover: Prover) -> dict[str, Any]:
    from agentcore._knowledge.intelligence import Intelligence

    blueprint = run.graph._blueprint
    state = blueprint.unwrap(blueprint.output_view, run.machine.read(blueprint.output_view, False))
    summary = {
        "status": "completed" if run.stop == _kernel.DONE else "paused",
        "steps_executed": sum(not event["namespaces"] for event in trace),
        "run_id": run.place.thread_id,
        "checkpoint_id": _kernel.checkpoint_id(run.place.origin, run.machine.position()[0]),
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
    """The digests are None if a value has no exact encoding, since they would then prove nothing."""
    from hashlib import sha256

    from agentcore._journal.values.canonical import canonical

    names = ("snapshot_digest", "trace_digest", "combined_digest")
    with suppress(UnstorableValueError):
        if (trace := prover.digest) is not None:
            snapshot = sha256(blanked(canonical(state), prover.id_suffix)).digest()
            return dict(
                zip(names, (snapshot.hex(), trace.hex(), sha256(snapshot + trace).hexdigest()), strict=True)
            )
    return dict.fromkeys(names)
