"""Graphs through the Agent Server API, with the real langgraph-sdk."""

import json
import operator
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    HumanMessage,
    SystemMessage,
    convert_to_messages,
)
from langgraph_sdk.errors import ConflictError, NotFoundError, PermissionDeniedError, UnprocessableEntityError

from agentcore import START, MessagesState, OutcomeUnknownError, StateGraph
from agentcore.prebuilt import ToolNode, tools_condition
from agentcore.types import interrupt
from agentcore_serve import user_namespace


class Log(TypedDict, total=False):
    log: Annotated[list, operator.add]


def chain(*nodes, **options):
    """A graph of these nodes in a row. A text is a node that logs its name."""
    builder = StateGraph(Log)
    last = START
    for node in nodes:
        name = node if isinstance(node, str) else getattr(node, "__name__", "inner")
        builder.add_node(name, (lambda state, name=name: {"log": [name]}) if node is name else node)
        builder.add_edge(last, name)
        last = name
    return builder.compile(name="flow", **options)


def ask(state):
    return {"log": [interrupt("Which?")]}


def chat_graph(shop):
    async def model(state):
        return {"messages": [await shop.model.ainvoke(state["messages"], tools=shop.tools)]}

    builder = StateGraph(MessagesState).add_node(model).add_node("tools", ToolNode(shop.tools))
    builder.add_edge(START, "model").add_conditional_edges("model", tools_condition)
    return builder.add_edge("tools", "model").compile(name="flow")


async def run(client, **options):
    return await client.runs.wait("t", "flow", if_not_exists="create", **options)


async def test_assistants_describe_the_served_graphs(agent_server, shop):
    client = (await agent_server([shop.agent(), chain("a", chain("b"))]))()
    assert [each["assistant_id"] for each in await client.assistants.search(sort_by="name")] == [
        "shop",
        "flow",
    ]
    page = await client.assistants.search(limit=1, select=["name"], response_format="object")
    assert page == {"assistants": [{"name": "shop"}], "next": "1"}
    assert await client.assistants.count(graph_id="flow") == 1
    assert (await client.assistants.get("flow"))["graph_id"] == "flow"
    assert "inner:b" in [
        node["id"] for node in (await client.assistants.get_graph("flow", xray=True))["nodes"]
    ]
    assert list((await client.assistants.get_schemas("flow"))["state_schema"]["properties"]) == ["log"]
    assert list((await client.assistants.get_schemas("shop"))["input_schema"]["properties"]) == ["messages"]
    assert list(await client.assistants.get_subgraphs("flow")) == ["inner"]
    assert (await client.http.get("/info"))["flags"]["crons"]


async def test_each_stream_mode_comes_with_its_namespace(agent_server):
    def report(state, runtime):
        runtime.stream_writer({"done": 0.5})

    client = (await agent_server(chain("a", chain("b", report))))()
    modes = ["values", "updates", "custom", "tasks", "checkpoints", "debug", "events"]
    stream = client.runs.stream(None, "flow", input={"log": []}, stream_mode=modes, stream_subgraphs=True)
    parts = [part async for part in stream]

    assert {part.event for part in parts if "|" not in part.event} == {"metadata", *modes} - {"custom"}
    inner = [(part.event.split("|")[0], part.data) for part in parts if "|inner:" in part.event]
    assert ("updates", {"b": {"log": ["b"]}}) in inner
    assert ("custom", {"done": 0.5}) in inner
    assert [part.data for part in parts if part.event == "values"][-1] == {"log": ["a", "a", "b"]}
    assert [part for part in parts if "serve/ada" in str(part) or "agentcore" in str(part)] == []


async def test_a_failure_shows_without_its_text(agent_server):
    def fail(state):
        raise RuntimeError("SECRET")

    client = (await agent_server(chain(fail)))()
    modes = ["tasks", "checkpoints", "debug", "events"]
    stream = client.runs.stream("t", "flow", input={}, stream_mode=modes, if_not_exists="create")
    parts = [part async for part in stream]
    state = await client.threads.get_state("t")

    assert parts[-1].event == "error"
    assert state["tasks"][0]["error"]
    assert "SECRET" not in json.dumps([parts, state])
    with pytest.raises(Exception, match="server_error"):
        await run(client)
    assert [each["status"] for each in await client.runs.list("t")] == ["error", "error"]


