import asyncio
import subprocess
import sys
from typing import Any

import pytest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.tools import tool as langchain_tool
from pydantic import BaseModel, Field

from agentcore import (
    ChatPromptTemplate,
    Incomplete,
    Message,
    Model,
    ProviderData,
    ToolCall,
    tool,
)
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.prebuilt import create_react_agent
from agentcore.prebuilt.chat_agent_executor import AgentState
from agentcore.types import Command, interrupt

THREAD = {"configurable": {"thread_id": "1"}}
HELLO = {"messages": [("user", "Hello")]}


class Scripted(Model):
    def __init__(self, *turns):
        self.turns, self.requests = list(turns), []

    def generate(self, request):
        self.requests.append(request)
        yield from self.turns.pop(0)


class ScriptedChat(BaseChatModel):
    turns: list[Any]
    seen: list[Any] = Field(default_factory=list)

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools):
        return self.bind(tools=[{"name": each.name} for each in tools])

    def _stream(self, messages, stop=None, run_manager=None, **options):
        self.seen.append(messages)
        yield from (ChatGenerationChunk(message=chunk) for chunk in self.turns.pop(0))

    def _generate(self, messages, stop=None, run_manager=None, **options):
        first, *rest = (chunk.message for chunk in self._stream(messages))
        return ChatResult(generations=[ChatGeneration(message=sum(rest, first))])


def calling(name, args="{}", id="c", **fields):
    return AIMessageChunk("", tool_call_chunks=[{"name": name, "args": args, "id": id}], **fields)


def pay_into(payments):
    def pay(amount: int = 1) -> str:
        """Pay."""
        payments.append(amount)
        return "paid"

    return pay


def contents(state):
    return [message.content for message in state["messages"]]


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("kind", [Message, HumanMessage])
@pytest.mark.parametrize("make", [tool, langchain_tool, lambda function: function])
@pytest.mark.parametrize("is_own_model", [False, True])
def test_any_model_tool_and_conversation_go_together(is_own_model, make, kind, is_async):
    payments = []
    model = (
        Scripted([ToolCall(id="c", name="pay", args={"amount": 5})], ["Done."])
        if is_own_model
        else ScriptedChat(turns=[[calling("pay", '{"amount": 5}')], [AIMessageChunk("Done.")]])
    )
    agent = create_react_agent(
        model, [make(pay_into(payments))], prompt="Be brief.", checkpointer=InMemorySaver()
    )
    input = {"messages": [Message("user", "Hello") if kind is Message else HumanMessage("Hello")]}
    state = asyncio.run(agent.ainvoke(input, THREAD)) if is_async else agent.invoke(input, THREAD)

    assert (contents(state), payments) == (["Hello", "", "paid", "Done."], [5])
    assert {isinstance(message, Message) for message in state["messages"]} == {kind is Message}
    assert agent.get_state(THREAD).values == state
    heard = model.requests[1].messages if is_own_model else model.seen[1]
    assert [message.type for message in heard] == ["system", "human", "ai", "tool"]
    if is_own_model:
        assert [*model.requests[0].tools[0].parameters["properties"]] == ["amount"]


@pytest.mark.parametrize("is_own_model", [False, True])
def test_tokens_stream_once(is_own_model):
    tokens = ["Hi ", "there"]
    model = Scripted(tokens) if is_own_model else ScriptedChat(turns=[[*map(AIMessageChunk, tokens)]])
    chunks = create_react_agent(model, [], name="helper").stream(HELLO, stream_mode="messages")
    assert [chunk.content for chunk, _ in chunks if chunk.content] == tokens


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize(
    "broken",
    [
        [calling("pay", "amount=12")],
        [calling("pay", '{"amount": 12', response_metadata={"finish_reason": "length"})],
        [calling("pay", '{"amount": 12', response_metadata={"stop_reason": "max_tokens"})],
        [ToolCall.from_json("amount=12", id="c", name="pay")],
        [ToolCall(id="c", name="pay"), Incomplete()],
    ],
)
def test_a_broken_call_gets_an_error_and_another_turn(broken, version):
    payments = []
    model = (
        Scripted(broken, ["Sorry."])
        if isinstance(broken[0], ToolCall)
        else ScriptedChat(turns=[broken, [AIMessageChunk("Sorry.")]])
    )
    *_, reply, last = create_react_agent(model, [pay_into(payments)], version=version).invoke(HELLO)[
        "messages"
    ]
    assert (payments, reply.status, reply.tool_call_id, last.content) == ([], "error", "c", "Sorry.")


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_one_refund_and_two_replies_after_a_question(version):
    def ask() -> str:
        """Ask."""
        return interrupt("Anything else?")

    payments = []
    model = Scripted([ToolCall(id="a", name="pay"), ToolCall(id="b", name="ask")], ["Bye."])
    agent = create_react_agent(
        model, [pay_into(payments), ask], checkpointer=InMemorySaver(), version=version
    )
    agent.invoke(HELLO, THREAD)
    assert (contents(agent.invoke(Command(resume="No"), THREAD))[2:], payments) == (
        ["paid", "No", "Bye."],
        [1],
    )


