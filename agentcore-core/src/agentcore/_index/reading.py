"""Works out what a thread's new records add to the index."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any

from agentcore._agent.conversation.extras import failure_cause, is_invalid_call
from agentcore._agent.conversation.notices import is_notice, read_notice
from agentcore._agent.conversation.unknown_outcomes import has_unknown_outcome, unknown_calls
from agentcore._agent.tool_step.approvals import Approval, Decision
from agentcore._agent.tool_step.effects import effect_key
from agentcore._agent.turn.pending import is_labelled, set_aside_approvals
from agentcore._contract.messages import Message, ToolCall, Usage
from agentcore._index.phrases import split_text, words_of
from agentcore._index.rows import CostTotal, IndexedThread, IndexUpdate
from agentcore._journal.log import entries
from agentcore._journal.log.entries import EffectEntry, ModelCallEntry
from agentcore._journal.log.history import CheckpointReader, StoredCheckpoint
from agentcore._journal.log.ids import ordinal_of
from agentcore._journal.log.labels import USER_LABEL
from agentcore._journal.log.model_calls import DAY, call_in
from agentcore._journal.log.records import Record, ThreadInfo, check, check_length, is_usage_log
from agentcore.checkpoint._effects import summary_of
from agentcore.checkpoint._overview import with_true_status
from agentcore.checkpoint.base import BaseCheckpointSaver
from agentcore.checkpoint.index import Passage
from agentcore.checkpoint.steps._changes import read_change, stored_message
from agentcore.checkpoint.steps._step_records import NO_END, JournalReader
from agentcore.checkpoint.steps._steps import OPEN
from agentcore.constants import START
from agentcore.errors import JournalError

_CAN_CONTINUE = ("paused", "failed", "crashed", "stopped")
_LINE = 160
_RECENT_FAILURES = 8
_CHARACTERS_A_RECORD = 500
"""This much text is as much work as a record."""


def is_continued_by(saver: BaseCheckpointSaver, thread: IndexedThread) -> bool:
    """Whether the journal still has what was indexed of a thread. Pruning and deleting drop that."""
    if not thread.sequence:
        return saver.get_thread(thread.info.id) is not None
    found = saver.read_between(thread.info.id, thread.sequence - 1, thread.sequence + 1)
    return any(record.digest.hex() == thread.digest for record in found)


def read_update(
    saver: BaseCheckpointSaver, thread: str, before: IndexedThread | None, allowance: int
) -> IndexUpdate | None:
    """Read up to `allowance` of the records that the index lacks. Returns None if the thread is gone."""
    # The entry comes first. If a run changes it meanwhile, the thread is read again.
    info = saver.get_thread(thread)
    if info is None:
        return None
    status = with_true_status(saver, info).status
    start = before or IndexedThread(info=info, status=status)
    user = info.user or start.user
    reading = _Reading(saver, replace(start, info=info, status=status, user=user, is_partial=False))
    if before is None or before.info.metadata != info.metadata:
        reading.add_labels()
    last = None
    records = list(islice(saver.read_between(thread, start.sequence, NO_END), allowance + 1))
    reading.unless_damaged(partial(reading.load_checkpoints, records))
    for record in records:
        if reading.work >= allowance:
            reading.change(is_partial=True)
            break
        reading.unless_damaged(partial(reading.add, record))
        reading.work += 1
        last = record
    if last:
        reading.change(sequence=last.sequence, digest=last.digest.hex())
    if not is_usage_log(thread):
        reading.unless_damaged(reading.find_what_waits)
    return IndexUpdate(
        before=before,
        after=reading.thread,
        passages=reading.passages,
        spending=reading.spending,
        work=reading.work,
    )


class _Reading:
    """Sums up one thread's records, as they are added in order."""

    def __init__(self, saver: BaseCheckpointSaver, thread: IndexedThread) -> None:
        self.thread = thread
        self.passages: list[Passage] = []
        self.spending: dict[tuple[int, str], CostTotal] = defaultdict(CostTotal)
        self.work = 0
        self._saver = saver
        self._name = thread.info.id
        self._journal = JournalReader(saver, self._name)

    def change(self, **fields: Any) -> None:
        self.thread = replace(self.thread, **fields)

    def unless_damaged(self, read: Callable[[], None]) -> None:
        """Read something, and note damage if that fails twice. Once, it may be a connection that was lost."""
        try:
            read()
        except JournalError:
            self._saver.get_thread(self._name)  # Raises if the database is out of reach.
            self._journal = JournalReader(self._saver, self._name)
            try:
                read()
            except JournalError:
                self.change(is_damaged=True)

    def add_labels(self) -> None:
        info = self.thread.info
        if not is_usage_log(info.id):
            text = next(split_text(_labels_of(info)), "")
            self.passages.append(Passage(0, "", "", text, words_of(text)))

    def load_checkpoints(self, records: list[Record]) -> None:
        """Have the readers fetch these in one scan, which goes backwards."""
        for record in reversed(records):
            if record.kind == entries.CHECKPOINT:
                self._journal.reader_of(record.namespace).require(record.checkpoint)

    def add(self, record: Record) -> None:
        if check(record, self._name).kind == entries.CHECKPOINT:
            self._add_checkpoint(record)
        elif record.kind == entries.EFFECT:
            entry = EffectEntry(*self._journal.decode(record))
            if not self._was_rejected(entry, record.checkpoint):
                self._add_effect(entry)
        elif record.kind == entries.MODEL_CALL:
            self._add_model_call(call_in(record, self._name))

    def find_what_waits(self) -> None:
        """Note whether the thread needs a person. Most are finished, and their state is not read for that."""
        thread = self.thread
        self.change(needs_decision=False, can_continue=False)
        if not thread.is_partial:
            check_length(thread.info, thread.sequence)
        has_nothing = thread.status == "finished" and not (
            is_labelled(thread.info) or thread.had_unknown_outcome
        )
        head = None if has_nothing else CheckpointReader(self._saver, self._name, "", lenient=True).newest()
        if head is None:
            return
        is_cut_off = thread.status in _CAN_CONTINUE and any(
            each.status == "started" for each in head.latest_effects()
        )
        is_asking = is_cut_off or bool(head.notes.all_open_questions())
        has_unknown_call = thread.had_unknown_outcome and unknown_calls(
            _messages_among(head.image().values(lenient=True).get("messages", ()))
        )
        has_set_aside = is_labelled(thread.info) and set_aside_approvals(self._saver, self._name)
        self.change(
            needs_decision=bool(is_asking or has_unknown_call or has_set_aside),
            can_continue=thread.status in _CAN_CONTINUE and not is_asking,
        )

    def _add_checkpoint(self, record: Record) -> None:
        reader = self._journal.reader_of(record.namespace)
        end = reader.require(record.checkpoint)
        if "messages" not in end.header.delta:
            return
        start = reader.parent_of(end)
        if end.parents and not (start and "messages" in start.image().encodings()):
            *_, above = end.parents  # A subgraph is mostly given messages that its caller has already.
            start = self._journal.reader_of(above).require(ordinal_of(end.parents[above]))
        change = read_change(start, end, "messages")
        cursor = f"{end.caller.root_checkpoint}{OPEN}" if end.caller else str(end.ordinal)
        for message in _messages_among(change.added) if change and change.is_list else ():
            self._add_message(message, cursor, is_inner=bool(record.namespace))
            if message.status == "error" and (is_invalid_call(message) or self._is_refusal(message, end)):
                key = f"{message.id or cursor} {message.tool_call_id}"
                self._add_failure(key, f"{message.name or 'A call'} failed. {message.text}")

    def _add_message(self, message: Message, cursor: str, *, is_inner: bool) -> None:
        role = "notice" if is_notice(message) else message.role
        for text in split_text(_text_of(message)):
            self.change(passages=self.thread.passages + 1)
            self.passages.append(Passage(self.thread.passages, cursor, role, text, words_of(text)))
            self.work += len(text) // _CHARACTERS_A_RECORD
        if role == "user" and not (is_inner or self.thread.opening):
            self.change(opening=_line_of(message.text))
        if has_unknown_outcome(message):
            self.change(had_unknown_outcome=True)

    def _is_refusal(self, reply: Message, end: StoredCheckpoint) -> bool:
        """Whether an error tells of a call that no effect does, and that no person has declined."""
        start = end.reader.require(end.header.parent) if end.header.parent else None
        if start is None or end.header.source != "loop" or has_unknown_outcome(reply):
            return False
        root = self._journal.root.require(end.caller.root_checkpoint) if end.caller else start
        key = effect_key(ToolCall(id=reply.tool_call_id or "", name=reply.name or "", args={}))
        if any(effect.key == key for effect in root.latest_effects()):
            return False
        tasks = start.tasks_before(end)
        return not (start.notes.asked or any(task.is_given or task.node == START for task in tasks))

    def _was_rejected(self, entry: EffectEntry, checkpoint: int) -> bool:
        """Whether a person has rejected a call that another system held. Its error is then no failure."""
        if not entry.is_delegated:
            return False
        notes = self._journal.root.require(checkpoint).notes
        for question in chain.from_iterable(notes.asked.values()):
            if isinstance(question.value, Approval) and question.value.delegated_as == entry.idempotency_key:
                decision = notes.answers.get(question.id)
                return isinstance(decision, Decision) and not decision.approved
        return False

    def _add_effect(self, entry: EffectEntry) -> None:
        effect = summary_of([entry], "running", "")
        reply = stored_message(effect.result)
        name = effect.key.partition(":")[0] if effect.stage == "tool" else effect.key
        if reply and reply.status == "error" and not is_invalid_call(reply):
            cause = failure_cause(reply)
            self._add_failure(
                entry.identity, f"{name} failed. {f'It raised {cause}.' if cause else reply.text}"
            )
        elif effect.errors:
            self._add_failure(entry.identity, f"{name} failed. {effect.errors[-1]}")
        elif entry.status == "done" and entry.identity in self.thread.recent_failures:
            # Another try has worked.
            failures = {
                key: text for key, text in self.thread.recent_failures.items() if key != entry.identity
            }
            self.change(failed_calls=self.thread.failed_calls - 1, recent_failures=failures)

    def _add_failure(self, key: str, text: str) -> None:
        earlier = dict(self.thread.recent_failures)
        is_new = earlier.pop(key, None) is None
        failures = dict([*earlier.items(), (key, _line_of(text))][-_RECENT_FAILURES:])
        self.change(failed_calls=self.thread.failed_calls + is_new, recent_failures=failures)

    def _add_model_call(self, call: ModelCallEntry) -> None:
        usage = Usage(*call.tokens)
        spent = CostTotal(
            calls=call.calls,
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            known_cost=call.cost or 0.0,
            unpriced_calls=call.calls if call.cost is None else 0,
            estimated_calls=call.calls if call.is_estimate else 0,
        )
        key = (call.microseconds // DAY, call.spec)
        self.spending[key] = self.spending[key].plus(spent)
        user = (call.labels or {}).get(USER_LABEL, self.thread.user)
        self.change(tokens=self.thread.tokens + usage.total_tokens, user=user)


def _messages_among(values: object) -> list[Message]:
    return list(filter(None, map(stored_message, values))) if isinstance(values, (list, tuple)) else []


def _text_of(message: Message) -> str:
    """All that can be searched for in a message."""
    if is_notice(message):
        return read_notice(message).text
    calls = (f"{call.name}({_arguments_of(call)})" for call in message.tool_calls)
    return "\n".join((message.text, *calls))


def _arguments_of(call: ToolCall) -> str:
    try:
        return call.invalid_args or json.dumps(call.args, ensure_ascii=False, default=str)
    except (TypeError, ValueError, RecursionError):  # A graph may put anything in a call.
        return ""


def _labels_of(info: ThreadInfo) -> str:
    """A thread's name, its owners, and the application's own part of its metadata."""
    own = (
        f"{key}={value}"
        for key, value in info.metadata.items()
        if not key.startswith(("agentcore.", "agentcore_"))
    )
    return "\n".join((info.id, info.user or "", info.agent or "", *own))


def _line_of(text: str) -> str:
    line = " ".join(text[: 4 * _LINE].split())
    return line if len(line) <= _LINE else f"{line[:_LINE]}…"
