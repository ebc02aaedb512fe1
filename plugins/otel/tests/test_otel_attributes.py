"""What spans say of agents, models and tools, and what they keep to themselves."""

import json
from pathlib import Path

import pytest
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes
from opentelemetry.trace import SpanKind, StatusCode

from agentcore import (
    Attachment,
    ChatAgent,
    CutShortError,
    FallbackModel,
    Incomplete,
    Message,
    QuotaError,
    Reasoning,
    ToolCall,
    ToolError,
    Usage,
    observe,
    tool,
)
from agentcore.prebuilt import create_react_agent
from agentcore.testing import MockModel

CALL = ToolCall(id="call_1", name="find", args={"city": "SECRET city"})


def find(city: str) -> str:
    """Find a shop."""
    if not city:
        raise ToolError("SECRET failure")
    return "SECRET result"


def agent_of(observer, call=CALL, tools=(find,)):
    model = MockModel([[Reasoning("SECRET thought"), call], "SECRET answer"])
    return ChatAgent(model, prompt="SECRET prompt", tools=tools, name="support", observers=[observer])


def attributes(span, prefix="gen_ai."):
    return {
        key.removeprefix(prefix): value for key, value in span.attributes.items() if key.startswith(prefix)
    }


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_turn_shows_the_agent_its_model_and_its_tool_but_no_text(traces, is_async):
    agent = agent_of(traces.observer)
    await agent.achat("SECRET question", thread="t") if is_async else agent.chat(
        "SECRET question", thread="t"
    )
    work = [path.split(" > ") for path in traces.paths() if path.count(" > ") == 2]
    assert sorted((path[0], path[2]) for path in work) == [
        ("invoke_agent support", name) for name in ("chat mock", "chat mock", "execute_tool find")
    ]
    assert attributes(*traces.named("invoke_agent support")) == {
        "operation.name": "invoke_agent",
        "agent.name": "support",
        "conversation.id": "t",
    }
    assert attributes(*traces.named("execute_tool find"), "gen_ai.tool.") == {
        "name": "find",
        "type": "function",
        "call.id": "call_1",
        "description": "Find a shop.",
    }
    reasons = [span.attributes["gen_ai.response.finish_reasons"] for span in traces.named("chat mock")]
    assert reasons == [("tool_call",), ("stop",)]
    assert "SECRET" not in traces.exported_text()


def test_a_model_call_has_its_settings_and_usage(traces):
    model = MockModel([["{", Incomplete(), Usage(100, 20, 60, 5, 30)]], name="grok", temperature=0)
    model.provider = "xai"
    with observe(traces.observer):
        model.invoke("Hi", max_tokens=20, top_p=0.5, seed=1, stop="END", output_schema={"type": "object"})
    (span,) = traces.spans
    assert (span.name, span.kind, span.parent) == ("chat grok", SpanKind.CLIENT, None)
    assert attributes(span) == {
        "operation.name": "chat",
        "provider.name": "x_ai",
        "request.model": "grok",
        "request.max_tokens": 20,
        "request.temperature": 0.0,
        "request.top_p": 0.5,
        "request.seed": 1,
        "request.stop_sequences": ("END",),
        "output.type": "json",
        "response.finish_reasons": ("length",),
        "usage.input_tokens": 100,
        "usage.output_tokens": 20,
        "usage.cache_read.input_tokens": 60,
        "usage.cache_creation.input_tokens": 30,
        "usage.reasoning.output_tokens": 5,
    }


@pytest.mark.skipif(
    not hasattr(gen_ai_attributes, "GEN_AI_TOOL_DEFINITIONS"), reason="These conventions are older."
)
def test_every_name_is_one_of_the_conventions(traces):
    observer = traces.observer_with(capture_content=True)
    agent_of(observer).chat("Hi", thread="t")
    create_react_agent(MockModel([CALL, "Done."]), [find]).invoke({"messages": ["Hi"]}, observers=[observer])
    used = {key for span in traces.spans for key in span.attributes if not key.startswith("agentcore.")}
    assert used <= {value for value in vars(gen_ai_attributes).values() if isinstance(value, str)}
    operations = {span.attributes.get("gen_ai.operation.name") for span in traces.spans} - {None}
    assert len(operations) == 4
    assert operations <= {each.value for each in gen_ai_attributes.GenAiOperationNameValues}
    assert [span.attributes["gen_ai.tool.call.id"] for span in traces.named("execute_tool find")] == [
        "call_1"
    ] * 2