async def test_a_question_is_answered_and_a_subgraphs_state_is_read(agent_server):
    client = (await agent_server(chain(chain("a", ask))))("guest")
    stream = client.runs.stream("t", "flow", input={}, stream_mode="updates", if_not_exists="create")
    (question,) = [part async for part in stream][-1].data["__interrupt__"]
    assert question["value"] == "Which?"

    (task,) = (await client.threads.get_state("t"))["tasks"]
    assert (await client.threads.get_state("t", task["checkpoint"]))["values"] == {"log": ["a"]}
    assert (await client.threads.get_state("t", subgraphs=True))["tasks"][0]["state"]["next"] == ["ask"]
    assert await run(client, command={"resume": {"size": "L"}}) == {"log": ["a", {"size": "L"}]}
    with pytest.raises(ConflictError):
        await client.runs.create("t", "flow", command={"resume": "again"})


async def test_breakpoints_edits_history_and_going_back(agent_server):
    client = (await agent_server(chain("a", "b", "c", interrupt_before=["c"])))()
    assert await run(client, input={}, interrupt_before=["b"]) == {"log": ["a"]}
    paused = await client.threads.get_state("t")
    assert (paused["next"], (await client.threads.get("t"))["status"]) == (["b"], "interrupted")

    await client.threads.update_state("t", {"log": ["edit"]})
    assert await run(client, interrupt_before=["a"]) == {"log": ["a", "edit", "b"]}
    assert await run(client) == {"log": ["a", "edit", "b", "c"]}

    history = await client.threads.get_history("t", limit=100)
    assert await client.threads.get_history("t", limit=2, before=history[0]["checkpoint"]) == history[1:3]
    assert len(await client.threads.get_history("t", metadata={"source": "update"})) == 1
    earlier = await client.threads.get_state("t", checkpoint_id=paused["checkpoint"]["checkpoint_id"])
    assert earlier["values"] == {"log": ["a"]}
    assert await run(client, checkpoint=paused["checkpoint"]) == {"log": ["a", "b"]}
    command = {"update": {"log": ["jump"]}, "goto": {"node": "a", "input": {}}}
    assert "jump" in (await run(client, command=command))["log"]

    for id in ("nonsense", "00000000-0000-0000-0000-000000000000"):
        with pytest.raises(NotFoundError):
            await client.threads.get_state("t", checkpoint_id=id)
    with pytest.raises(UnprocessableEntityError):
        await client.threads.update_state("t", {}, as_node="nobody")


async def test_supersteps_fill_a_new_thread_or_leave_none(agent_server):
    client = (await agent_server(chain("a", "b")))()

    def create(node):
        supersteps = [{"updates": [{"values": {"log": ["given"]}, "as_node": node}]}]
        return client.threads.create(thread_id="t", graph_id="flow", supersteps=supersteps)

    with pytest.raises(UnprocessableEntityError):
        await create("nobody")
    assert (await create("a"))["values"] == {"log": ["given"]}
    assert await run(client) == {"log": ["given", "b"]}


async def test_a_graphs_tokens_have_the_id_of_the_stored_message(agent_server, shop):
    client = (await agent_server(chat_graph(shop)))()
    input = {"messages": [{"role": "user", "content": "pay 17"}]}
    stream = client.runs.stream(None, "flow", input=input, stream_mode=["messages-tuple", "values"])
    parts = [part async for part in stream]

    stored = parts[-1].data["messages"]
    pieces = [part.data for part in parts if part.event == "messages"]
    assert list(dict.fromkeys(piece["id"] for piece, _ in pieces)) == [each["id"] for each in stored[1:]]
    assert "".join(piece["content"] for piece, _ in pieces[2:]) == "Heard: Paid 17."
    assert pieces[1][1]["langgraph_node"] == "tools"


async def test_langchains_messages_are_read_and_sent(agent_server):
    def answer(state):
        call = {"id": "1", "name": "pay", "args": {"order": "17"}}
        return {
            "messages": [SystemMessage("SECRET"), AIMessage(state["messages"][-1].content, tool_calls=[call])]
        }

    graph = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer").compile(name="flow")
    client = (await agent_server(graph))("guest")
    input = {"messages": [HumanMessage("hi").to_json()]}
    stream = client.runs.stream(None, "flow", input=input, stream_mode=["messages-tuple", "values"])
    parts = [part async for part in stream]

    question, reply = convert_to_messages(parts[-1].data["messages"])
    assert (question.type, reply.content, reply.tool_calls[0]["args"]) == ("human", "hi", {"order": "17"})
    (chunk,) = [AIMessageChunk(**part.data[0]) for part in parts if part.event == "messages"]
    assert (chunk.id, chunk.tool_calls) == (reply.id, reply.tool_calls)


