"""What each action of `agentcore threads` does and prints."""

from __future__ import annotations

import json
import sys
from argparse import Namespace
from collections.abc import Coroutine, Iterator, Mapping, Sequence
from contextlib import ExitStack, redirect_stdout, suppress
from datetime import datetime, timezone
from typing import Any

from agentcore import (
    AgentCoreError,
    Approval,
    SettingError,
    as_plain_data,
    default_registry,
    run_blocking,
)
from agentcore.chat_state import PENDING_LABEL, set_aside_approvals
from agentcore.checkpoint.base import (
    BaseCheckpointSaver,
    RecordedEffect,
    Scalar,
    ThreadInfo,
    ThreadOverview,
    Verification,
)
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.commands import checkpointer_spec, load
from agentcore.errors import JournalError
from agentcore.types import UnknownEffect
from agentcore_cli._chat_storage import NAME_LABEL, forget_setup, own_chats, thread_named
from agentcore_cli._erasing import erase
from agentcore_cli._input import user_name
from agentcore_cli._output import Status, notify, report_failure
from agentcore_cli._stored import as_json, as_text, escaped
from agentcore_cli._unknown_outcomes import (
    effects_moved_past,
    find_call_moved_past,
    has_unknown_outcomes,
    reconcile_call,
)


def run(options: Namespace) -> int:
    """Run the action that the options name, and return the exit status."""
    actions = _Actions(getattr(options, "db", None), as_json=getattr(options, "json", False))
    if getattr(options, "thread", None):
        options.thread = actions.resolve(options.thread)
    return getattr(actions, f"do_{options.action}")(options) or Status.OK


