"""The names that a model reads and writes."""

import re

import pytest

from agentcore import (
    START,
    ChatAgent,
    Command,
    Message,
    MessagesState,
    Middleware,
    ModelRequest,
    StateGraph,
    Tool,
    ToolCall,
    ToolDefinitionError,
    Toolset,
)
from agentcore.chat_completions import encode_request
from agentcore.prebuilt import ToolNode, create_react_agent
from agentcore.testing import MockModel

NAMES = [
    "账单",
    "退货",
    "Счета",
    "Заказ",
    "बिल",
    "बोल",
    "Büro",
    "Bäro",
    "R&D",
    "R/D",
    "1组",
    "🙂",
    "Front Desk",
]
NAMES += ["x" * 70 + "a", "x" * 70 + "b"]
ACCEPTED = re.compile("[A-Za-z][A-Za-z0-9_-]{0,63}")

MANY = Toolset(Tool(print, name=name) for name in [*(f"report_{n}" for n in range(199)), "crm_find_order"])


@pytest.mark.parametrize("mistyped", ["crm_find_ordr", "find_order", "functions.CRM_FindOrder"])
def test_a_mistyped_tool_gets_the_nearest_names_and_not_all(model, mistyped):
    from_agent = ChatAgent(model.calls((mistyped, {})).says("OK"), tools=MANY).chat("Go").messages[1]
    [from_node] = ToolNode(MANY).invoke([Message("assistant", tool_calls=[ToolCall(id="1", name=mistyped)])])
    with pytest.raises(ToolDefinitionError) as from_toolset:
        MANY.only(mistyped)
    for text in (from_agent.text, from_node.content, str(from_toolset.value)):
        assert "Of the 200 tools, the nearest are: crm_find_order, " in text
        assert text.count("report_") == 4


def calling_whoever_is_named(request):
    """A model that finds its tool by the agent's name in the description."""
    last = request.messages[-1]
    if last.role == "tool":
        return [last.text]
    [chosen] = [tool for tool in request.tools if f" {last.text}. " in tool.description + " "]
    return ToolCall(id="1", name=chosen.name, args=dict.fromkeys(chosen.parameters["properties"], "Hi"))


def test_handoffs_reach_agents_of_any_name():
    names = [*NAMES, "Front_Desk"]
    team = [ChatAgent(MockModel(f"I am {name}"), name=name, description="Helps.") for name in names]
    desk = ChatAgent(MockModel(calling_whoever_is_named), handoffs=team)
    assert [desk.chat(name).agent for name in names] == names


def test_agents_of_any_name_are_tools_that_the_model_can_tell_apart():
    team = [ChatAgent(MockModel(f"I am {name}"), name=name) for name in NAMES]
    desk = ChatAgent(MockModel(calling_whoever_is_named), tools=[agent.as_tool() for agent in team])
    assert [desk.chat(name).text for name in NAMES] == [f"I am {name}" for name in NAMES]
    assert all(ACCEPTED.fullmatch(tool.name) for tool in desk.tools)
    assert "Front_Desk" in desk.tools
    assert team[0].variant(description="Invoices.").as_tool().description == "Ask 账单. Invoices."


def test_speakers_of_any_name_stay_apart_in_a_request():
    request = ModelRequest([Message("assistant", "Hi", name=name) for name in NAMES])
    sent = {message["name"] for message in encode_request(request)["messages"]}
    assert len(sent) == len(NAMES)
    assert all(map(ACCEPTED.fullmatch, sent))


def test_agents_of_any_name_are_nodes_that_can_be_stored_and_drawn(saver, thread):
    builder = StateGraph(MessagesState)
    for before, name in zip([START, *NAMES], NAMES, strict=False):
        agent = ChatAgent(MockModel(f"I am {name}"), name=name)
        builder.add_node(agent.graph).add_edge(before, name)
    graph = builder.compile(saver)
    state = graph.invoke({"messages": ["Hi"]}, thread)
    assert [message.content for message in state["messages"][1:]] == [f"I am {name}" for name in NAMES]
    arrows = re.findall(r"(\S+) --> (\S+?);?$", graph.get_graph().draw_mermaid(), re.M)
    assert len({target for _, target in arrows} - {"__end__"}) == len(NAMES)


@pytest.fixture(params=["ChatAgent", "create_react_agent"])
def desk(request, saver):
    """Makes a graph with one tool, whose policy adds the name of each call to `seen`."""

    def make(replies, tool, seen):
        class Policy(Middleware):
            def around_tool(self, call, proceed, turn):
                seen.append(call.name)
                return proceed(call)

        def wrap(request, execute):
            seen.append(request.tool_call["name"])
            return execute(request)

        model = MockModel(replies)
        if request.param == "ChatAgent":
            return ChatAgent(model, tools=[tool], middleware=[Policy()], checkpointer=saver).graph
        return create_react_agent(model, ToolNode([tool], wrap_tool_call=wrap), checkpointer=saver)

    return make


@pytest.mark.parametrize("prefix", ["", "hq_"])
@pytest.mark.parametrize("options", [{}, {"approve": True}])
def test_a_call_that_waits_under_an_agents_old_tool_name_goes_on(
    model, desk, thread, refund, paid, options, prefix
):
    office = ChatAgent(model.calls(("refund", {"order": 1})).says("Paid."), name="Büro", tools=[refund])
    call = ToolCall(id="1", name=prefix + "B_ro", args={"request": "Refund 1"})
    state = desk([call], office.as_tool(name=call.name, **options), []).invoke({"messages": ["Go"]}, thread)

    tool = office.as_tool(name=prefix + office.as_tool().name, **options)
    seen = []
    after = desk(["Done."], tool, seen)
    while "__interrupt__" in state:
        state = after.invoke(Command(resume=state["__interrupt__"][0].value.approved()), thread)
    assert (state["messages"][-2].content, paid) == ("Paid.", [1])
    assert set(seen) == {tool.name}


@pytest.mark.parametrize(
    ("name", "options", "called"),
    [
        ("billing", {"name": "ask_billing"}, "billing"),
        ("Büro", {"name": "ask"}, "B_ro"),
        ("Büro", {}, "B_ro"),
    ],
)
def test_a_new_call_reaches_an_agent_only_under_the_name_on_offer(desk, thread, name, options, called):
    inner = MockModel("Acted.")
    call = ToolCall(id="1", name=called, args={"request": "Go"})
    graph = desk([call, "Done."], ChatAgent(inner, name=name).as_tool(**options), [])
    assert graph.invoke({"messages": ["Go"]}, thread)["messages"][-2].status == "error"
    assert not inner.requests
