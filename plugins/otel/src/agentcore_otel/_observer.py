"""The observer, and its settings. OpenTelemetry is imported only when one is made."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from agentcore import Invocation

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider

_CAPTURE_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


class OpenTelemetryObserver:
    """Makes a span of each run, node, model call and tool call. One serves any number of runs at once.

    Example:
        agent = ChatAgent("openai:MODEL", observers=[OpenTelemetryObserver()])
    """

    def __init__(
        self,
        *,
        tracer_provider: TracerProvider | None = None,
        capture_content: bool | None = None,
        capture_errors: bool = False,
    ) -> None:
        """Make an observer.

        Args:
            tracer_provider: Where the spans go. By default it is the global provider.
            capture_content: Whether spans hold messages, and tools' arguments and results. By default they
                do only if OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT says so.
            capture_errors: Whether spans hold exceptions' text and traceback.
        """
        from ._spans import Spans

        if capture_content is None:
            setting = os.environ.get(_CAPTURE_VARIABLE, "").strip().lower()
            capture_content = setting in ("true", "span_only", "span_and_event")
        self._spans = Spans(tracer_provider, capture_content, capture_errors)

    def __call__(self, invocation: Invocation) -> None:
        self._spans.record(invocation)
