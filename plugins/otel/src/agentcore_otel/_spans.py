"""Starts and ends spans under the right parents, and leaves none open."""

from __future__ import annotations

import threading
from collections import OrderedDict
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version

from opentelemetry import trace
from opentelemetry.trace import Link, NonRecordingSpan, Span, SpanContext, StatusCode, TracerProvider

from agentcore import Invocation

from ._content import content_of
from ._conventions import describe, error_type, outcome_of

_MAX_OPEN = 100_000
"""An observer that falls far behind misses ends, so the oldest spans past this are ended for it."""
_REMEMBERED = 4096

_Attempt = tuple[str, int]
"""An id and a start. A retry keeps the id, and may overlap an attempt that has timed out."""


@dataclass(frozen=True, slots=True)
class _Place:
    """Where an invocation's children go."""

    span: SpanContext
    ambient: SpanContext
    """The application's current span, when the invocation started."""
    run: _Attempt | None


@dataclass(slots=True)
class _Open:
    span: Span
    place: _Place
    outer_run: _Attempt | None
    inside: dict[_Attempt, None] = field(default_factory=dict)
    """For a run, what is still open in it."""


class Spans:
    def __init__(self, provider: TracerProvider | None, has_content: bool, has_errors: bool) -> None:
        self._tracer = trace.get_tracer("agentcore_otel", _version(), provider)
        self._has_content, self._has_errors = has_content, has_errors
        self._lock = threading.Lock()
        self._open: OrderedDict[_Attempt, _Open] = OrderedDict()
        self._latest: dict[str, _Attempt] = {}
        self._ended: OrderedDict[str, tuple[_Attempt, _Place]] = OrderedDict()
        """Work that cannot be stopped may outlive its parent, and still belongs under it."""

    def record(self, invocation: Invocation) -> None:
        attempt = invocation.id, invocation.started_ns
        with self._lock:
            if attempt not in self._open:
                if invocation.id in self._ended and self._ended[invocation.id][0] == attempt:
                    return  # It was ended with its run.
                self._start(attempt, invocation)  # Even at its end, if its start was missed.
            if invocation.ended_ns is not None:
                try:
                    self._note_outcome(self._open[attempt].span, invocation)
                finally:
                    self._end(attempt, invocation.ended_ns)
            if len(self._open) > _MAX_OPEN:
                self._abandon(next(iter(self._open)), invocation.started_ns, "unknown")

    def _start(self, attempt: _Attempt, invocation: Invocation) -> None:
        ambient = trace.get_current_span().get_span_context()
        outer = self._place_of(invocation.parent_id) if invocation.parent_id else None
        parent, links = _parent_and_links(outer, ambient)
        name, kind, attributes = describe(invocation)
        context = trace.set_span_in_context(NonRecordingSpan(parent)) if outer else None
        span = self._tracer.start_span(name, context, kind, attributes, links, invocation.started_ns)
        outer_run = outer.run if outer else None
        place = _Place(span.get_span_context(), ambient, attempt if invocation.stage == "run" else outer_run)
        self._open[attempt], self._latest[invocation.id] = _Open(span, place, outer_run), attempt
        if outer_run and outer_run in self._open:
            self._open[outer_run].inside[attempt] = None

    def _place_of(self, id: str) -> _Place | None:
        if id in self._latest:
            return self._open[self._latest[id]].place
        return self._ended[id][1] if id in self._ended else None

    def _note_outcome(self, span: Span, invocation: Invocation) -> None:
        if not span.is_recording():
            return
        span.set_attributes(outcome_of(invocation))
        if invocation.status == "failed":
            error = invocation.error if self._has_errors else None
            span.set_attribute("error.type", error_type(invocation))
            span.set_status(StatusCode.ERROR, None if error is None else str(error))
            if error is not None:
                span.record_exception(error, timestamp=invocation.ended_ns)
        if self._has_content:
            span.set_attributes(content_of(invocation))

    def _abandon(self, attempt: _Attempt, at_ns: int, status: str) -> None:
        self._open[attempt].span.set_attribute("agentcore.status", status)
        self._end(attempt, max(at_ns, attempt[1]))

    def _end(self, attempt: _Attempt, at_ns: int) -> None:
        ending, id = self._open[attempt], attempt[0]
        while ending.inside:  # Such as a thread that is stuck in a tool, or a stream that nobody reads.
            self._abandon(ending.inside.popitem()[0], at_ns, "cancelled")
        del self._open[attempt]
        if ending.outer_run and ending.outer_run in self._open:
            self._open[ending.outer_run].inside.pop(attempt, None)
        if self._latest.get(id) == attempt:
            del self._latest[id]
        self._ended[id] = attempt, ending.place
        self._ended.move_to_end(id)
        if len(self._ended) > _REMEMBERED:
            self._ended.popitem(last=False)
        ending.span.end(at_ns)


def _parent_and_links(outer: _Place | None, ambient: SpanContext) -> tuple[SpanContext, list[Link]]:
    """A span that the application opened inside a node is the nearer parent, unless it splits the trace."""
    if outer is None:
        return ambient, []
    if ambient == outer.ambient or not ambient.is_valid:
        return outer.span, []
    if ambient.trace_id == outer.span.trace_id:
        return ambient, [Link(outer.span)]
    return outer.span, [Link(ambient)]


@cache
def _version() -> str:
    return version("agentcore-otel")