class _Actions:
    """The actions of `agentcore threads`. The method for the action NAME is `do_NAME`."""

    def __init__(self, database: str | None, *, as_json: bool) -> None:
        self._database = database
        self._as_json = as_json

    def do_list(self, options: Namespace) -> None:
        with self._open() as saver:
            # An argument is text, and "7" may have been saved as text or as a number.
            texts = {key: value for key, value in options.metadata if _scalar(value) is None}
            for info in saver.list_threads(status=options.status, metadata=texts):
                if not all(_matches(info.metadata.get(key), value) for key, value in options.metadata):
                    continue
                if not options.unknown or _needs_reconciling(saver, info):
                    self._report_listed(info)

    def do_show(self, options: Namespace) -> None:
        with self._open() as saver:
            thread = saver.read_thread(options.thread)
            info = saver.get_thread(options.thread)
            set_aside = set_aside_approvals(saver, options.thread)
            moved_past = effects_moved_past(saver, thread)
        owners = {"agent": info and info.agent, "user": info and info.user}
        data = as_plain_data(thread) | owners | {"set_aside": as_plain_data(set_aside)}
        data["unknown_calls"] = [
            {"key": each.key, "idempotency_key": each.idempotency_key} for each in moved_past
        ]
        self._report(data, *_describe(thread, owners, set_aside, moved_past))

    def do_verify(self, options: Namespace) -> Status:
        if options.head is not None and options.thread is None:
            raise AgentCoreError("A head belongs to one thread. Name that thread too.")
        status = Status.OK
        with self._open() as saver:
            threads = _recorded_threads(saver) if options.thread is None else [options.thread]
            for thread in threads:
                try:
                    self._report_log(saver.verify(thread, options.head), "is sound")
                except JournalError as error:
                    report_failure(error)
                    status = Status.FAILED
        return status

    def do_replay(self, options: Namespace) -> Status:
        """Replay a thread, from the graph's own checkpointer unless `--db` names another."""
        target = load(options.graph)
        graph = _graph_of(target, options.graph)
        with ExitStack() as stack:
            if self._database or not isinstance(graph.checkpointer, BaseCheckpointSaver):
                graph = graph.copy({"checkpointer": stack.enter_context(self._open())})
            assert isinstance(graph.checkpointer, BaseCheckpointSaver)
            graph.checkpointer.verify(options.thread)
            with redirect_stdout(sys.stderr):  # What the nodes print.
                context = _context_of(target, graph.checkpointer.get_thread(options.thread))
                replay = graph.replay({"configurable": {"thread_id": options.thread}}, context=context)
            uncompared = _count_uncompared_requests(graph.checkpointer, options.thread)
        if departure := replay.departure:
            nodes = f" ({', '.join(departure.nodes)})" if departure.nodes else ""
            text = f"departs at step {departure.step}{nodes}: {departure.reason}"
        elif replay.steps:
            text = f"replays as recorded: {replay.steps} steps, proof {replay.proof}"
        else:
            text = "has no recorded step to replay. A pruned or imported thread starts from its latest state."
        self._report({"thread_id": options.thread, **as_plain_data(replay)}, f"{options.thread} {text}")
        if uncompared:
            notify(
                f"Model calls whose request is not on record, as from an earlier release: {uncompared:,}. "
                "A changed prompt, model or set of tools does not show for those."
            )
        return Status.OK if replay.steps and not departure else Status.FAILED

    def do_reconcile(self, options: Namespace) -> None:
        done = not options.not_done
        [result] = options.done or [None]  # The parser wraps it in a list.
        by = options.by or user_name()
        with self._open() as saver:
            if earlier := find_call_moved_past(saver, saver.read_thread(options.thread), options.effect):
                call, cut_off = earlier
                reconcile_call(saver, options.thread, call, result, done=done, by=by)
                effect = UnknownEffect(
                    cut_off.key, cut_off.node, cut_off.idempotency_key or "", cut_off.is_delegated
                )
                advice = "The model reads that in its next turn."
            else:
                effect = saver.reconcile(options.thread, options.effect, done=done, result=result, by=by)
                advice = "Continue the thread to go on."
        self._report(
            {"thread_id": options.thread, "effect": effect, "done": done},
            f"{effect.key} is recorded as {'done' if done else 'not done'}. {advice}",
        )

    def do_export(self, options: Namespace) -> None:
        with self._open() as saver:
            exported = saver.export_thread(options.thread, options.file, overwrite=options.overwrite)
        self._report_log(exported, "exported")

    def do_import(self, options: Namespace) -> None:
        """Import an exported thread, or the finished threads of LangGraph's SQLite file."""
        for module in options.module:
            load(f"{module}:__name__")
        try:
            checkpointer_spec(self._database)
        except SettingError:  # A rehearsal, so that a bad file leaves no empty database behind.
            if options.langgraph:
                InMemorySaver().import_langgraph(options.file, threads=())
            else:
                InMemorySaver().import_thread(options.file)
        with self._open(may_create=True) as saver:
            if not options.langgraph:
                imported = saver.import_thread(options.file)
                forget_setup(saver, imported.thread_id)
                self._report_log(imported, "imported")
                return
            refusals = saver.import_langgraph(options.file, metadata=options.metadata)
        for thread, reason in refusals.items():
            self._report(
                {"thread_id": thread, "imported": reason is None, "reason": reason},
                f"imported  {thread}" if reason is None else f"left      {thread}: {reason}.",
            )
        if left := sum(reason is not None for reason in refusals.values()):
            raise AgentCoreError(f"{left} of {len(refusals)} threads were left. The others are imported.")

    def do_prune(self, options: Namespace) -> None:
        with self._open() as saver:
            dropped = saver.prune_thread(options.thread)
        self._report(
            {"thread_id": options.thread, "dropped": dropped},
            f"{options.thread} pruned: {dropped} records dropped",
        )

    def do_erase(self, options: Namespace) -> None:
        with self._open() as saver:
            threads = [info.id for info in own_chats(saver)] if options.all_chats else [options.thread]
            for thread in threads:
                if not _exists(saver, thread):
                    raise AgentCoreError(f"There is no thread {thread!r}, so nothing was erased.")
                erase(saver, thread)
                self._report({"thread_id": thread, "erased": True}, f"{thread} erased")

    def resolve(self, thread: str) -> str:
        """Return the id of the thread that a name from `/save` stands for, or else the name itself."""
        with suppress(AgentCoreError), self._open() as saver:  # The action itself reports a bad database.
            return thread_named(saver, thread)
        return thread

    def _open(self, *, may_create: bool = False) -> BaseCheckpointSaver:
        spec = checkpointer_spec(self._database, may_create=may_create)
        saver: BaseCheckpointSaver = default_registry.checkpointers.build(spec)
        return saver

    def _report(self, data: object, *lines: str) -> None:
        """Print a result: the data with `--json`, and otherwise the lines."""
        print(as_json(data) if self._as_json else "\n".join(map(escaped, lines)))

    def _report_listed(self, info: ThreadInfo) -> None:
        time = datetime.fromtimestamp(info.microseconds / 1e6, timezone.utc)
        data = {
            "thread_id": info.id,
            "status": info.status,
            "agent": info.agent,
            "user": info.user,
            "updated_at": time,
            "metadata": info.metadata,
        }
        columns = [f"{info.status:8}", f"{time:%Y-%m-%d %H:%M:%S}Z", info.id, *_labels(info)]
        if info.metadata.get(PENDING_LABEL):
            columns.append("(has approvals)")
        self._report(data, "  ".join(columns))

    def _report_log(self, log: Verification, what: str) -> None:
        self._report(
            log, f"{log.thread_id} {what}: {log.records} records, head {log.head}, proof {log.proof}"
        )