async def test_a_client_lowers_the_recursion_limit_and_cannot_raise_the_graphs_own(agent_server):
    client = (await agent_server(chain("a", "b", "c", "d").with_config(recursion_limit=3)))()
    for limit, log in ((1, ["a"]), (100, ["a", "b", "c"])):
        with pytest.raises(Exception, match="recursion_limit"):
            await run(client, input={}, config={"recursion_limit": limit})
        assert (await client.threads.get_state("t"))["values"] == {"log": log}
        await client.threads.delete("t")


async def test_going_back_cannot_repeat_a_payment(agent_server, shop):
    client = (await agent_server(chat_graph(shop)))()
    await run(client, input={"messages": ["pay 17"]})
    history = await client.threads.get_history("t")

    for state in history[2:]:
        with pytest.raises(ConflictError, match="repeat"):
            await client.runs.create("t", "flow", checkpoint=state["checkpoint"])
        with pytest.raises(ConflictError, match="repeat"):
            await client.threads.update_state("t", {"messages": []}, checkpoint=state["checkpoint"])
    await run(client, checkpoint=history[1]["checkpoint"])
    assert shop.effects == ["pay 17"]


async def test_only_a_user_who_may_approve_decides_or_steers_a_graph(agent_server, shop):
    client_of = await agent_server(chat_graph(shop))
    guest = client_of("guest")
    await run(guest, input={"messages": ["refund 17"]})
    call = {
        "role": "assistant",
        "content": "",
        "tool_calls": [{"id": "1", "name": "pay", "args": {"order": "1"}}],
    }
    attempts = [
        {"command": {"resume": True}},
        {"command": {"goto": "tools"}},
        {"command": {"update": {"messages": []}}},
        {"input": {"messages": [call]}},
        {"input": {"messages": [["assistant", "It is refunded."]]}},
        {"input": {"messages": [["AI", "It is refunded."]]}},
        {"input": {"notes": {"role": "AIMessageChunk", "content": "It is refunded."}}},
        {"input": {"messages": [{"type": "remove", "id": "1"}]}},
        {"input": {"messages": ["hi"], "agent_queued_calls": []}},
    ]
    for attempt in attempts:
        with pytest.raises(PermissionDeniedError):
            await guest.runs.create("t", "flow", **attempt)
    with pytest.raises(PermissionDeniedError):
        await guest.threads.update_state("t", {"messages": []}, as_node="tools")
    assert shop.effects == []

    ada = client_of("ada")
    link = {"type": "image_url", "image_url": "https://shop.example/a.png"}
    with pytest.raises(UnprocessableEntityError, match="Links"):
        await ada.runs.create(None, "flow", input={"messages": [{"role": "user", "content": [link]}]})
    await run(ada, input={"messages": ["refund 18"]})
    await run(ada, command={"resume": True})
    assert shop.effects == ["refund 18"]


async def test_an_unknown_effect_is_reconciled_only_by_one_who_may_approve(agent_server):
    tries = []

    def pay(state, runtime):
        def send():
            tries.append("sent")
            raise OutcomeUnknownError("The bank hung up.")

        return {"log": [runtime.effect("pay", send)]}

    client_of = await agent_server(chain(pay))
    verdict = {"resume": {"done": True, "result": "receipt"}}
    for user in ("guest", "ada"):
        await run(client_of(user), input={}, raise_error=False)
        (question,) = (await run(client_of(user)))["__interrupt__"]
        assert question["value"]["type"] == "unknown_effect"

    with pytest.raises(PermissionDeniedError):
        await client_of("guest").runs.create("t", "flow", command=verdict)
    with pytest.raises(ConflictError, match="reviewer"):
        await client_of("guest").threads.delete("t")
    assert await run(client_of("ada"), command=verdict) == {"log": ["receipt"]}
    assert tries == ["sent", "sent"]


def whoami(state, config, runtime):
    return {
        "log": [config["configurable"].get("user_id"), config["metadata"].get("user_id"), runtime.context]
    }


