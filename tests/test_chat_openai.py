"""An agent over the real openai SDK, with real SQLite files, and with a real llama.cpp server."""

import json
import os
import runpy
import secrets
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

import agentcore
from agentcore import ChatAgent, ChatPromptTemplate, CutShortError, Message, ToolCall, Usage, tool
from agentcore_local import LocalModel

EXAMPLE = Path(__file__).parent.parent / "examples" / "support_agent.py"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def shop():
    with closing(sqlite3.connect("shop.db")) as shop:
        shop.execute("CREATE TABLE orders AS SELECT 17 AS id, 24.5 AS price")


async def test_an_agent_answers_from_a_database(provider, shop):
    provider.calls("sqlite_query", {"sql": "SELECT price FROM orders"}, text="I'll look.").says("24", ".50")
    with ChatAgent("openai:test", tools=["sqlite:shop.db"]) as agent:
        events = [event async for event in agent.astream("What did order 17 cost?")]
    assert [event for event in events if isinstance(event, str)] == ["I'll look.", "24", ".50"]
    result = provider.requests[1]["messages"][-1]
    assert (result["tool_call_id"], json.loads(result["content"])["rows"]) == ("call_1", [[24.5]])


def test_an_approval_continues_a_thread_with_its_variables(provider, shop):
    paid = []

    @tool(approve=True)
    def refund(order_id: int, amount: float) -> str:
        """Pay an order back."""
        paid.append((order_id, amount))

    def make_agent():
        return ChatAgent(
            "openai:MODEL",
            prompt=ChatPromptTemplate.from_messages([("system", "You help the customers of {shop}.")]),
            tools=[refund, "sqlite:shop.db"],
            checkpointer="sqlite:chats.db",
        )

    provider.calls("refund", {"order_id": 17, "amount": 24.5}).says("Refunded.")
    with make_agent() as agent:
        reply = agent.chat("Refund order 17", thread="t1", variables={"shop": "Acme"})
    with make_agent() as agent:
        reply = agent.approve(reply.pending[0], thread="t1")
    assert (reply.text, reply.usage, paid) == ("Refunded.", Usage(20, 10), [(17, 24.5)])
    assert provider.requests[1]["messages"][0]["content"] == "You help the customers of Acme."
    assert provider.key.encode() not in Path("chats.db").read_bytes()


def test_a_call_that_was_cut_short_never_runs(provider):
    def move(amount: int):
        pytest.fail(f"Moved {amount}.")

    call = {"index": 0, "id": "1", "function": {"name": "move", "arguments": '{"amount": 12'}}
    provider.streams({"tool_calls": [call]}, finish="length").says("How much?")
    agent = ChatAgent("openai:test", tools=[move])
    with pytest.raises(CutShortError):
        agent.chat("Move 1250", thread="t")
    assert agent.chat("Move 1250", thread="t").text == "How much?"


def test_the_support_example_refunds_after_an_approval(provider, monkeypatch, capsys):
    provider.calls("refund", {"order_id": 17, "amount": 24.5}).says("It is on its way.")
    for arguments in (["say", "Refund order 17"], ["approve"]):
        monkeypatch.setattr(sys, "argv", [EXAMPLE.name, "openai:test", *arguments])
        runpy.run_path(EXAMPLE, run_name="__main__")
    waiting, done = capsys.readouterr().out.splitlines()
    assert waiting == "Waiting for approval: refund {'order_id': 17, 'amount': 24.5}"
    assert done == "It is on its way."
    with closing(sqlite3.connect("shop.db")) as shop:
        assert shop.execute("SELECT id, refunded FROM orders").fetchall() == [(17, 24.5), (18, 0)]