def _recorded_threads(saver: BaseCheckpointSaver) -> list[str]:
    """List the ids of the threads that have at least one record."""
    return [info.id for info in saver.list_threads() if info.sequence or saver.last_record(info.id)]


def _needs_reconciling(saver: BaseCheckpointSaver, info: ThreadInfo) -> bool:
    """Whether a listed thread has an unknown outcome. One that cannot be read is reported, and left out."""
    try:
        return saver.last_record(info.id) is not None and has_unknown_outcomes(saver.read_thread(info.id))
    except JournalError as error:
        report_failure(error)
        return False


def _labels(info: ThreadInfo) -> Iterator[str]:
    if NAME_LABEL in info.metadata:
        yield f"name={as_text(info.metadata[NAME_LABEL])}"
    if info.agent is not None:
        yield f"agent={as_text(info.agent)}"
    if info.user is not None:
        yield f"user={as_text(info.user)}"
    if metadata := _own_metadata(info.metadata):
        yield as_text(metadata)


def _own_metadata(metadata: Mapping[str, Scalar]) -> dict[str, Scalar]:
    """Return the application's metadata, without what AgentCore and its plugins keep there."""
    return {key: value for key, value in metadata.items() if not key.startswith(("agentcore.", "agentcore_"))}


def _describe(
    thread: ThreadOverview,
    owners: Mapping[str, object],
    set_aside: Sequence[Approval],
    moved_past: Sequence[RecordedEffect],
) -> Iterator[str]:
    """Yield the lines that `show` prints."""
    yield f"thread:   {thread.thread_id}"
    yield f"status:   {thread.status}, at step {thread.step} since {thread.created_at}"
    yield from (f"{f'{role}:':10}{name}" for role, name in owners.items() if name is not None)
    if metadata := _own_metadata(thread.metadata):
        yield f"metadata: {as_text(metadata)}"
    if thread.next:
        yield f"next:     {', '.join(thread.next)}"
    yield from (f"failed:   {node}: {error}" for node, error in thread.errors)
    yield from (f"question: {as_text(each.value)} (id {each.id})" for each in thread.interrupts)
    yield from (f"approval: {each.name} {as_text(each.args)} (id {each.id})" for each in set_aside)
    for effect in thread.unknown_effects:
        yield f"unknown:  {effect.key}, in {effect.node} (idempotency key {effect.idempotency_key})"
    for call in moved_past:
        yield f"unknown:  {call.key}, in an earlier turn (idempotency key {call.idempotency_key})"
    yield "values:"
    for key, value in as_plain_data(thread.values).items():
        if isinstance(value, list) and any(isinstance(item, dict) for item in value):
            yield f"  {key}:"
            yield from (f"    - {as_text(item)}" for item in value)
        else:
            yield f"  {key}: {as_text(value)}"


def _scalar(text: str) -> bool | int | float | None:
    """Return the number or boolean that an argument spells, if any."""
    try:
        value = json.loads(text.lower())
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, (int, float)) else None


def _matches(stored: object, text: str) -> bool:
    """Whether a metadata value is what an argument spells, as text or as a number or boolean."""
    return stored == text or (stored is not None and repr(stored) == repr(_scalar(text)))


def _exists(saver: BaseCheckpointSaver, thread: str) -> bool:
    try:
        return bool(saver.get_thread(thread) or saver.last_record(thread))
    except JournalError:  # It is damaged, which is one reason to erase it.
        return True


def _context_of(target: object, thread: ThreadInfo | None) -> object:
    """The context that an agent gives the thread's user, on which its prompt and tools may depend."""
    context_for = getattr(target, "context_for", None)
    if not (context_for and thread and thread.user is not None):
        return None
    context = context_for(thread.user)
    return run_blocking(context) if isinstance(context, Coroutine) else context


def _count_uncompared_requests(saver: BaseCheckpointSaver, thread: str) -> int:
    """How many of an agent's model calls were stored without the digests that a replay compares."""
    compared = {call.parent_id for call in saver.read_model_calls(thread) if call.digests}
    effects = saver.read_effects(thread)
    return sum(
        each.stage == "model" and each.result is not None and each.id not in compared for each in effects
    )


def _graph_of(found: object, name: str) -> Any:
    """The compiled graph, or the graph of the agent, that was loaded under that name."""
    graph = getattr(found, "graph", found)
    if not hasattr(graph, "replay"):
        raise AgentCoreError(f"{name} is a {type(found).__name__}. Name a compiled graph or a ChatAgent.")
    return graph
