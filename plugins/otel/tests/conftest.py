import pytest
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import agentcore


class Traces(SpanProcessor):
    """The real SDK, and ways to read what it exported."""

    def __init__(self):
        self.started, self._exporter = 0, InMemorySpanExporter()
        self.provider = TracerProvider(shutdown_on_exit=False)
        self.provider.add_span_processor(self)
        self.provider.add_span_processor(SimpleSpanProcessor(self._exporter))
        self.tracer = self.provider.get_tracer("application")
        self.observer = self.observer_with()

    def on_start(self, span, parent_context=None):
        self.started += 1

    def observer_with(self, **settings):
        return agentcore.default_registry.observers.build("otel:", tracer_provider=self.provider, **settings)

    @property
    def spans(self):
        assert agentcore.flush_observers(60)
        return sorted(self._exporter.get_finished_spans(), key=lambda span: span.start_time)

    def named(self, name):
        return [span for span in self.spans if span.name == name]

    def statuses(self, name):
        return [span.attributes["agentcore.status"] for span in self.named(name)]

    def paths(self):
        """Each span as its ancestors' names and its own, sorted."""
        by_id = {span.context.span_id: span for span in self.spans}

        def path(span):
            return f"{path(by_id[span.parent.span_id])} > {span.name}" if span.parent else span.name

        return sorted(map(path, by_id.values()))

    def exported_text(self):
        return "".join(span.to_json() for span in self.spans)


@pytest.fixture
def traces(monkeypatch, caplog):
    """Every test also shows that no span stays open, and that neither observer nor SDK complained."""
    monkeypatch.delenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", raising=False)
    traces = Traces()
    yield traces
    assert len(traces.spans) == traces.started
    complaints = [record for record in caplog.get_records("call") if record.levelname != "DEBUG"]
    assert not [r for r in complaints if r.name.startswith("opentelemetry") or "observer" in r.getMessage()]
