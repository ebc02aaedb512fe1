"""Starts and ends spans under the right parents, and leaves none open."""

from __future__ import annotations

import threading
from collections import OrderedDict
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from typing import NamedTuple

from opentelemetry import trace
from opentelemetry.trace import Link, NonRecordingSpan, Span, SpanContext, StatusCode, TracerProvider

from agentcore import Invocation

from ._content import content_of
from ._conventions import describe, error_type, outcome_of

_MAX_OPEN = 100_000
"""An observer that falls far behind misses ends, so the oldest spans past this are ended for it."""
_MAX_ENDED = 4096


class _Attempt(NamedTuple):
    """One try of an invocation. A retry keeps the id, and may overlap an attempt that has timed out."""

    id: str
    started_ns: int


@dataclass(frozen=True, slots=True)
class _Parent:
    """What an invocation's children need to know of it: its span, and the run that it is or is in."""

    span: SpanContext
    ambient: SpanContext
    """The application's current span, when the invocation started."""
    run: _Attempt | None


@dataclass(slots=True)
class _OpenSpan:
    """A span that has started and not ended."""

    span: Span
    as_parent: _Parent
    outer_run: _Attempt | None
    inside: dict[_Attempt, None] = field(default_factory=dict)
    """For a run, what is still open in it."""


class _EndedSpan(NamedTuple):
    """What is remembered of a span after its end."""

    attempt: _Attempt
    as_parent: _Parent


class Spans:
    """The open spans of one observer, and the latest that have ended."""

    def __init__(self, provider: TracerProvider | None, has_content: bool, has_errors: bool) -> None:
        self._tracer = trace.get_tracer("agentcore_otel", _version(), provider)
        self._has_content = has_content
        self._has_errors = has_errors
        self._lock = threading.Lock()
        self._open: OrderedDict[_Attempt, _OpenSpan] = OrderedDict()
        self._latest: dict[str, _Attempt] = {}
        """The latest attempt of each invocation, while that attempt is open."""
        self._ended: OrderedDict[str, _EndedSpan] = OrderedDict()
        """Ended spans by id. Work that cannot be stopped may outlive its parent, and belongs under it."""

    def record(self, invocation: Invocation) -> None:
        """Start or end an invocation's span."""
        attempt = _Attempt(invocation.id, invocation.started_ns)
        with self._lock:
            if attempt not in self._open:
                if invocation.id in self._ended and self._ended[invocation.id].attempt == attempt:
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
        """Start an attempt's span under its parent, and note it in the run that it belongs to."""
        ambient = trace.get_current_span().get_span_context()
        outer = self._find_parent(invocation.parent_id) if invocation.parent_id else None
        parent, links = _parent_and_links(outer, ambient)
        name, kind, attributes = describe(invocation)
        context = trace.set_span_in_context(NonRecordingSpan(parent)) if outer else None
        span = self._tracer.start_span(name, context, kind, attributes, links, invocation.started_ns)
        outer_run = outer.run if outer else None
        run = attempt if invocation.stage == "run" else outer_run
        as_parent = _Parent(span.get_span_context(), ambient, run)
        self._open[attempt] = _OpenSpan(span, as_parent, outer_run)
        self._latest[invocation.id] = attempt
        if outer_run and outer_run in self._open:
            self._open[outer_run].inside[attempt] = None

    def _find_parent(self, id: str) -> _Parent | None:
        if id in self._latest:
            return self._open[self._latest[id]].as_parent
        return self._ended[id].as_parent if id in self._ended else None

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
        """End a span whose invocation has not reported its end."""
        self._open[attempt].span.set_attribute("agentcore.status", status)
        self._end(attempt, max(at_ns, attempt.started_ns))

    def _end(self, attempt: _Attempt, at_ns: int) -> None:
        """End a span, and for a run also every span that is still open in it."""
        ending = self._open[attempt]
        id = attempt.id
        while ending.inside:  # Such as an OS thread that is stuck in a tool, or a stream that nobody reads.
            inner, _ = ending.inside.popitem()
            self._abandon(inner, at_ns, "cancelled")
        del self._open[attempt]
        if ending.outer_run and ending.outer_run in self._open:
            self._open[ending.outer_run].inside.pop(attempt, None)
        if self._latest.get(id) == attempt:
            del self._latest[id]
        self._ended[id] = _EndedSpan(attempt, ending.as_parent)
        self._ended.move_to_end(id)
        if len(self._ended) > _MAX_ENDED:
            self._ended.popitem(last=False)
        ending.span.end(at_ns)


def _parent_and_links(outer: _Parent | None, ambient: SpanContext) -> tuple[SpanContext, list[Link]]:
    """Choose a span's parent between its outer invocation and the application's span, and link the other.

    A span that the application opened inside a node is the nearer parent, unless it would split the trace.
    """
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
