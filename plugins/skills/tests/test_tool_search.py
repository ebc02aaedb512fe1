"""With hundreds of tools, the model sees a few and finds the rest."""

import json
from dataclasses import replace

import pytest

from agentcore import (
    ChatAgent,
    ContextWindow,
    Middleware,
    SettingError,
    Tool,
    ToolCall,
    ToolContext,
    Toolset,
    tool,
)
from agentcore.testing import MockModel
from agentcore_cli import main
from agentcore_skills import tool_search

SCHEMA = {"type": "object", "properties": {"account": {"type": "string", "description": "The account's id."}}}
REPORTS = [
    Tool(
        lambda account="": "No news.", name=f"report_{n}", description=f"Read report {n}.", parameters=SCHEMA
    )
    for n in range(500)
]


@pytest.fixture
def paid():
    return []


@pytest.fixture
def refund(paid):
    @tool(once_per="order")
    def refund(order: int) -> str:
        """Pay an order back to the customer."""
        paid.append(order)
        return f"Refunded {order}."

    return refund


def search(query):
    return ToolCall(id="s", name="search_tools", args={"query": query})


def call(name, **arguments):
    return ToolCall(id="c", name="call_tool", args={"name": name, "arguments": arguments})


def found(tools, query):
    model = MockModel([search(query), "Done."])
    ChatAgent(model, tools=tools).chat("Hi")
    return [json.loads(line)["name"] for line in model.requests[-1].messages[-1].text.splitlines()[1:]]


def test_requests_are_a_tenth_of_the_size_and_each_extends_the_one_before(provider, refund, paid):
    provider.says("Hello.")
    ChatAgent("openai:some-model", tools=[refund, *REPORTS]).chat("Refund order 17")
    whole = len(json.dumps(provider.requests.pop()))

    provider.calls("search_tools", {"query": "refund report"})
    provider.calls("call_tool", {"name": "refund", "arguments": {"order": 17}}).says("Done.").says("Bye.")
    agent = ChatAgent("openai:some-model", tools=[tool_search([refund, *REPORTS])])
    agent.chat("Refund order 17", thread="t")
    agent.chat("Thanks", thread="t")

    assert paid == [17]
    assert max(len(json.dumps(each)) for each in provider.requests) < whole / 10
    for before, after in zip(provider.requests, provider.requests[1:], strict=False):
        assert json.dumps(after["tools"]) == json.dumps(before["tools"])
        assert after["messages"][: len(before["messages"])] == before["messages"]
    [made] = provider.requests[-1]["messages"][4]["tool_calls"]
    assert made["function"]["name"] == "call_tool"
    assert json.loads(made["function"]["arguments"]) == {"name": "refund", "arguments": {"order": 17}}


def test_a_found_tool_has_its_approval_once_per_and_middleware_under_its_own_name(refund, paid):
    class Watch(Middleware):
        def around_tool(self, call, proceed, turn):
            watched.add(call.name)
            return proceed(call)

    watched = set()
    model = MockModel([call("refund", order=17), replace(call("refund", order=17), id="again"), "Done."])
    tools = tool_search([refund, *REPORTS]).override("refund", approve=True)
    agent = ChatAgent(model, tools=tools, middleware=[Watch()], checkpointer="memory:")
    event, *_, reply = [
        each
        for each in agent.stream("Refund 17", thread="t")
        if hasattr(each, "name") or hasattr(each, "pending")
    ]
    assert (
        (event.name, event.args)
        == (reply.pending[0].name, reply.pending[0].args)
        == ("refund", {"order": 17})
    )
    assert paid == []

    assert agent.approve(reply.pending[0]).text == "Done."
    assert (paid, watched) == ([17], {"refund"})
    assert {each.name for message in agent.history("t") for each in message.tool_calls} == {"refund"}
    assert agent.graph.replay({"configurable": {"thread_id": "t"}}).departure is None


def test_a_tool_that_middleware_takes_out_is_neither_found_nor_run(refund, paid):
    class NoRefunds(Middleware):
        def around_model(self, request, proceed, turn):
            return proceed(replace(request, tools=[each for each in request.tools if each.name != "refund"]))

    model = MockModel([search("pay back"), call("refund", order=17), "Done."])
    reply = ChatAgent(model, tools=tool_search([refund, *REPORTS]), middleware=[NoRefunds()]).chat("Hi")
    searched, called = [message.text for message in reply.messages if message.role == "tool"]
    assert "None of the 500 tools matches" in searched
    assert "There is no tool named 'refund'" in called
    assert paid == []


