"""How a turn's events are printed: as plain text, or as JSON. A terminal has a view of its own."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from agentcore import (
    Approval,
    Attachment,
    InnerEvent,
    Reply,
    Source,
    StreamEvent,
    ToolCall,
    ToolProgress,
    ToolResult,
    Usage,
    event_to_dict,
)
from agentcore.commands import printable
from agentcore.types import Interrupt
from agentcore_cli._approvals import Passage, lay_out_approval
from agentcore_cli._output import diverted_prints, explain, one_line, report_failure, visible_json

_PREVIEW_LENGTH = 200
_BRIEF_LENGTH = 80
_DETAIL_LINES = 40


class View:
    """Prints a turn as plain text: the model's on standard output, and the rest on standard error."""

    def __init__(self) -> None:
        # Kept here, because `sys.stdout` and `sys.stderr` are diverted during a reply.
        self._out = sys.stdout
        self._errors = sys.stderr
        self._is_mid_line = False

    @contextmanager
    def replying(self) -> Iterator[None]:
        """Enclose the calls of `show` for one reply. What tools print meanwhile is shown as notes."""
        try:
            with diverted_prints(self._note):
                yield
        finally:
            self._end_line()

    def show(self, event: StreamEvent) -> None:
        if isinstance(event, str):
            self._write(event)
        elif isinstance(event, Attachment):
            self._note(describe_attachment(event))
        elif isinstance(event, ToolCall):
            self._note(f"[{preview(describe(event))}]")
        elif isinstance(event, InnerEvent) and (call := describe_inner_call(event)):
            self._note(f"[{preview(call)}]")
        elif isinstance(event, ToolProgress):
            self._note(f"[{preview(describe_progress(event))}]")
            for line in progress_details(event):
                self._note(line)
        elif isinstance(event, ToolResult):
            self._note(f"[{preview(f'{event.name}: {event.text}')}]")
        elif isinstance(event, Reply):
            for source in event.message.sources:
                self._note(describe_source(source))

    def show_value(self, value: object) -> None:
        """Show an answer that fits a schema, in place of the model's text."""
        self._write(visible_json(value) + "\n")

    def show_passages(self, passages: Iterable[Passage]) -> None:
        """Show a call in full. It goes between two replies."""
        for passage in passages:
            for line in passage.text.split("\n"):
                print(passage.margin + line, file=self._errors, flush=True)

    def list_approval(self, approval: Approval) -> None:
        self._write(one_line(f"{approval.id} {describe(approval.call)} {approval.note}") + "\n")
        if len(passages := lay_out_approval(approval)) > 1:
            self.show_passages(passages)

    def list_question(self, question: Interrupt) -> None:
        schema = visible_json(question.response_schema) if question.response_schema else ""
        self._write(one_line(f"{question.id} {question.value} {schema}") + "\n")

    def fail(self, error: Exception) -> None:
        report_failure(error)

    def _write(self, piece: str) -> None:
        if text := printable(piece):
            self._is_mid_line = not text.endswith("\n")
            print(text, end="", file=self._out, flush=True)

    def _end_line(self) -> None:
        if self._is_mid_line:
            self._write("\n")

    def _note(self, text: str) -> None:
        self._end_line()
        print(one_line(text), file=self._errors, flush=True)


class JsonView(View):
    """Prints each event as a line of JSON. It is all ASCII, so every control character is an escape."""

    def show(self, event: StreamEvent) -> None:
        data = event_to_dict(event)
        if isinstance(event, Reply):
            for question in event.interrupts:
                self.list_question(question)
            data["incomplete"] = event.message.status == "incomplete"
        self._emit(data)

    def show_value(self, value: object) -> None:
        """Show nothing, since the reply's own event has the value."""

    def list_approval(self, approval: Approval) -> None:
        self.show(approval)

    def list_question(self, question: Interrupt) -> None:
        text = str(question.value)
        self._emit({"type": "question", "id": question.id, "text": text, "schema": question.response_schema})

    def fail(self, error: Exception) -> None:
        self._emit({"type": "error", "error": type(error).__name__, "message": explain(error)})
        super().fail(error)

    def _emit(self, data: Mapping[str, Any]) -> None:
        try:
            line = json.dumps(data, allow_nan=False, default=repr)
        except ValueError:  # JSON has no NaN or Infinity, so they become text.
            line = json.dumps(json.loads(json.dumps(data, default=repr), parse_constant=str))
        print(line, file=self._out, flush=True)


def describe(call: ToolCall) -> str:
    return f"{call.name} {call.invalid_args or visible_json(call.args)}"


def describe_briefly(call: ToolCall) -> str:
    """Describe a call that is shown in full elsewhere: by its name alone, if its arguments are long."""
    text = describe(call)
    return text if len(text) <= _BRIEF_LENGTH else call.name


def describe_inner_call(event: object) -> str:
    """An inner agent's tool call, after the names of the agents that it is in. Empty for other events."""
    if isinstance(event, InnerEvent):
        call = describe_inner_call(event.event)
        return call and f"{event.agent} > {call}"
    return describe(event) if isinstance(event, ToolCall) else ""


def describe_progress(progress: ToolProgress) -> str:
    share = "" if progress.fraction is None else f" ({progress.fraction:.0%})"
    heading, _, _ = progress.message.partition("\n")
    return f"{progress.name}: {heading}{share}"


def progress_details(progress: ToolProgress) -> list[str]:
    """The lines of a report after its first, such as the steps of a plan."""
    lines = [preview(line) for line in progress.message.split("\n")[1:] if line.strip()]
    return lines if len(lines) <= _DETAIL_LINES else [*lines[:_DETAIL_LINES], "..."]


def describe_attachment(attachment: Attachment) -> str:
    return f"[The reply has an attachment ({attachment.media_type}), which only --json prints.]"


def describe_source(source: Source) -> str:
    return f"Source: {preview(source.title)} {source.url}" if source.title else f"Source: {source.url}"


def describe_usage(usage: Usage) -> str:
    cache_counts = {"cached": usage.cached_tokens, "written to the cache": usage.cache_write_tokens}
    cache = ", ".join(f"{count:,} {label}" for label, count in cache_counts.items() if count)
    cached = f" ({cache})" if cache else ""
    reasoning = f" ({usage.reasoning_tokens:,} reasoning)" if usage.reasoning_tokens else ""
    return f"{usage.input_tokens:,} tokens in{cached}, {usage.output_tokens:,} out{reasoning}"


def preview(text: str) -> str:
    return text if len(text) <= _PREVIEW_LENGTH else f"{text[:_PREVIEW_LENGTH]}..."