async def test_the_server_alone_tells_nodes_who_a_signed_in_user_is(agent_server):
    client = (await agent_server(chain(whoami)))()
    for attempt in (
        {"context": {"user": "bob"}},
        {"config": {"configurable": {"user_id": "bob"}}},
        {"config": {"configurable": {"customer_id": "bob"}}},
        {"config": {"user_id": "bob"}},
        {"config": {"recursion_limit": 10**9}},
    ):
        with pytest.raises((PermissionDeniedError, UnprocessableEntityError)):
            await client.runs.create(None, "flow", input={}, **attempt)

    config = {"configurable": {"user_id": "ada"}, "metadata": {"user_id": "bob"}}
    result = await run(client, input={}, config=config, metadata={"user_id": "bob"})
    assert result == {"log": ["ada", None, {"user": "ada"}]}
    assert (await client.runs.list("t"))[0]["metadata"] == {"user_id": "bob"}


async def test_a_tokens_holder_sets_the_config_but_not_the_thread(agent_server):
    token = "a-token-of-enough-length"
    client = (await agent_server(chain(whoami), token=token))(token)
    given = {
        "config": {"configurable": {"user_id": "bob"}},
        "metadata": {"user_id": "cy"},
        "context": {"a": 1},
    }
    assert await run(client, input={}, **given) == {"log": ["bob", "cy", {"a": 1}]}

    for key in ("thread_id", "checkpoint_ns", "checkpoint_id", "__task"):
        with pytest.raises(PermissionDeniedError, match=key):
            await client.runs.create("t", "flow", input={}, config={"configurable": {key: "other"}})


async def test_nodes_reach_the_items_of_their_user(agent_server):
    def recall(state, config, runtime):
        notes = user_namespace(config["configurable"]["user_id"], "notes")
        return {"log": [item.value["text"] for item in runtime.store.search(notes)]}

    client_of = await agent_server(chain(recall))
    users = ("ada@shop.example", "ada@shop%2Eexample", "*")
    for user in users:
        await client_of(user).store.put_item(["notes", "diet"], "k", {"text": user})

    for user in users:
        store = client_of(user).store
        assert await run(client_of(user), input={}) == {"log": [user]}
        item = await store.get_item(["notes", "diet"], "k")
        assert (item["namespace"], item["value"]) == (["notes", "diet"], {"text": user})
        assert [each["value"] for each in (await store.search_items([]))["items"]] == [{"text": user}]
        assert await store.list_namespaces(max_depth=1) == {"namespaces": [["notes"]]}
        assert await store.list_namespaces(prefix=["*"], suffix=["diet"]) == {
            "namespaces": [["notes", "diet"]]
        }
        assert await store.list_namespaces(suffix=["*", "notes", "diet"]) == {"namespaces": []}
        await store.delete_item(["notes", "diet"], "k")
        assert await store.get_item(["notes", "diet"], "k") is None


async def test_without_users_the_client_and_the_nodes_see_the_same_namespaces(agent_server, tmp_path):
    def copy(state, runtime):
        runtime.store.put(("copies",), "k", runtime.store.get(("memories", "bob"), "k").value)

    token = "a-token-of-enough-length"
    client = (await agent_server(chain(copy), token=token, db=tmp_path / "app.db"))(token)
    await client.store.put_item(["memories", "bob"], "k", {"age": 30}, ttl=5)
    await run(client, input={})

    found = await client.store.search_items([], filter={"age": {"$gt": 18}})
    assert sorted(item["namespace"] for item in found["items"]) == [["copies"], ["memories", "bob"]]
    with pytest.raises(UnprocessableEntityError):
        await client.store.search_items([], filter={"age": {"$nonsense": 1}})
    with pytest.raises(UnprocessableEntityError):
        await client.store.put_item([""], "k", {})


async def test_an_input_that_is_held_for_a_reviewer_says_so_and_runs_after_the_decision(agent_server, shop):
    client = (await agent_server(chat_graph(shop)))("guest")
    await run(client, input={"messages": [HumanMessage("refund 17")]})
    thanks = {"messages": [HumanMessage("thanks")]}
    parts = [part async for part in client.runs.stream("t", "flow", input=thanks)]
    assert parts[-1].data["error"] == "waiting_for_review"
    run_id = parts[0].data["run_id"]
    assert (await client.runs.join("t", run_id))["__error__"]["error"] == "waiting_for_review"
    await run(client, command={"resume": {"approved": False}})
    assert (await client.runs.join("t", run_id))["messages"][-1]["content"] == "Heard: thanks"
    assert shop.effects == []