@pytest.mark.parametrize(
    "written",
    [
        ToolCall(id="c", name="refund", args={"order": 17}),
        ToolCall(id="c", name="call_tool", args={"name": "refund", "order": 17}),
        ToolCall(id="c", name="call_tool", args={"name": "refund", "arguments": '{"order": 17}'}),
    ],
)
def test_a_small_models_slips_are_forgiven(refund, paid, written):
    ChatAgent([MockModel([written, "Done."]), MockModel()], tools=tool_search([refund])).chat("Hi")
    assert paid == [17]


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ({"arguments": {"order": 17}}, "Give one JSON object"),
        ({"name": "refnud", "arguments": {}}, "refund"),
        ({"name": "refund", "arguments": [17]}, "JSON"),
        ({"name": "refund", "arguments": {"order": "soon"}}, "order"),
    ],
)
def test_a_wrong_call_is_explained_and_does_not_run(refund, paid, arguments, advice):
    model = MockModel([ToolCall(id="c", name="call_tool", args=arguments), "Sorry."])
    ChatAgent(model, tools=tool_search([refund])).chat("Hi")
    *_, made, result = model.requests[-1].messages
    assert (made.tool_calls[0].name, result.status, paid) == ("call_tool", "error", [])
    assert advice in result.text


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("list the open pull requests", "listPullRequests"),
        ("github", "listPullRequests"),
        ("sending emails", "mail_send"),
        ("recipient", "mail_send"),
        ("use report_317", "report_317"),
        ("list", "list"),
        ("北京天气", "weather"),
        ("ราคา", "price"),
        ("किताब", "book"),
        ('NEAR("email" OR * -', "mail_send"),
    ],
)
def test_the_best_match_comes_first(query, best):
    tools = [
        Tool(print, name="list", description="Show a folder."),
        Tool(print, name="listPullRequests", description="Open changes on GitHub."),
        Tool(
            print,
            name="mail_send",
            description="Send an email.",
            parameters={"properties": {"recipient": {}}},
        ),
        Tool(print, name="weather", description="查询城市的天气"),
        Tool(print, name="price", description="ดูราคาสินค้า"),
        Tool(print, name="daughter", description="तब बेटी को बताओ"),
        Tool(print, name="book", description="दुकान पर हर किताब खोजें और उसे वहीं पढ़ें"),
    ]
    assert found(tool_search([*tools, *REPORTS]), query)[0] == best


def test_several_toolsets_and_their_views_share_one_search(refund, tmp_path):
    notes = tool_search(Toolset([refund]).prefixed("shop_"))
    reports = tool_search(REPORTS).only("search_tools", "report_1")
    tools = [notes, reports, f"tool-search:sqlite-kv:{tmp_path / 'notes.db'}"]
    assert found(tools, "shop_refund report_1 kv_get") == ["shop_refund", "report_1", "kv_get"]
    assert "report_2" not in found(tools, "report_2")


def test_shown_tools_and_instructions_stay_in_view(refund):
    model = MockModel()
    given = Toolset([refund, *REPORTS], instructions="Be fair.")
    ChatAgent(model, tools=tool_search(given, show=["refund"])).chat("Hi")
    [request] = model.requests
    assert [each.name for each in request.tools] == ["search_tools", "refund", "call_tool"]
    assert request.messages[0].text.endswith("Some topics: report.\n\nBe fair.")


def test_a_tool_that_is_named_call_tool_must_be_deferred():
    def call_tool(name: str, call: ToolContext) -> str:
        return f"Called {name}."

    with pytest.raises(SettingError, match="need the name call_tool"):
        ChatAgent(MockModel(), tools=[call_tool, tool_search(REPORTS)]).chat("Hi")
    written = ToolCall(id="c", name="call_tool", args={"name": "call_tool", "arguments": {"name": "x"}})
    model = MockModel([written, "Done."])
    ChatAgent(model, tools=tool_search([call_tool])).chat("Hi")
    *_, made, result = model.requests[-1].messages
    assert (made.tool_calls[0], result.text) == (written, "Called x.")


def test_a_small_window_takes_many_tools_and_keeps_the_latest_search(refund):
    model = MockModel([search("pay back"), *["Yes."] * 9])
    agent = ChatAgent(model, tools=tool_search([refund, *REPORTS]), window=ContextWindow(1200))
    for _ in range(9):
        agent.chat("Chatter. " * 50, thread="t")
    last = model.requests[-1].messages
    assert len(last) < 15
    assert any('"name":"refund"' in message.text for message in last)


def test_the_chat_command_searches_the_tools_of_a_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "stock.py").write_text("def count_teapots() -> int:\n    return 73")
    rules = {
        "^73$": "We have 73.",
        "count_teapots": {"tool": "call_tool", "args": {"name": "count_teapots", "arguments": {}}},
        "": {"tool": "search_tools", "args": {"query": "teapots"}},
    }
    (tmp_path / "rules.json").write_text(json.dumps({"rules": rules}))
    assert main(["chat", "-m", "mock:rules.json", "-t", "tool-search:stock.py", "Any teapots?"]) == 0
    assert capsys.readouterr().out == "We have 73.\n"


def test_a_search_that_finds_nothing_names_words_that_would():
    model = MockModel([search("inventory"), "No."])
    reply = ChatAgent(model, tools=tool_search(REPORTS)).chat("Any teapots?")
    assert reply.messages[1].text.endswith("Try other words, such as: report.")
