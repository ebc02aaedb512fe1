"""Threads, crons and stateless runs through the Agent Server API, and whose they are."""

import asyncio
import shutil
from datetime import datetime, timedelta, timezone
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from langgraph_sdk.errors import ConflictError, NotFoundError, UnprocessableEntityError

from agentcore import START, MessagesState, StateGraph, default_registry

HELLO = {"messages": [{"role": "user", "content": "hello"}]}


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def saver(request, shop, tmp_path):
    specs = {"memory": "memory:", "sqlite": f"sqlite:{tmp_path / 'threads.db'}"}
    spec = specs.get(request.param) or request.getfixturevalue("postgres_url")
    with default_registry.checkpointers.build(spec) as shop.saver:
        yield shop.saver


def echo(checkpointer=None):
    builder = StateGraph(MessagesState).add_node("echo", lambda state: {"messages": [("assistant", "Echo.")]})
    return builder.add_edge(START, "echo").compile(checkpointer, name="echo")


async def names(found):
    return [thread["thread_id"] for thread in await found]


async def until(condition):
    while not await condition():
        await asyncio.sleep(0.02)


async def test_a_thread_exists_before_its_first_run(saver, agent_server):
    client = (await agent_server())()
    created = await client.threads.create(thread_id="t", metadata={"tags": ["new"], "title": None})
    assert (created["status"], created["values"]) == ("idle", None)
    assert (await client.threads.get_state("t"))["checkpoint"] is None
    assert await client.threads.get_history("t") == await client.runs.list("t") == []
    with pytest.raises(ConflictError):
        await client.threads.create(thread_id="t")
    assert await client.threads.create(thread_id="t", if_exists="do_nothing", metadata={"a": 1}) == created

    await client.runs.wait("t", "shop", input=HELLO)
    updated = await client.threads.update("t", metadata={"title": "Hello"})
    owner = {"graph_id": "shop", "assistant_id": "shop"}
    assert updated["metadata"] == {"tags": ["new"], "title": "Hello", **owner}
    assert updated["created_at"] == created["created_at"] < updated["updated_at"]

    await client.threads.delete("t")
    with pytest.raises(NotFoundError):
        await client.threads.get("t")
    assert (await client.threads.create(thread_id="t"))["metadata"] == {}
    for bad in ({"thread_id": "~t"}, {"thread_id": "a/b"}, {"metadata": {"long": "x" * 3000}}):
        with pytest.raises(UnprocessableEntityError):
            await client.threads.create(**bad)


async def test_of_several_who_create_one_thread_at_once_one_succeeds(saver, agent_server):
    client = (await agent_server())()
    tries = (client.threads.create(thread_id="t", metadata={f"key{n}": n}) for n in range(8))
    results = await asyncio.gather(*tries, return_exceptions=True)
    assert sum(isinstance(each, ConflictError) for each in results) == 7
    assert len((await client.threads.get("t"))["metadata"]) == 1


async def test_first_messages_that_come_at_once_are_all_queued(saver, agent_server):
    client = (await agent_server())()
    inputs = ({"messages": [f"number {n}"]} for n in range(6))
    await asyncio.gather(
        *(client.runs.wait("t", "shop", input=each, if_not_exists="create") for each in inputs)
    )
    assert len((await client.threads.get("t"))["values"]["messages"]) == 12


async def test_what_version_1_has_stored_is_read(agent_server, tmp_path):
    db = shutil.copy(Path(__file__).parent / "fixtures/agent-server-1.db", tmp_path)
    client = (await agent_server(echo(), db=db))("ada@shop.example")
    (thread,) = await client.threads.search(metadata={"tags": ["new"]})
    assert (thread["thread_id"], thread["metadata"]["graph_id"]) == ("t", "echo")
    (run,) = await client.runs.list("t")
    assert run["metadata"] == {"source": "page"}
    parts = [part async for part in client.runs.join_stream("t", run["run_id"])]
    assert [part.event for part in parts] == ["metadata", "updates"]
    assert (await client.store.get_item(["notes"], "diet"))["value"] == {"likes": "fish"}


