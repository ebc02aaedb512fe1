import json
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import jsonschema
import pytest

from agentcore import (
    ChatAgent,
    ChatPromptTemplate,
    OutputError,
    SettingError,
    ToolCall,
    Toolset,
    as_message,
    tool,
)
from agentcore.testing import MockModel
from agentcore_kits.intent import Choice, Intent, Intents


@dataclass
class Refund:
    order_id: int
    since: date | None = None


REFUND = {"intent": "refund", "slots": {"order_id": 17, "since": "2030-01-02"}}
CHOSEN = Choice("refund", Refund(17, date(2030, 1, 2)))
TRACK = {"intent": "track"}


def intents_of(model):
    declared = [
        Intent("refund", "Wants money back", slots=Refund, tools=["refund"]),
        Intent("track", "Asks where a parcel is", tools=[track]),
    ]
    return Intents(model, declared, always=[hours])


def track() -> str:
    return "On its way."


def hours() -> str:
    return "9 to 5."


def shop(chooser, clerk, *, approve=False, **options):
    paid = []
    refund = tool(lambda: paid.append(17), name="refund", approve=approve)
    return ChatAgent(clerk, tools=[refund, track, hours], middleware=[intents_of(chooser)], **options), paid


def offered(model):
    return [[each.name for each in request.tools] for request in model.requests]


async def test_it_chooses_an_intent_with_typed_slots_or_none():
    model = MockModel([REFUND, TRACK, {"value": None}, "null"])
    intents = intents_of(model)

    assert intents.choose("Refund 17") == CHOSEN
    assert await intents.achoose("Where is it?") == Choice("track")
    assert intents.choose("Hello") is intents.choose("Hello") is None

    request = model.requests[0]
    assert "- track: Asks where a parcel is" in request.messages[0].text
    fits = jsonschema.Draft202012Validator(request.output_schema).is_valid
    assert all(fits({"value": value}) for value in (REFUND, TRACK, None))
    assert not any(fits({"value": value}) for value in ({"intent": "refund"}, {"intent": "steal"}))


def test_an_undeclared_intent_or_a_bad_slot_goes_back_to_the_model():
    model = MockModel([{"intent": "steal"}, {"intent": "refund", "slots": {"order_id": "soon"}}, REFUND])
    assert intents_of(model).choose("Refund 17") == CHOSEN
    assert "one of refund, track" in model.requests[1].messages[-1].text
    assert "order_id" in model.requests[2].messages[-1].text


def test_no_tool_is_offered_if_the_choice_fails():
    clerk = MockModel("Hello.")
    with pytest.raises(OutputError):
        shop(MockModel("I wonder."), clerk)[0].chat("Refund 17")
    assert not clerk.requests


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(("answer", "tools"), [(TRACK, ["track", "hours"]), ("null", ["hours"])])
async def test_a_tool_outside_the_intent_is_not_offered_and_cannot_run(answer, tools, is_async):
    chooser, clerk = MockModel([answer]), MockModel([ToolCall(id="1", name="refund"), "Sorry."])
    agent, paid = shop(chooser, clerk)
    reply = await agent.achat("Where is it?") if is_async else agent.chat("Where is it?")

    assert not paid and "no tool named 'refund'" in reply.messages[1].text
    assert offered(clerk) == [tools, tools] and len(chooser.requests) == 1


def test_each_turn_has_its_own_choice_made_from_what_was_said_and_not_from_tools_results():
    chooser = MockModel([TRACK, REFUND])
    clerk = MockModel(
        [ToolCall(id="1", name="track"), "Late. A refund?", ToolCall(id="2", name="refund"), "Ok."]
    )
    prompt = ChatPromptTemplate.from_messages([("placeholder", "{history}"), ("user", "Be brief.")])
    agent, paid = shop(chooser, clerk, prompt=prompt)
    agent.chat("Where is 17?", thread="t")
    *events, reply = agent.stream("Yes", thread="t")

    assert paid == [17] and intents_of(chooser).get_choice(reply.message) == CHOSEN
    assert [event for event in events if isinstance(event, str)] == ["Ok."]
    assert json.loads(chooser.requests[1].messages[-1].text) == [
        {"user": "Where is 17?"},
        {"assistant": "Late. A refund?"},
        {"user": "Yes"},
    ]