# The test model's own template shows no tools. The server derives its parser of calls from this one.
TEMPLATE = """\
{%- if tools -%}<|im_start|>system
You can call these tools:
{% for tool in tools %}{{ tool.function | tojson }}
{% endfor %}<|im_end|>
{% endif -%}
{%- for message in messages -%}<|im_start|>{{ 'user' if message.role == 'tool' else message.role }}
{{ 'The tool returned: ' if message.role == 'tool' else '' }}{{ message.content or '' }}
{%- for call in message.tool_calls or [] -%}
<tool_call>{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}\
</tool_call>
{%- endfor -%}<|im_end|>
{% endfor -%}
{%- if add_generation_prompt -%}<|im_start|>assistant
{% endif -%}"""

# A model this small calls a tool only after it has seen that done.
EXAMPLES = [
    message
    for city, sky in [("Rome", "cloudy"), ("Lima", "windy")]
    for message in (
        Message("user", f"What is the weather in {city}?"),
        Message("assistant", tool_calls=[ToolCall(id=city, name="weather", args={"city": city})]),
        Message("tool", sky, tool_call_id=city),
        Message("assistant", f"It is {sky} in {city}."),
    )
]
QUESTION = "What is the weather in Oslo?"


def weather(city: str) -> str:
    """Get the weather in a city."""
    return "sunny" if city == "Oslo" else "unknown"


@pytest.fixture(scope="module")
def llama_server(tmp_path_factory):
    """The settings that reach a llama.cpp server on a free loopback port."""
    import xllamacpp

    own = tmp_path_factory.getbasetemp()  # The local adapter's tests keep their conversion in the same place.
    cache = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "chat-model"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AGENTCORE_CACHE", str(cache))
        try:
            LocalModel("HuggingFaceTB/SmolLM2-135M-Instruct", threads=1).load()
        except agentcore.UnavailableError as error:
            if os.environ.get("CI") == "true":
                raise
            pytest.skip(str(error))
    [file], key, params = cache.glob("*/*.gguf"), secrets.token_hex(), xllamacpp.CommonParams()
    params.model.path, params.chat_template, params.api_keys = str(file), TEMPLATE, [key]
    params.n_ctx, params.verbosity, params.ui = 1024, 0, False
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = 1
    server = xllamacpp.Server(params)
    yield {"base_url": f"{server.listening_address}/v1", "api_key": key}
    del server


@pytest.fixture(params=["chat", "responses"])
def llama(request, llama_server, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    settings = {"api": request.param, "temperature": 0, "max_tokens": 40, **llama_server}
    return lambda prefix, **more: agentcore.default_registry.models.build(f"{prefix}:m", **settings | more)


async def test_llama_cpp_streams_a_conversation_with_a_tool_call(llama):
    prompt = ChatPromptTemplate.from_messages([message.to_dict() for message in EXAMPLES])
    agent = ChatAgent(llama("openai"), prompt=prompt, tools=[weather])
    *events, reply = [event async for event in agent.astream(QUESTION)]
    [call] = [event for event in events if isinstance(event, ToolCall)]
    pieces = [event for event in events if isinstance(event, str)]
    assert (call.name, call.args) == ("weather", {"city": "Oslo"})
    assert "sunny" in reply.text and "".join(pieces) == reply.text and len(pieces) > 1
    assert reply.usage.cached_tokens > 0


def test_llama_cpp_delivers_no_call_that_met_the_token_limit(llama):
    with pytest.raises(CutShortError):
        llama("openai").invoke([*EXAMPLES, QUESTION], tools=[weather], max_tokens=17)


def test_llama_cpp_keeps_to_a_schema_and_its_errors_are_ours(llama):
    model = llama("llamacpp")
    schema = {"type": "object", "properties": {"a": {"const": 1}}, "required": ["a"]}
    reply = model.invoke("Hi", output_schema={**schema, "additionalProperties": False})
    assert json.loads(reply.text) == {"a": 1}
    with pytest.raises(agentcore.ContextTooLongError):
        model.invoke("word " * 2000)
    with pytest.raises(agentcore.AuthenticationError):
        llama("llamacpp", api_key="wrong").invoke("Hi")