async def test_threads_are_searched_and_counted(saver, agent_server):
    client = (await agent_server())()
    for name, plan in (("a", "pro"), ("b", "free"), ("c", "pro")):
        await client.threads.create(thread_id=name, metadata={"plan": plan})
    await client.runs.wait("a", "shop", input={"messages": ["refund 17"]})
    search = client.threads.search

    assert await names(search()) == ["a", "c", "b"]
    assert await names(search(limit=1, offset=1)) == ["c"]
    assert await names(search(sort_by="created_at", sort_order="asc")) == ["a", "b", "c"]
    assert await names(search(metadata={"plan": "pro"})) == ["a", "c"]
    assert await names(search(metadata={"graph_id": "shop"})) == ["a"]
    assert await names(search(status="idle", ids=["a", "b", "z"])) == ["b"]
    assert await search(status="interrupted", select=["thread_id"]) == [{"thread_id": "a"}]
    assert await client.threads.count(metadata={"plan": "pro"}) == 2
    assert await client.threads.count(values={"messages": []}) == 0


async def test_a_busy_thread_is_labelled_and_deleted_once_its_tool_has_ended(agent_server, shop):
    client = (await agent_server(shop.agent(context_for=str)))()
    await client.runs.create("t", "shop", input={"messages": ["wire 17"]}, if_not_exists="create")
    await shop.started.wait()
    labelling = asyncio.ensure_future(client.threads.update("t", metadata={"title": "Wire"}))
    assert await names(client.threads.search(status="busy")) == ["t"]
    shop.released.set()
    assert (await labelling)["metadata"]["title"] == "Wire"

    await client.runs.create("t", "shop", input=HELLO, after_seconds=3600)
    await client.crons.create_for_thread("t", "shop", schedule="0 9 * * *", input=HELLO)
    await client.threads.delete("t")
    assert await client.crons.count() == 0
    assert not [id for id in shop.threads if "ada" in id]


@pytest.mark.parametrize("shares_storage", [True, False])
async def test_a_thread_stays_with_its_first_assistant(agent_server, shop, shares_storage):
    client = (await agent_server([shop.agent(), echo(shop.saver if shares_storage else None)]))()
    for first, second in (("echo", "shop"), ("shop", "echo")):
        await client.threads.create(thread_id=first, metadata={"kept": True})
        await client.runs.create(first, first, input=HELLO, after_seconds=3600)
        with pytest.raises(ConflictError, match="another assistant"):
            await client.runs.create(first, second, input=HELLO)
        await client.runs.wait(first, first, input=HELLO)

    found = await client.threads.search(metadata={"kept": True})
    assert [(each["thread_id"], each["metadata"]["graph_id"]) for each in found] == [
        ("shop",) * 2,
        ("echo",) * 2,
    ]


async def test_a_thread_of_chat_completions_is_read_and_continued(agent_server):
    client = (await agent_server())()
    await client.http.post("/v1/chat/completions", json=HELLO, headers={"x-thread-id": "t"})
    assert await names(client.threads.search()) == ["t"]
    assert len((await client.runs.wait("t", "shop", input={"messages": ["more"]}))["messages"]) == 4


