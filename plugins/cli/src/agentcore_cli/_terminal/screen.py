"""Draws a turn on a terminal.

What is finished is printed once and scrolls away. Only a footer, shorter than the screen, is redrawn.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from rich.console import Console, RenderableType
from rich.live import Live
from rich.segment import Segment, SegmentLines
from rich.spinner import Spinner
from rich.text import Text

from agentcore import (
    Attachment,
    InnerEvent,
    Reasoning,
    Reply,
    StreamEvent,
    ToolCall,
    ToolProgress,
    ToolResult,
)
from agentcore_cli._approvals import Passage
from agentcore_cli._output import diverted_prints, one_line, visible_json
from agentcore_cli._terminal.keyboard import unechoed
from agentcore_cli._terminal.markdown import Code, MarkdownStream
from agentcore_cli._terminal.passages import rows_of
from agentcore_cli._views import (
    View,
    describe,
    describe_attachment,
    describe_inner_call,
    describe_progress,
    describe_source,
    describe_usage,
    preview,
    progress_details,
)

_FRAME_SECONDS = 1 / 12
_THOUGHT_LENGTH = 600
_THOUGHT_LINES = 3

_Lines = list[list[Segment]]


class ScreenView(View):
    """The view for a terminal, with rendered Markdown and a spinner for each tool that runs.

    Events only change its state. An OS thread draws that at a steady rate, however fast they come.
    """

    def __init__(self) -> None:
        super().__init__()
        self._console = Console(file=self._out)
        self._spinner = Spinner("dots" if self._console.encoding.startswith("utf") else "line", style="dim")
        self._lock = threading.RLock()
        self._markdown = MarkdownStream()
        self._finished: list[tuple[RenderableType, bool]] = []
        """What is yet to be printed, and whether it is a block of the reply."""
        self._was_block: bool | None = None
        """Whether the last thing printed was a block of the reply. None if nothing is printed yet."""
        self._draft: _Lines | None = None
        """The unfinished block as it was last rendered. None if it has changed since."""
        self._thought = ""
        """The end of the reasoning that is under way."""
        self._thought_length = 0
        self._running: dict[str, str] = {}
        """The text beside each running tool's spinner, by the id of its call."""

    @contextmanager
    def replying(self) -> Iterator[None]:
        self._was_block = None
        self._draft = None
        self._running = {}
        is_over = threading.Event()
        live = Live(
            console=self._console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )

        def keep_drawing() -> None:
            try:
                while not is_over.wait(_FRAME_SECONDS):
                    self._draw(live)
            finally:  # On this OS thread, where no Ctrl-C can leave it half done.
                self._draw(live, is_last=True)

        with unechoed(), live, ThreadPoolExecutor(1) as painter:
            try:
                drawing = painter.submit(keep_drawing)
                with diverted_prints(self._note):
                    yield
            finally:
                is_over.set()
        drawing.result()

    def show(self, event: StreamEvent) -> None:
        with self._lock:
            if isinstance(event, str):
                self._end_thought()
                self._markdown.write(event)
                self._draft = None
            elif isinstance(event, Reasoning):
                self._thought = (self._thought + event.text)[-_THOUGHT_LENGTH:]
                self._thought_length += len(event.text)
            elif isinstance(event, ToolCall):
                self._running[event.id] = event.name
                self._note(f"[{preview(describe(event))}]", "cyan")
            elif isinstance(event, Attachment):
                self._note(describe_attachment(event))
            elif isinstance(event, InnerEvent) and (call := describe_inner_call(event)):
                self._note(f"[{preview(call)}]")
            elif isinstance(event, ToolProgress):
                self._running[event.call_id] = preview(describe_progress(event))
                for line in progress_details(event):
                    self._note(line, "none")
            elif isinstance(event, ToolResult):
                self._running.pop(event.call_id, None)
                self._note(f"[{preview(f'{event.name}: {event.text}')}]", "red" if event.is_error else "dim")
            elif isinstance(event, Reply) and not (event.pending or event.interrupts):
                for source in dict.fromkeys(each for message in event.messages for each in message.sources):
                    self._note(describe_source(source))
                if event.usage.total_tokens:
                    self._note(describe_usage(event.usage))

    def show_value(self, value: object) -> None:
        with self._lock:
            self._end_text()
            self._finished.append((Code(visible_json(value, indent=2), "json"), True))

    def show_passages(self, passages: Iterable[Passage]) -> None:
        self._measure()
        for passage in passages:
            for row in rows_of(passage, self._console.width):
                self._console.print(row, soft_wrap=True)

    def _measure(self) -> None:
        size = os.get_terminal_size(self._out.fileno())  # rich would trust a stale $LINES.
        if size.columns and size.lines:
            self._console.size = (size.columns, size.lines)

    def _note(self, text: str, style: str = "dim") -> None:
        with self._lock:
            self._end_text()
            self._finished.append((Text(one_line(text), style), False))

    def _end_text(self) -> None:
        self._finished += ((block, True) for block in self._markdown.take_all())
        self._draft = None
        self._end_thought()

    def _end_thought(self) -> None:
        if self._thought:
            self._finished.append((Text(f"(reasoned in {self._thought_length:,} characters)", "dim"), False))
            self._thought = ""
            self._thought_length = 0

    def _draw(self, live: Live, *, is_last: bool = False) -> None:
        """Draw one frame: print what has finished, and then the footer, unless the reply is over."""
        with self._lock, self._console:  # The console then writes the frame at once.
            self._measure()
            if is_last:
                self._end_text()
            elif blocks := self._markdown.take_finished():
                self._finished += ((block, True) for block in blocks)
                self._draft = None
            live.update("", refresh=bool(self._finished) or is_last)
            for renderable, is_block in self._finished:
                if self._was_block is not None and (is_block or self._was_block):
                    self._console.print()
                if isinstance(renderable, Code):  # A line that the terminal wraps is copied as one.
                    self._console.print(renderable.highlighted(), soft_wrap=True)
                else:
                    self._console.print(SegmentLines(self._lines(renderable), new_lines=True))
                self._was_block = is_block
            self._finished = []
            if not is_last:
                live.update(SegmentLines(self._footer(), new_lines=True), refresh=True)

    def _footer(self) -> _Lines:
        """Render what is still changing: the unfinished block, the reasoning and the spinners."""
        if self._draft is None:
            draft = self._markdown.draft()
            self._draft = [] if draft is None else self._lines(draft)
        lines = list(self._draft)
        if lines and self._was_block is not None:
            lines.insert(0, [])
        if self._thought:
            lines += self._lines(Text(one_line(self._thought), "dim italic"))[-_THOUGHT_LINES:]
        for activity in self._running.values() or [""]:
            self._spinner.text = Text(one_line(activity), "dim")
            lines += self._console.render_lines(self._spinner, pad=False)[:1]
        # The cursor cannot go back to a line that has scrolled off, so it could never be erased.
        return lines[-max(self._console.height - 2, 1) :]

    def _lines(self, renderable: RenderableType) -> _Lines:
        """Render to lines, without the spaces that rich fills them with or the empty lines around a block."""
        lines = [_trimmed(line) for line in self._console.render_lines(renderable, pad=False)]
        filled = [at for at, line in enumerate(lines) if line]
        return lines[filled[0] : filled[-1] + 1] if filled else []


def _trimmed(line: list[Segment]) -> list[Segment]:
    while line and not line[-1].text.strip():
        line.pop()
    return [*line[:-1], Segment(line[-1].text.rstrip(), line[-1].style)] if line else []
