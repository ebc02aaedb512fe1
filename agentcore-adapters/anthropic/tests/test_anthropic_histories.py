"""What goes back to Claude: its own replies, other providers', and a prefix that stays the same."""

import json
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from agentcore import Attachment, ChatAgent, Message, ToolCall, UnsupportedError

FIXTURES = Path(__file__).parent / "fixtures"
PNG = Attachment.from_bytes(b"\x89PNG\r\n\x1a\n")
REDACTED = {"type": "redacted_thinking", "data": "c2VhbGVk"}


def weather(city: str, unit: str = "C") -> str:
    """Get the weather in a city."""
    return f"Rain in {city}"


def result(call_id, content="Rain", **fields):
    return Message("tool", content, tool_call_id=call_id, **fields)


def calls(*ids):
    return Message("assistant", tool_calls=[ToolCall(id=id, name="weather") for id in ids])


def kinds(turn):
    return [block["type"] for block in turn["content"]]


def test_each_request_of_a_chat_starts_with_the_bytes_of_the_last(claude, build, tmp_path):
    oslo = claude.call("weather", unit="F", city="Tromsø")
    claude.says(claude.thinking("Two."), "Looking.", oslo, claude.call("weather", "toolu_2", city="Rome"))
    claude.says("\n\n", REDACTED, claude.thinking(""), "Wet.")
    claude.says(*claude.search(), claude.cited("Snow"), claude.call("weather", "toolu_3", city="Lima"))
    claude.says("Wet again.").says(claude.thinking("Bye."), "Bye.")
    for text in ("And Tromsø?", ["And here?", PNG], "Thanks."):  # Each turn reads the thread from the disk.
        saver = f"sqlite:{tmp_path / 'chats.db'}"
        with ChatAgent(build(search=True), tools=[weather], prompt="Be brief.", checkpointer=saver) as agent:
            agent.chat(Message("user", text), thread="t")

    sent = [request.data for request in claude.requests]
    ending = b'],"cache_control":{"type":"ephemeral"}}'
    assert len(sent) == 5
    for earlier, later in pairwise(sent):
        assert earlier.endswith(ending)
        assert later.startswith(earlier.removesuffix(ending))
    assert claude.body["system"] == [
        {"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}
    ]
    assert [kinds(turn) for turn in claude.body["messages"][1::2]] == [
        ["thinking", "text", "tool_use", "tool_use"],
        ["text", "redacted_thinking", "thinking", "text"],
        ["server_tool_use", "web_search_tool_result", "text", "tool_use"],
        ["text"],
    ]


def test_the_cache_lasts_an_hour_or_is_off(claude, build):
    claude.says("Hi").says("Hi")
    build(cache="1h").invoke("Hi", tools=[weather])
    marks = [claude.body["tools"][0]["cache_control"], claude.body["cache_control"]]
    assert marks == [{"type": "ephemeral", "ttl": "1h"}] * 2
    build(cache="false").invoke("Hi", tools=[weather])
    assert b"cache_control" not in claude.requests[-1].data


@pytest.mark.parametrize(("name", "old_kinds"), [("claude-opus-5-5", []), ("claude-opus-4-8", ["thinking"])])
def test_thinking_that_is_bound_to_an_earlier_prompt_is_left_out(claude, build, name, old_kinds):
    claude.says(claude.thinking("Monday."), "One.").says(claude.thinking("Tuesday."), "Two.").says("Three.")
    model = build(name)
    history = ["Hi", model.invoke([("system", "It is Monday."), "Hi"]), "Again"]
    history += [model.invoke([("system", "It is Tuesday."), *history]), "Again"]
    model.invoke([("system", "It is Tuesday."), *history])
    assert [kinds(turn) for turn in claude.body["messages"][1::2]] == [
        [*old_kinds, "text"],
        ["thinking", "text"],
    ]


def test_a_blank_block_of_claudes_own_is_not_sent_back(claude, build):
    claude.says(claude.thinking("Hm"), "\n\n", claude.call("weather", city="Oslo")).says("Wet.")
    model = build()
    reply = model.invoke("Hi", tools=[weather])
    model.invoke(["Hi", reply, result(reply.tool_calls[0].id)], tools=[weather])
    assert kinds(claude.body["messages"][1]) == ["thinking", "tool_use"]


def test_an_edited_reply_goes_back_as_it_now_reads(claude, build):
    claude.says(claude.thinking("Hm"), *claude.search(), claude.cited("Card 4242.")).says("Fine.")
    model = build()
    model.invoke(["Hi", replace(model.invoke("Hi"), content="Card ****."), "Thanks."])
    assert claude.body["messages"][1]["content"] == [{"type": "text", "text": "Card ****."}]


def test_an_edited_call_goes_back_with_its_new_arguments(claude, build):
    claude.says(claude.thinking("Hm"), claude.call("weather", city="Oslo")).says("Wet.")
    model = build("claude-haiku-4-5", reasoning_effort="low")
    reply = model.invoke("Hi")
    edited = replace(reply, tool_calls=[replace(reply.tool_calls[0], args={"city": "Rome"})])
    model.invoke(["Hi", edited, result("toolu_1")])
    thinking, call = claude.body["messages"][1]["content"]
    assert (thinking["thinking"], call["input"], "thinking" in claude.body) == ("Hm", {"city": "Rome"}, True)


def test_thinking_on_a_budget_waits_for_the_end_of_another_providers_calls(claude, build):
    claude.says("Wet.").says("Bye.")
    model = build("claude-haiku-4-5", reasoning_effort="low")
    history = ["Hi", calls("a"), result("a")]
    model.invoke([*history, model.invoke(history), "Thanks."])
    assert ["thinking" in request.body for request in claude.requests] == [False, True]


def test_a_search_beside_a_call_is_sent_until_it_is_given_up(claude, build):
    search, found = claude.search()
    claude.says(search, claude.call("weather", city="Oslo")).says(found, "Wet.").says("Bye.").says("Fine.")
    model = build(search=True)
    history = ["Hi", model.invoke("Hi"), result("toolu_1")]
    answer = model.invoke(history)
    assert kinds(claude.body["messages"][1]) == ["server_tool_use", "tool_use"]
    model.invoke([*history, answer, "Thanks."])
    assert kinds(claude.body["messages"][3]) == ["web_search_tool_result", "text"]
    model.invoke([*history, "Never mind."])
    assert kinds(claude.body["messages"][1]) == ["tool_use"]


def test_a_reply_that_was_cut_inside_its_thinking_goes_back_without_that(claude, build):
    claude.says("So far.", claude.thinking("Hm"), stop="max_tokens").says("Fine.")
    model = build()
    model.invoke(["Hi", model.invoke("Hi"), "Go on."])
    assert kinds(claude.body["messages"][1]) == ["text"]


def test_ids_that_claude_refuses_or_has_seen_get_stand_ins(claude, build):
    claude.says("Wet.")
    history = ["Hi", calls("functions.weather:0", "call_0"), result("call_0", "B")]
    history += [result("functions.weather:0", "A"), calls("call_0"), result("call_0", "C")]
    build().invoke(history)
    blocks = [block for turn in claude.body["messages"] for block in turn["content"]]
    ids = [block["id"] for block in blocks if block["type"] == "tool_use"]
    results = {
        block["tool_use_id"]: block["content"][0]["text"] for block in blocks if "tool_use_id" in block
    }
    assert [results[id] for id in ids] == ["A", "B", "C"]
    assert ids[1] == "call_0"


def test_a_later_system_message_stays_in_its_place(claude, build):
    claude.says("Ja.")
    build(cache=False).invoke(
        [("system", "Be brief."), "Hi", calls("a"), ("system", "In German."), result("a")]
    )
    assert claude.body["system"] == [{"type": "text", "text": "Be brief."}]
    assert claude.body["messages"][2]["content"][1]["text"] == "<system>\nIn German.\n</system>"


def test_a_failed_tools_image_follows_its_result(claude, build):
    claude.says("Oh.")
    build().invoke(["Hi", calls("a", "b"), result("a", [PNG], status="error"), result("b", [PNG])])
    failed, worked, beside = claude.body["messages"][2]["content"]
    assert (failed["is_error"], kinds(worked), beside["type"]) == (True, ["image"], "image")


def test_another_models_image_follows_its_reply(claude, build):
    claude.says("Nice.")
    build().invoke(["Draw", Message("assistant", ["Here.", PNG]), "More", Message("assistant", PNG), "And?"])
    _, reply, rest = claude.body["messages"]
    assert (kinds(reply), kinds(rest)) == (["text"], ["text", "image", "text", "text", "image", "text"])


def test_an_empty_conversation_is_not_sent(build):
    with pytest.raises(UnsupportedError, match="empty conversation"):
        build().invoke("")


TEXTS = st.sampled_from(["", " \n", "Hi"])
IDS = st.sampled_from(["a", "b", "", "f.g:0", "x" * 99])
MESSAGES = st.one_of(
    st.builds(Message, st.sampled_from(["system", "user", "assistant"]), TEXTS),
    st.builds(result, IDS, TEXTS, status=st.sampled_from(["success", "error"])),
    st.lists(IDS, min_size=1, max_size=3).map(lambda ids: calls(*ids)),
)


@settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(MESSAGES, max_size=8), st.integers(0, 8))
def test_any_history_is_accepted_and_is_the_prefix_of_the_next(claude, build, history, place):
    history.insert(place, Message("user", "Hello"))
    claude.says(claude.thinking("Hm"), "One.").says("Two.")
    model = build()
    model.invoke([*history, model.invoke(history), "Again"])
    first, second = (request.body["messages"] for request in claude.requests[-2:])
    assert second[: len(first)] == first
    assert kinds(second[len(first)]) == ["thinking", "text"]