@pytest.mark.parametrize("other", ["bob", "reviewer"])
async def test_nobody_reaches_anothers_threads_runs_or_crons(agent_server, shop, other):
    client_of = await agent_server(shop.agent(context_for=lambda user: user))
    ada = client_of("ada")
    run = (await ada.runs.create("t", "shop", input=HELLO, if_not_exists="create"))["run_id"]
    stateless = await ada.runs.create(None, "shop", input=HELLO)
    cron = await ada.crons.create_for_thread("t", "shop", schedule="0 9 * * *", input=HELLO)
    http = client_of(other).http.client

    work = {"assistant_id": "shop", "input": HELLO}
    reads = [
        "",
        "/state",
        "/history",
        "/stream",
        "/runs",
        *(f"/runs/{run}{end}" for end in ("", "/join", "/stream")),
    ]
    writes = {
        "/state": {},
        "/history": {},
        f"/runs/{run}/cancel": {},
        "/runs/crons": work | {"schedule": "* * * * *"},
    }
    writes |= dict.fromkeys(["/runs", "/runs/stream", "/runs/wait"], work)
    for thread in ("t", "t%1Finbox", "..%2Fada%2Ft", stateless["thread_id"]):
        responses = [await http.get(f"/threads/{thread}{path}") for path in reads]
        responses += [await http.post(f"/threads/{thread}{path}", json=body) for path, body in writes.items()]
        responses += [
            await http.request(method, f"/threads/{thread}", json={}) for method in ("PATCH", "DELETE")
        ]
        assert {response.status_code for response in responses} == {404}
    assert (await http.get(f"/runs/{stateless['run_id']}/stream")).status_code == 404
    assert (await http.delete(f"/runs/crons/{cron['cron_id']}")).status_code == 404
    assert await client_of(other).threads.search(ids=["t"]) == []
    assert await client_of(other).threads.count() == await client_of(other).crons.count() == 0
    assert await ada.threads.count() == await ada.crons.count() == 1


async def test_a_cron_has_its_time_zone_and_its_end(agent_server, shop):
    client = (await agent_server(shop.agent(context_for=lambda user: user)))()
    end = datetime.now(timezone.utc).replace(microsecond=0) + timedelta(days=30)
    cron = await client.crons.create(
        "shop",
        schedule="0 9 * * *",
        timezone="Asia/Tokyo",
        end_time=end,
        input=HELLO,
        metadata={"kind": "daily"},
    )
    assert datetime.fromisoformat(cron["next_run_date"]).astimezone(ZoneInfo("Asia/Tokyo")).hour == 9
    assert (datetime.fromisoformat(cron["end_time"]), cron["thread_id"]) == (end, None)
    assert cron["payload"]["input"] == HELLO
    assert await client.crons.search(assistant_id="shop", metadata={"kind": "daily"}) == [cron]
    assert await client.crons.count(metadata={"kind": "weekly"}) == 0

    for bad in ({"schedule": "daily"}, {"timezone": "Mars"}, {"enabled": False}, {"webhook": "/done"}):
        with pytest.raises(UnprocessableEntityError):
            await client.crons.create("shop", **{"schedule": "0 9 * * *", "input": HELLO} | bad)
    await client.crons.delete(cron["cron_id"])
    assert await client.crons.search() == []


async def test_crons_run_on_their_thread_or_on_new_ones(agent_server, shop):
    client = (await agent_server([shop.agent(context_for=lambda user: user), echo()], context_for=str))()
    await client.threads.create(thread_id="t")
    await client.crons.create_for_thread("t", "shop", schedule="* * * * * *", input=HELLO)
    await client.crons.create("echo", schedule="* * * * * *", input=HELLO, on_run_completed="keep")

    async def answers():
        threads = await client.threads.search()
        return {
            each["content"] for thread in threads for each in (thread["values"] or {}).get("messages", ())
        }

    async def both_have_run():
        return await answers() >= {"Heard: hello", "Echo."}

    await until(both_have_run)


async def test_the_threads_of_stateless_runs_go_unless_they_are_needed(saver, agent_server, shop):
    client = (await agent_server(shop.agent(context_for=lambda user: user), keep_seconds=0.2))()
    later = await client.runs.create(None, "shop", input=HELLO, after_seconds=3600)
    await client.runs.wait(None, "shop", input=HELLO, on_completion="keep")
    await client.runs.wait(None, "shop", input=HELLO)
    cron = await client.crons.create("shop", schedule="* * * * * *", input={"messages": ["pay 1"]})

    async def has_ticked():
        return shop.effects

    async def are_swept():
        return len([info for info in saver.list_threads() if "ada" in info.id]) == 2

    await until(has_ticked)
    await client.crons.delete(cron["cron_id"])
    await until(are_swept)
    assert (await client.runs.get(later["thread_id"], later["run_id"]))["status"] == "pending"
    assert await client.threads.count() == 1
