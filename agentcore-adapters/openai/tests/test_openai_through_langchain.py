"""langchain-openai's real model, as a Model, in a ChatAgent and in a graph's node."""

import pydantic
import pytest

from agentcore import Attachment, AuthenticationError, ChatAgent, CutShortError, Message, ToolCall, Usage
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.graph import START, MessagesState, StateGraph
from agentcore.langchain import LangchainModel
from agentcore.testing import ModelSuite

ChatOpenAI = pytest.importorskip("langchain_openai").ChatOpenAI


@pytest.fixture
def chat(provider):
    return ChatOpenAI(model="gpt-4o", max_retries=0)


class TestChatOpenAI(ModelSuite):
    @pytest.fixture
    def model(self, chat):
        return LangchainModel(chat)

    @pytest.fixture
    def arrange(self, provider):
        def arrange(*chunks):
            if any(type(chunk).__name__ == "Reasoning" for chunk in chunks):
                pytest.skip("ChatOpenAI drops what OpenAI's own server does not send.")
            provider.replies(*chunks)

        return arrange

    @pytest.fixture
    def decode_last_request(self, provider):
        return provider.decode_last_request


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@pytest.mark.parametrize("uses_responses", [False, True])
def test_an_agent_streams_calls_tools_and_records_each_call_once(provider, uses_responses):
    chat = ChatOpenAI(model="gpt-4o", use_responses_api=uses_responses)
    provider.replies(ToolCall(id="c1", name="add", args={"a": 2, "b": 3}), Usage(10, 5))
    provider.replies("It is ", "5.", Usage(20, 5, cached_tokens=8))
    saver = InMemorySaver()
    *events, reply = ChatAgent(chat, tools=[add], checkpointer=saver).stream("2 + 3?", thread="t")
    assert [event for event in events if isinstance(event, str)] == ["It is ", "5."]
    assert provider.decode_last_request().messages[-1].text == "5"
    assert reply.usage == Usage(30, 10, cached_tokens=8) and reply.cost > 0
    assert [(call.provider, call.status) for call in saver.read_model_calls("t")] == [("openai", "done")] * 2


def test_its_tokens_reach_a_graphs_stream_once(provider, chat):
    provider.says("Hel", "lo")
    stream = ChatAgent(chat).graph.stream(
        {"messages": [Message("user", "Hi")]}, {"configurable": {"thread_id": "t"}}, stream_mode="messages"
    )
    assert [message.text for message, _ in stream if message.text] == ["Hel", "lo"]


def test_an_output_is_parsed_and_repaired(provider, chat):
    class City(pydantic.BaseModel):
        name: str

    provider.says('{"town": "Oslo"}').says('{"name": "Oslo"}')
    assert ChatAgent(chat, output=City).chat("A city?").value == City(name="Oslo")


def test_a_call_that_is_cut_is_never_completed(provider, chat):
    provider.calls("add", '{"a": 2, "b": 12')
    [call] = LangchainModel(chat).invoke("Add.", tools=[add]).tool_calls
    assert (call.args, call.invalid_args) == ({}, '{"a": 2, "b": 12')
    provider.streams({"tool_calls": [{"index": 0, "id": "c", "function": {"name": "add"}}]}, finish="length")
    with pytest.raises(CutShortError):
        LangchainModel(chat).invoke("Add.", tools=[add])


def test_a_tools_image_and_a_users_file_reach_the_provider(provider, chat):
    image, file = Attachment.from_bytes(b"\x89PNG...."), Attachment.from_bytes(b"%PDF-1\0", name="a.pdf")

    def draw() -> Attachment:
        return image

    provider.calls("draw", {}).says("Nice.")
    ChatAgent(chat, tools=[draw]).chat(Message("user", ["Draw this.", file]))
    asked, _, result, shown = provider.decode_last_request().messages
    assert (asked.parts[1], result.role, shown.role, shown.parts[1]) == (file, "tool", "user", image)


def test_bound_arguments_and_both_kinds_of_fallback_hold(provider, chat):
    provider.says("Hi")
    ChatAgent(chat.bind(seed=7), tools=[add]).chat("Hi")
    assert provider.requests[-1]["seed"] == 7 and len(provider.requests[-1]["tools"]) == 1
    other = ChatOpenAI(model="gpt-4o-mini")
    for model in ([chat, other], chat.with_fallbacks([other])):
        provider.fails(503).says("Here.")
        assert ChatAgent(model, tools=[add]).chat("Hi").text == "Here."
        assert provider.requests[-1]["model"] == "gpt-4o-mini"


def test_an_error_does_not_repeat_the_key(provider, chat):
    provider.fails(401, f"Incorrect API key provided: {provider.key}")
    with pytest.raises(AuthenticationError) as caught:
        ChatAgent(chat).chat("Hi")
    assert provider.key not in str(caught.value) and caught.value.__cause__ is None


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_nodes_calls_are_on_record(provider, is_async):
    chat = ChatOpenAI(model="gpt-4o", streaming=True, stream_usage=True)

    def ask(state):
        return {"messages": chat.batch([state["messages"]] * 2)[0]}

    async def aask(state):
        return {"messages": (await chat.abatch([state["messages"]] * 2))[0]}

    provider.says("A").says("B")
    saver = InMemorySaver()
    graph = StateGraph(MessagesState).add_node("ask", aask if is_async else ask).add_edge(START, "ask")
    await graph.compile(saver).ainvoke({"messages": "Hi"}, {"configurable": {"thread_id": "t"}})
    assert [(call.model, call.usage) for call in saver.read_model_calls("t")] == [
        ("gpt-4o", Usage(10, 5))
    ] * 2
    assert saver.read_usage()[0].cost > 0