def test_the_choice_holds_for_an_agent_that_is_made_anew_after_a_pause(tmp_path):
    options = {"approve": True, "checkpointer": f"sqlite:{tmp_path}/chats.db"}
    with shop(MockModel([REFUND]), MockModel([ToolCall(id="1", name="refund")]), **options)[0] as first:
        [approval] = first.chat("Refund 17", thread="t").pending

    chooser, clerk = MockModel([TRACK]), MockModel("Done.")
    second, paid = shop(chooser, clerk, **options)
    with second:
        second.approve(approval)
        assert second.graph.replay({"configurable": {"thread_id": "t"}}).departure is None
    assert paid == [17] and not chooser.requests and offered(clerk)[0] == ["refund", "hours"]


def test_the_choosing_model_is_not_heard_in_the_graphs_stream():
    agent, _ = shop(MockModel("null"), MockModel("Hello."))
    chunks = agent.graph.stream({"messages": ["Hi"]}, stream_mode="messages")
    assert [message.text for message, _ in chunks] == ["Hello."]


def test_the_narrowing_lasts_through_repairs_and_a_regenerated_answer():
    chooser = MockModel([TRACK])
    clerk = MockModel(["Soon", ToolCall(id="1", name="refund"), {"value": 3}, {"value": 4}])
    agent, paid = shop(chooser, clerk, output=int)
    assert (agent.chat("How many days?", thread="t").value, agent.regenerate("t").value) == (3, 4)
    assert not paid and offered(clerk) == [["track", "hours"]] * 4


def test_a_client_cannot_bring_a_choice_of_its_own():
    stamped = as_message(json.loads((Path(__file__).parent / "fixtures/intent-1.json").read_text()))
    clerk = MockModel("No.")
    agent, _ = shop(MockModel(["null"]), clerk)
    agent.chat(replace(stamped, role="user", id=None), history=[as_message("Hi"), stamped])
    assert offered(clerk) == [["hours"]]


def test_a_choice_of_format_1_is_read_and_a_later_format_is_refused():
    message = as_message(json.loads((Path(__file__).parent / "fixtures/intent-1.json").read_text()))
    intents = intents_of(MockModel())
    assert intents.get_choice(message) == CHOSEN
    with pytest.raises(ValueError, match="Upgrade"):
        intents.get_choice(replace(message, extra={"intent": {"format": 2}}))


@pytest.mark.parametrize("declared", [[], [Intent("a", ""), Intent("a", "")], [Intent("a", "", tools="pay")]])
def test_a_faulty_declaration_is_refused(declared):
    with pytest.raises(SettingError):
        Intents(MockModel(), declared)


def test_a_tool_that_the_agent_lacks_is_named_once(caplog):
    intents = Intents(MockModel([TRACK] * 2), [Intent("track", "", tools=["trakc", hours])])
    agent = ChatAgent(MockModel("Hm."), tools=[track], middleware=[intents])
    agent.chat("Where is it?")
    agent.chat("Where is it?")
    assert caplog.messages == [
        "An intent allows the tool 'hours', which the agent does not have. Add it to the agent's tools.",
        "An intent allows the tool 'trakc', which the agent does not have. Did you mean 'track'?",
    ]


def test_a_toolset_stands_for_its_tools(caplog):
    parcels, clerk = Toolset([track]).prefixed("post_"), MockModel("Hm.")
    intents = Intents(MockModel([TRACK]), [Intent("track", "", tools=[parcels])])
    ChatAgent(clerk, tools=[parcels, hours], middleware=[intents]).chat("Where is it?")
    assert offered(clerk) == [["post_track"]] and not caplog.messages


def test_slots_are_a_type():
    with pytest.raises(SettingError, match="such as a dataclass"):
        Intent("refund", "", slots={"order_id": int})