def test_a_reply_of_format_1_goes_back_whole_and_only_to_its_origin(claude, build, http_mock):
    stored = json.loads((FIXTURES / "reply-v1.json").read_text())
    history = ["Hi", Message.from_dict(stored["message"]), result("toolu_1")]
    whole = {"type": "message", "content": [], "stop_reason": "end_turn"}
    route = http_mock.post(host="127.0.0.1").respond(json=whole)

    build(base_url="http://127.0.0.1:9").invoke(history)
    assert json.loads(route.calls.last.request.content)["messages"][1]["content"] == stored["sent"]
    build(base_url="http://127.0.0.1:10").invoke(history)
    assert kinds(json.loads(route.calls.last.request.content)["messages"][1]) == ["text", "tool_use"]


def test_a_thread_of_the_former_preset_goes_on(claude, build, tmp_path):
    """fixtures/preset-v1.db is what the first release stored, through Anthropic's Chat Completions."""
    path = tmp_path / "chats.db"
    path.write_bytes((FIXTURES / "preset-v1.db").read_bytes())
    claude.says(claude.thinking("Hm"), "Still wet.")
    with ChatAgent(build(), tools=[weather], checkpointer=f"sqlite:{path}") as agent:
        assert agent.chat("And now?", thread="t").text == "Still wet."
    assert [kinds(turn) for turn in claude.body["messages"]] == [
        ["text"],
        ["text", "tool_use"],
        ["tool_result"],
        ["text"],
        ["text"],
    ]


def test_what_the_former_preset_kept_for_the_same_address_is_not_misread(claude, build):
    kept = {
        "anthropic": {"version": 1, "origin": claude.url.removeprefix("http://"), "wants_reasoning": True}
    }
    claude.says("Fine.")
    build().invoke(["Hi", Message("assistant", "Hello", reasoning="Hm", provider_data=kept), "Thanks."])
    assert claude.body["messages"][1]["content"] == [{"type": "text", "text": "Hello"}]
