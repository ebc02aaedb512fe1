"""The observer, and its settings. OpenTelemetry is imported only when one is made."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from agentcore import Invocation

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider

_CAPTURE_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


class OpenTelemetryObserver:
    """Makes a span of each invocation. One serves any number of runs, at once too.

    Spans go to `tracer_provider`, or else the global one. They hold messages and tools' arguments and results
    only with `capture_content`, and exceptions' text and traceback only with `capture_errors`.
    """

    def __init__(
        self,
        *,
        tracer_provider: TracerProvider | None = None,
        capture_content: bool | None = None,
        capture_errors: bool = False,
    ) -> None:
        from ._spans import Spans

        if capture_content is None:
            wish = os.environ.get(_CAPTURE_VARIABLE, "").strip().lower()
            capture_content = wish in ("true", "span_only", "span_and_event")
        self._spans = Spans(tracer_provider, capture_content, capture_errors)

    def __call__(self, invocation: Invocation) -> None:
        self._spans.record(invocation)
