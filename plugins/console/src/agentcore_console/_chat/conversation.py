"""Reads consecutive steps as a conversation, in which each tool call stands with its result."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from agentcore import Message
from agentcore.chat_state import effect_key
from agentcore.checkpoint.steps import RecordedStep
from agentcore_console._chat.entries import Entry, MessagePlace, ToolEntry
from agentcore_console._chat.step_facts import PlacedModelCall, StepFacts
from agentcore_console._timeline.calls import CallReader
from agentcore_console._timeline.rows import Row, read_rows

_ARCHIVE = "agent_archive"


class Conversation:
    """The entries of some steps. What a later step takes out of the state stays here, with a remark."""

    def __init__(self, id: str = "m", root: str | None = None) -> None:
        """`id` begins the ids of its elements. An inner agent's has the cursor of the `root` step."""
        self.entries: list[Entry] = []
        self._id = id
        self._root = root
        self._rows: Mapping[RecordedStep, Row] = {}
        self._by_message: dict[str, Entry | ToolEntry] = {}
        self._open_calls: dict[str | None, ToolEntry] = {}
        """The calls that have no result in the conversation yet, by id."""
        self._silent_steps: list[str] = []
        """The cursors of the latest steps, which have shown nothing."""

    @classmethod
    def read(cls, steps: Sequence[RecordedStep], calls: CallReader) -> Conversation:
        """Read steps of the root. Their calls are read as for the timeline, so the two pages agree."""
        # A pruned step has no record of a call, and its row would decode the whole conversation again.
        recorded = [step for step in steps if not step.is_pruned]
        rows = {row.step: row for row in _with_inner_rows(read_rows(recorded, calls))}
        return cls()._with_steps(steps, rows)

    @property
    def tool_calls(self) -> Iterator[ToolEntry]:
        return (call for entry in self.entries for call in entry.tool_calls)

    def add_message(
        self, message: Message, place: MessagePlace | None = None, id: str = ""
    ) -> Entry | ToolEntry:
        """Add a message, and return what shows it: its own entry, or the call that it answers."""
        id = id or f"{self._id}-{len(self.entries)}"
        shown: Entry | ToolEntry
        if message.role == "tool" and (call := self._open_calls.pop(message.tool_call_id, None)):
            call.result = message
            call.place = place
            shown = call
        else:
            calls = [ToolEntry(id=f"{id}-{at}", call=each) for at, each in enumerate(message.tool_calls)]
            self._open_calls.update((each.call.id, each) for each in calls)
            shown = Entry(id=id, place=place, message=message, tool_calls=calls)
            self.entries.append(shown)
        if message.id:
            self._by_message[message.id] = shown
        return shown

    def _with_steps(self, steps: Iterable[RecordedStep], rows: Mapping[RecordedStep, Row]) -> Conversation:
        self._rows = rows
        for step in steps:
            self._add_step(step)
        if self.entries:
            self.entries[-1].anchors += self._silent_steps
        return self

    def _add_step(self, step: RecordedStep) -> None:
        facts = StepFacts(step)
        first = len(self.entries)
        earlier_calls = list(self._open_calls.values())
        if step.is_pruned:
            self._add_event(step, "pruned", "The steps up to here were pruned or never imported.")
        shown = [self._add_from(step, number, each) for number, each in enumerate(step.messages)]
        added = self.entries[first:]
        for entry in added:
            entry.microseconds = None if step.is_pruned else step.ended
        self._describe([*earlier_calls, *(call for each in added for call in each.tool_calls)], step, facts)
        self._add_model_calls(step, facts.model_calls, added)
        self._add_changes(step)
        self._add_failures(step)
        if self._root is None:
            self._mark(step, [*shown, *self.entries[first:]])

    def _mark(self, step: RecordedStep, shown: Sequence[Entry | ToolEntry]) -> None:
        """Give the links to a step somewhere to lead."""
        if not shown:
            self._silent_steps.append(step.cursor)
            return
        shown[0].step = step.cursor
        shown[0].anchors = self._silent_steps
        self._silent_steps = []

    def _add_from(self, step: RecordedStep, number: int, message: Message) -> Entry | ToolEntry:
        place = MessagePlace(self._root, None) if self._root else MessagePlace(step.cursor, number)
        return self.add_message(message, place, f"{self._id}-{step.cursor}-{number}")

    def _add_event(self, step: RecordedStep, name: str, remark: str, detail: str = "") -> Entry:
        place = MessagePlace(self._root or step.cursor, None)
        entry = Entry(id=f"{self._id}-{step.cursor}-{name}", place=place, remark=remark, detail=detail)
        self.entries.append(entry)
        return entry

    def _describe(self, calls: Sequence[ToolEntry], step: RecordedStep, facts: StepFacts) -> None:
        """Give the calls what a step has recorded of them."""
        by_key = {effect_key(call.call): call for call in calls}
        rows = (self._rows[each] for each in facts.steps if each in self._rows)
        for task in (task for row in rows for task in row.tasks):
            own = {record.key: record for record in task.calls if record.key in by_key}
            for key, record in own.items():
                call = by_key[key]
                call.record = record
                inner = Conversation(call.id, self._root or step.cursor)
                call.conversation = inner._with_steps(
                    facts.inner_steps(record.effect_id or ""), self._rows
                ).entries
                if task.record and task.record.is_send and len(own) == 1:  # The task is this call's alone.
                    call.inner_calls = [each for each in task.calls if each.key not in ("", key)]

    def _add_model_calls(
        self, step: RecordedStep, calls: Sequence[PlacedModelCall], added: Sequence[Entry]
    ) -> None:
        """Put each call with the reply that it gave, or with the step's only one, or else by itself."""
        replies = [entry for entry in added if entry.role == "assistant"]
        unclaimed = list(replies)
        others = []
        for call in calls:
            if entry := next((each for each in unclaimed if _says_the_same(each.message, call.reply)), None):
                entry.model_calls.append(call)
                if call.record.status == "done":
                    unclaimed = [each for each in unclaimed if each is not entry]
            elif len(replies) == 1:
                replies[0].model_calls.append(call)
            else:
                others.append(call)
        if others:
            self._add_event(step, "calls", "").model_calls = others

    def _add_changes(self, step: RecordedStep) -> None:
        for number, message in enumerate(step.replaced_messages):
            self._replace(step, number, message)
        if not (removed := step.removed_messages):
            return
        count = "1 message" if len(removed) == 1 else f"{len(removed):,} messages"
        if change := step.read_change(_ARCHIVE):
            summary = change.added[0].get("summary", "")
            verb = "summed up" if summary else "dropped"
            self._add_event(step, "window", f"The context window {verb} {count} for the model.", summary)
            return
        unseen = 0
        for message in removed:
            if isinstance(entry := self._by_message.get(message.id or ""), Entry):
                entry.remark = "replaced" if step.messages else "removed"
            else:
                unseen += 1
        if unseen:
            self._add_event(step, "removed", f"This step took {count} out of the conversation.")

    def _replace(self, step: RecordedStep, number: int, message: Message) -> None:
        """Show a message's new version: as the result of its call, or else where the change was made."""
        shown = self._by_message.get(message.id or "")
        if isinstance(shown, ToolEntry):
            shown.result = message
        elif shown is None or not _says_the_same(shown.message, message):
            if shown:
                shown.remark = "changed below"
            entry = self._add_event(step, f"changed-{number}", "an earlier message, as it was changed here")
            entry.message = message

    def _add_failures(self, step: RecordedStep) -> None:
        for number, task in enumerate(step.tasks):
            if task.status == "failed" and task.errors:
                kind = task.errors[-1].partition("(")[0]  # The rest may hold a key. The timeline has it.
                self._add_event(step, f"failed-{number}", f"The node {task.node} failed with {kind}.")


def _with_inner_rows(rows: Iterable[Row]) -> Iterator[Row]:
    for row in rows:
        yield row
        yield from _with_inner_rows(row.inner_rows())


def _says_the_same(one: Message | None, other: Message | None) -> bool:
    def gist(message: Message) -> object:
        return message.text, [(call.name, call.args) for call in message.tool_calls]

    return one is not None and other is not None and gist(one) == gist(other)