def test_each_fallback_has_a_span(traces):
    with observe(traces.observer):
        FallbackModel([MockModel([QuotaError("SECRET")], name="a"), MockModel("Hi", name="b")]).invoke("Hi")
    outcomes = [(span.name, span.attributes.get("error.type")) for span in traces.spans]
    assert outcomes == [("chat a", "agentcore.QuotaError"), ("chat b", None)]
    assert "SECRET" not in traces.exported_text()


def test_a_reply_that_breaks_off_still_counts_its_tokens(traces):
    with observe(traces.observer), pytest.raises(CutShortError):
        MockModel([["Hel", Usage(10, 1), CutShortError()]]).invoke("Hi")
    found = attributes(*traces.spans)
    assert (found["usage.input_tokens"], found["response.finish_reasons"]) == (10, ("error",))


def test_a_failure_that_the_model_hears_of_fails_only_the_tools_span(traces):
    agent_of(traces.observer, ToolCall(id="1", name="find", args={"city": ""})).chat("Hi")
    failed = [span for span in traces.spans if span.status.status_code is StatusCode.ERROR]
    assert [(span.name, span.attributes["error.type"]) for span in failed] == [
        ("execute_tool find", "tool_error")
    ]
    assert "SECRET" not in traces.exported_text()


def test_a_tool_has_no_span_until_it_is_approved(traces):
    agent = agent_of(traces.observer, tools=[tool(find, approve=True)])
    reply = agent.chat("Hi", thread="t")
    assert not traces.named("execute_tool find")
    agent.approve(reply.pending[0], thread="t")
    assert traces.statuses("invoke_agent support") == ["paused", "done"]
    assert traces.statuses("execute_tool find") == ["done"]


def test_content_is_recorded_on_request(traces):
    agent_of(traces.observer_with(capture_content="true")).chat("SECRET question")
    first, second = map(attributes, traces.named("chat mock"))
    call = {"type": "tool_call", "id": "call_1", "name": "find", "arguments": {"city": "SECRET city"}}
    asked = {"role": "assistant", "parts": [{"type": "reasoning", "content": "SECRET thought"}, call]}
    assert json.loads(first["output.messages"]) == [{**asked, "finish_reason": "tool_call"}]
    assert json.loads(second["input.messages"]) == [
        {"role": "system", "parts": [{"type": "text", "content": "SECRET prompt"}]},
        {"role": "user", "parts": [{"type": "text", "content": "SECRET question"}]},
        asked,
        {
            "role": "tool",
            "parts": [{"type": "tool_call_response", "id": "call_1", "response": "SECRET result"}],
        },
    ]
    assert json.loads(first["tool.definitions"])[0]["parameters"]["required"] == ["city"]
    used = attributes(*traces.named("execute_tool find"), "gen_ai.tool.call.")
    assert (json.loads(used["arguments"]), used["result"]) == ({"city": "SECRET city"}, "SECRET result")


def test_the_variable_turns_content_on_unless_the_code_says_no(traces, monkeypatch):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "SPAN_ONLY")
    message = Message("user", ["Odd \ud800", Attachment.from_url("https://example.com/a.png?key=SECRET")])
    for observer in (traces.observer_with(), traces.observer_with(capture_content=False)):
        with observe(observer):
            MockModel("Hi").invoke(message)
    shown, hidden = map(attributes, traces.spans)
    parts = [{"type": "text", "content": "Odd \ufffd"}, {"type": "attachment", "mime_type": "image/png"}]
    assert json.loads(shown["input.messages"]) == [{"role": "user", "parts": parts}]
    assert "input.messages" not in hidden


def test_an_exceptions_text_is_recorded_on_request(traces):
    with observe(traces.observer_with(capture_errors=True)), pytest.raises(QuotaError):
        MockModel([QuotaError("No credit.")]).invoke("Hi")
    (span,) = traces.spans
    (event,) = span.events
    assert span.status.description == event.attributes["exception.message"] == "No credit."
    assert event.timestamp == span.end_time


def test_the_manuals_example_runs(run_page, serve_as_openai, monkeypatch):
    serve_as_openai(MockModel("Hello."))
    monkeypatch.setattr("opentelemetry.sdk.trace.export.ConsoleSpanExporter", InMemorySpanExporter)
    spans = run_page(Path(__file__).parents[1] / "README.md").exporter.get_finished_spans()
    assert (spans[0].name, spans[-1].name) == ("chat gpt-5.4-mini", "invoke_agent support")