def test_signatures_survive_a_langchain_conversation():
    signed = ToolCall(id="c", name="pay", provider_data={"signature": "s1"})
    model = Scripted([signed, ProviderData({"signature": "s2"})], ["Done."])
    create_react_agent(model, [pay_into([])]).invoke(HELLO)
    sent = model.requests[1].messages[1]
    assert (sent.tool_calls, sent.provider_data) == ([signed], {"signature": "s2"})


def test_an_id_that_a_model_uses_again_is_a_new_call():
    payments, call = [], [ToolCall(id="c", name="pay")]
    create_react_agent(Scripted(call, call, ["Done."]), [pay_into(payments)]).invoke(HELLO)
    assert payments == [1, 1]


def test_hooks_shape_the_input_and_can_answer_a_call():
    def veto(state):
        calls = state["messages"][-1].tool_calls
        return {"messages": [ToolMessage("vetoed", tool_call_id=call["id"]) for call in calls]}

    payments, model = [], Scripted([ToolCall(id="c", name="pay")], ["Fine."])
    agent = create_react_agent(
        model,
        [pay_into(payments)],
        pre_model_hook=lambda state: {"llm_input_messages": [HumanMessage("Summary")]},
        post_model_hook=veto,
    )
    state = agent.invoke(HELLO)
    assert ([*state], contents(state), payments) == (["messages"], ["Hello", "", "vetoed", "Fine."], [])
    assert [message.text for message in model.requests[1].messages] == ["Summary"]


def test_a_template_is_filled_from_the_state_and_a_function_picks_the_model():
    class State(AgentState):
        shop: str

    model, prompt = Scripted(["Hi."]), ChatPromptTemplate.from_messages([("system", "You work at {shop}.")])
    agent = create_react_agent(lambda state, runtime: runtime.context, [], prompt=prompt, state_schema=State)
    agent.invoke({**HELLO, "shop": "Acme"}, context=model)
    assert [message.text for message in model.requests[0].messages] == ["You work at Acme.", "Hello"]


def test_response_format_works_with_our_models():
    class Weather(BaseModel):
        degrees: int

    model = Scripted(["Warm."], [ToolCall(id="r", name="respond", args={"degrees": 25})])
    state = create_react_agent(model, [], response_format=Weather).invoke(HELLO)
    assert (state["structured_response"], contents(state)) == (Weather(degrees=25), ["Hello", "Warm."])


def test_a_direct_tool_ends_the_run():
    direct = langchain_tool(return_direct=True)(pay_into([]))
    agent = create_react_agent(Scripted([ToolCall(id="c", name="pay")]), [direct])
    assert contents(agent.invoke(HELLO))[-1] == "paid"


def test_near_the_limit_it_apologises():
    model = Scripted(*([ToolCall(id=str(n), name="pay")] for n in range(9)))
    last = create_react_agent(model, [pay_into([])]).invoke(HELLO, {"recursion_limit": 6})["messages"][-1]
    assert last.content.startswith("Sorry") and not last.tool_calls


def test_an_unanswered_call_in_the_history_is_refused():
    history = [AIMessage("", tool_calls=[{"name": "pay", "args": {}, "id": "old"}]), HumanMessage("Well?")]
    with pytest.raises(ValueError, match="'old'"):
        create_react_agent(Scripted(), []).invoke({"messages": history})


def test_a_model_spec_and_injection_work_without_langchain():
    program = """
import sys
sys.modules["langchain_core"] = None
import agentcore
from agentcore.prebuilt import ToolRuntime, create_react_agent

class Once(agentcore.Model):
    def __init__(self, name): self.name = name
    def generate(self, request):
        last = request.messages[-1]
        yield last.text if last.role == "tool" else agentcore.ToolCall(id="c7", name=self.name)

def which(runtime: ToolRuntime) -> str:
    return runtime.tool_call_id

agentcore.default_registry.models.add("once", Once)
reply = create_react_agent("once:which", [which]).invoke({"messages": ["Hi"]})["messages"][-1]
print(type(reply).__name__, reply.text)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "Message c7\n", done.stderr


def test_a_template_may_place_the_conversation():
    model = Scripted(["Hi."])
    prompt = ChatPromptTemplate.from_messages([("placeholder", "{messages}"), ("user", "Be brief.")])
    create_react_agent(model, [], prompt=prompt).invoke(HELLO)
    assert [message.text for message in model.requests[0].messages] == ["Hello", "Be brief."]


@pytest.mark.parametrize("key", ["approve", "needs_approval"])
def test_a_langchain_tool_asks_for_approval_by_its_metadata(key):
    payments = []
    pay = langchain_tool(pay_into(payments))
    pay.metadata = {key: True}
    agent = create_react_agent(ScriptedChat(turns=[[calling("pay")]]), [pay], checkpointer=InMemorySaver())
    assert agent.invoke(HELLO, THREAD)["__interrupt__"] and not payments


def test_the_model_reads_no_more_of_a_result_than_its_tools_max_output():
    model = Scripted([ToolCall(id="1", name="read")], ["Done"])
    create_react_agent(model, [tool(lambda: "x" * 100, name="read", max_output=10)]).invoke(HELLO)
    assert model.requests[-1].messages[-1].text == "x" * 10 + "\n[90 more characters are left out.]"
