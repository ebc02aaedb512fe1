import httpx
import pytest

from agentcore import Message, ToolCall
from agentcore.graph import START, MessagesState, StateGraph
from agentcore.network import hide_url_secrets
from agentcore.prebuilt import ToolNode


def stored(saver):
    return b"".join(record.body for record in saver.read_records("t")) + repr(saver.get_thread("t")).encode()


def test_only_entries_of_configurable_that_are_known_to_be_safe_are_stored(saver):
    secrets = dict.fromkeys(["database_url", "jwt", "cookie", "anything"], "s3cret")
    config = {"configurable": {"thread_id": "t", "user_id": "ada", **secrets}, "metadata": {"plan": "pro"}}
    graph = StateGraph(dict).add_node("n", lambda state, config: {"n": len(config["configurable"]["jwt"])})

    assert graph.add_edge(START, "n").compile(saver).invoke({}, {**config, "dsn": "s3cret"}) == {"n": 6}
    assert saver.get_thread("t").metadata == {"user_id": "ada", "plan": "pro"}
    assert b"s3cret" not in stored(saver)


@pytest.mark.parametrize("status", [500, 504])
@pytest.mark.parametrize("is_handled", [False, True])
@pytest.mark.parametrize("durability", ["async", "exit"])
def test_a_stored_error_holds_no_urls_query_or_password(saver, thread, status, is_handled, durability):
    def weather() -> str:
        """Get the weather."""
        request = httpx.Request("GET", "https://ada:s3cret@weather.example/today?appid=s3cret")
        httpx.Response(status, request=request).raise_for_status()

    node = ToolNode([weather], handle_tool_errors=is_handled)
    graph = StateGraph(MessagesState).add_node(node).add_edge(START, "tools").compile(saver)
    call = Message("assistant", tool_calls=[ToolCall(id="a", name="weather")])
    try:
        graph.invoke({"messages": [call]}, thread, durability=durability)
    except httpx.HTTPStatusError as error:
        assert "appid=s3cret" in str(error)  # The caller gets it whole.

    assert b"weather.example/today" in stored(saver)
    assert b"s3cret" not in stored(saver)


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("for url 'https://a.example/b?key=1&c=2'.", "for url 'https://a.example/b?***'."),
        ("https://a.example/b?s3cret", "https://a.example/b?***"),
        ("exceeded with url: /b?key=1 (Caused by", "exceeded with url: /b?*** (Caused by"),
        ("https://a.example/#access_token=1", "https://a.example/#***"),
        ("Error('postgres://ada:p@ss/w0rd@db:5432/shop')", "Error('postgres://***@db:5432/shop')"),
        ("postgres://ada:pa?ss@db/shop", "postgres://***@db/shop"),
        ("https://a.example/b?to=ada@a.example&key=1", "https://a.example/b?***"),
        ("https://a.example:8443/b?to=ada@a.example&key=1", "https://a.example:8443/b?***"),
        ("https://s3cret@a.example/b", "https://***@a.example/b"),
        ("host=db password='a b' user=ada", "host=db password=*** user=ada"),
        ("Is x == 1? See https://a.example/@ada (#4).", "Is x == 1? See https://a.example/@ada (#4)."),
    ],
)
def test_what_is_hidden_of_a_url(text, hidden):
    assert hide_url_secrets(text) == hidden
