import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentcore import CutShortError, Message, SettingError, Tool, ToolCall, join_chunks
from agentcore_local import LocalModel
from agentcore_local._chat import LoadedChatModel
from agentcore_local._schemas import for_grammar

ROME = "What is the weather in Rome?"
# ChatML that shows tools itself, with a tag for each call.
OWN_TEMPLATE = """\
{% if tools %}<|im_start|>system
Tools:{% for tool in tools %} {{ tool.function.name }}{% endfor %}<|im_end|>
{% endif %}{% for m in messages %}<|im_start|>{{ m.role }}
{{ m.content or '' }}{% for c in m.tool_calls or [] %}<call>\
{"name": "{{ c.function.name }}", "arguments": {{ c.function.arguments | tojson }}}</call>\
{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


def holding(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def tool(name, parameters):
    return Tool(lambda **args: "", name=name, description="Get it.", parameters=parameters)


def city_tool(name, *cities):
    return tool(name, {**holding(city={"$ref": "#/$defs/City"}), "$defs": {"City": {"enum": cities}}})


def turn(city):
    return [
        Message("user", f"What is the weather in {city}?"),
        Message("assistant", tool_calls=[ToolCall(id=city, name="weather", args={"city": city})]),
        Message("tool", "Rain", tool_call_id=city),
        Message("assistant", "Rain."),
    ]


EXAMPLES = [*turn("Oslo"), *turn("Lima"), *turn("Cairo")]
# Left to itself, the model would write "Rome". Both tools call their definition City.
TOOLS = [city_tool("weather", "Roma"), city_tool("time", "Kyoto")]
SKY = holding(sky={"enum": ["Grey"]})


def calls(reply):
    return [(call.name, call.args) for call in reply.tool_calls]


def test_a_call_that_the_model_starts_keeps_to_its_own_tools_schema(model):
    assert calls(model.invoke([*EXAMPLES, ROME], tools=TOOLS)) == [("weather", {"city": "Roma"})]


def test_a_call_that_the_engine_sends_again_is_delivered_once(model, monkeypatch):
    def repeating(chat, body, timeout):
        yield from stream(chat, body, timeout)
        again = {"index": 0, "function": {"name": "weather", "arguments": '{"city": "Roma"}'}}
        yield {"choices": [{"delta": {"tool_calls": [again]}}]}

    stream = LoadedChatModel.stream
    monkeypatch.setattr(LoadedChatModel, "stream", repeating)
    assert calls(model.invoke([*EXAMPLES, ROME], tools=TOOLS)) == [("weather", {"city": "Roma"})]


def test_a_call_that_is_cut_short_is_not_delivered(model):
    for choice in ("auto", "required"):
        with pytest.raises(CutShortError, match="inside a tool call"):
            model.invoke([*EXAMPLES, ROME], tools=TOOLS, tool_choice=choice, max_tokens=17)


def test_a_stop_text_inside_a_call_leaves_no_arguments_to_run_with(model):
    [call] = model.invoke([*EXAMPLES, ROME], tools=TOOLS, stop="oma").tool_calls
    assert call.invalid_args is not None


def test_an_output_schema_leaves_room_for_a_call(model):
    reply = model.invoke([*EXAMPLES, ROME], tools=TOOLS[:1], output_schema=SKY)
    assert (reply.text, calls(reply)) == ("", [("weather", {"city": "Roma"})])


def test_a_structured_reply_streams_beside_tools(model):
    chunks = list(model.stream("Hello", tools=TOOLS[:1], output_schema=SKY, max_tokens=20))
    assert json.loads(join_chunks(chunks).text) == {"sky": "Grey"}
    assert sum(isinstance(chunk, str) for chunk in chunks) > 3


def test_a_call_can_be_forced(model):
    reply = model.invoke(ROME, tools=TOOLS, tool_choice="required")
    assert (reply.text, calls(reply)) == ("", [("weather", {"city": "Roma"})])
    assert calls(model.invoke(ROME, tools=TOOLS, tool_choice="time")) == [("time", {"city": "Kyoto"})]


def test_a_template_that_is_taught_tools_is_the_same_without_them(model):
    assert model.invoke(ROME, tools=TOOLS, max_tokens=1).usage.input_tokens > 100
    assert model.invoke(ROME, tools=TOOLS, tool_choice="none", max_tokens=1).usage.input_tokens == 37


def test_a_template_that_knows_tools_is_used_as_it_is(gguf_file):
    model = LocalModel(gguf_file, chat_template=OWN_TEMPLATE, temperature=0)
    assert model.invoke(ROME, tools=TOOLS, max_tokens=1).usage.input_tokens < 40
    assert calls(model.invoke([*EXAMPLES, ROME], tools=TOOLS)) == [("weather", {"city": "Roma"})]
    assert calls(model.invoke(ROME, tools=TOOLS, tool_choice="time")) == [("time", {"city": "Kyoto"})]


def test_a_template_that_offers_tools_but_shows_no_calls_is_taught_them(gguf_file):
    template = re.sub(r"{% for c in.*?endfor %}", "", OWN_TEMPLATE)
    model = LocalModel(gguf_file, chat_template=template, temperature=0, max_tokens=40)
    assert calls(model.invoke([*EXAMPLES, ROME], tools=TOOLS)) == [("weather", {"city": "Roma"})]


def test_schemas_that_the_engine_would_refuse_or_ignore_are_kept_to(model, capfd):
    pattern = r"^\d\.[^a-z\-]\S.$"
    schema = holding(id={"type": "string", "pattern": pattern}, more={"type": "array", "maxItems": 0})
    schema["properties"]["more"]["items"] = {"anyOf": [{"$ref": "#"}, True]}
    reply = json.loads(model.invoke("Hi", output_schema=schema, max_tokens=40).text)
    assert re.search(pattern, reply["id"])
    assert reply["more"] == []
    assert capfd.readouterr() == ("", "")


def test_a_reference_to_nothing_is_named(model):
    with pytest.raises(SettingError, match=r"#/\$defs/Typo"):
        model.invoke("Hi", output_schema=holding(a={"$ref": "#/$defs/Typo"}))


@pytest.mark.parametrize(
    "pattern",
    [r"^\d{3}-\w+$", "abc", "^a|b$", r"^(?P<n>a|b)+?\s[^\d,]*$", r"^\S+@\S+\.[a-z]{2,}$", r"\(\$.\)"],
)
@settings(max_examples=15, derandomize=True, deadline=None)
@given(data=st.data())
def test_what_fits_a_rewritten_pattern_fits_the_original_and_needs_no_escapes(pattern, data):
    [rewritten] = for_grammar([{"pattern": pattern}])
    text = data.draw(
        st.from_regex(rewritten["pattern"], fullmatch=True, alphabet=st.characters(codec="ascii"))
    )
    assert re.search(pattern, text)
    assert json.loads(f'"{text}"') == text


@pytest.mark.parametrize("pattern", ["^(?!a).$", r"^(a)\1$", '^"a"$', "^[ -~]+$", r"^a\\b$", r"\bword"])
def test_a_pattern_that_would_break_the_grammar_is_left_out(pattern):
    assert list(for_grammar([{"type": "string", "pattern": pattern}])) == [{"type": "string"}]
