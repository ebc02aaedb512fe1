"""What a page shows of a turn, in either protocol: live, after a reload, and when it rejoins."""

import asyncio
import base64

import pytest

from agentcore import Attachment, ContextWindow, InputCheck, ModelError, Notice, Reasoning, Source, ToolCall
from agentcore.runs import Runner
from agentcore.testing import MockModel

PNG = b"\x89PNG and so on"
PNG_URL = f"data:image/png;base64,{base64.b64encode(PNG).decode()}"
THOUGHT = ["user: think", "assistant: One two three."]


async def test_a_page_chats_and_a_reload_shows_the_same(page, open_page, server, support):
    await page.send("Hi")
    live = await page.send("pay 17")
    assert live.lines == [
        "user: Hi",
        "assistant: Heard: Hi",
        "user: pay 17",
        "pay(17): Paid 17.",
        "assistant: Done: Paid 17.",
    ]
    assert (live.errors, live.handed, support.effects) == ([], [], ["pay 17"])
    reloaded = await (await open_page(server)).load()
    assert reloaded.lines == live.lines
    assert [each["id"] for each in reloaded.messages] == [each["id"] for each in live.messages]


async def test_a_reply_has_its_reasoning_files_and_sources(serve, support, open_page):
    sources = [Source("https://example.com/a", "A"), Source("javascript:alert(1)")]
    model = MockModel(
        [[Reasoning("Let me "), Reasoning("see."), "Look.", Attachment.from_bytes(PNG), *sources]]
    )
    server = await serve(support.agent(model=model))
    live = await (await open_page(server)).send("Draw this", file=PNG_URL)
    assert live.lines == [
        "user: Draw this",
        "file: image/png",
        "reasoning: Let me see.",
        "assistant: Look.",
        "file: image/png",
        "source: https://example.com/a",
    ]
    assert model.requests[0].messages[-1].parts[1].data == PNG
    assert (await (await open_page(server)).load()).lines == live.lines


async def test_a_tool_shows_its_progress(page, support):
    sending = page.send("wire 17")
    assert (await page.until("Wiring")).lines == ["user: wire 17", "wire(17): Wiring..."]
    support.released.set()
    assert (await sending).lines[1:] == ["wire(17): Wired 17.", "assistant: Done: Wired 17."]


@pytest.mark.parametrize(("message", "shown"), [("think", "One two"), ("wire 17", "Wiring")])
async def test_a_page_that_reloads_in_mid_answer_gets_the_turn_once(
    page, open_page, server, support, message, shown
):
    await page.send("Hi")
    sending = page.send(message)
    await page.until(shown)
    await page.leave()
    await sending
    reloaded = await open_page(server)
    loading = reloaded.load()
    await reloaded.until(shown)
    support.released.set()
    wired = ["user: wire 17", "wire(17): Wired 17.", "assistant: Done: Wired 17."]
    assert (await loading).lines == [
        "user: Hi",
        "assistant: Heard: Hi",
        *(THOUGHT if message == "think" else wired),
    ]


async def test_a_page_rejoins_with_what_it_had(page, support):
    sending = page.send("think")
    await page.until("two")
    await page.leave()
    await sending
    rejoining = page.rejoin()
    support.released.set()
    await rejoining
    assert (await page.load()).lines == THOUGHT
    assert len(support.model.requests) == 1


async def test_a_page_rejoins_through_another_server(serve, support, open_page, tmp_path):
    first, second = [await serve(support.agent(checkpointer=f"sqlite:{tmp_path}/chats.db")) for _ in range(2)]
    page = await open_page(first)
    sending = page.send("wire 17")
    await page.until("Wiring")
    other = await open_page(second)
    loading = other.load()
    await other.until("call_")
    support.released.set()
    assert (await loading).lines == (await sending).lines
    assert support.effects == ["wire 17"]


async def test_an_idle_thread_has_no_stream(server, path):
    assert (await server.get(f"{path}/t1/stream")).status_code == 204


async def test_a_page_learns_of_a_turn_that_it_did_not_start(page, support):
    await page.send("Hi")
    await page.load()
    watching = page.watch()
    async with Runner(support.agent(), serve=False) as elsewhere:
        await elsewhere.astart(Notice("The parcel is late."), thread="serve/ada/t1")
    view = await watching
    assert view.lines == ["user: Hi", "assistant: Heard: Hi", "assistant: I have news."]
    assert "parcel" not in str(view)


async def test_stopping_keeps_the_partial_reply(page, open_page, server):
    sending = page.send("think")
    await page.until("two")
    await page.stop()
    for view in (await sending, await (await open_page(server)).load()):
        assert (view.lines, view.errors) == (["user: think", "assistant: One two"], [])
        assert view.messages[-1]["metadata"] == {"incomplete": True}


async def test_a_second_message_waits_its_turn(page, open_page, server, support, path):
    first = page.send("think")
    await page.until("two")
    # An HttpAgent does one run at a time.
    sender = await open_page(server) if path == "/ag-ui" else page
    second = sender.send("Thanks")
    async with Runner(support.agent(), serve=False) as runner:
        while len(await runner.aopen_runs("serve/ada/t1")) < 2:
            await asyncio.sleep(0.005)
    support.released.set()
    assert (await first).lines[:2] == THOUGHT
    thanks = ["user: Thanks", "assistant: Heard: Thanks"]
    assert (await second).lines == (THOUGHT + thanks if sender is page else thanks)
    assert (await page.load()).lines == THOUGHT + thanks


@pytest.mark.parametrize("as_graph", [False, True], ids=["agent", "graph"])
async def test_a_reloaded_page_sees_its_queued_messages(serve, support, open_page, path, as_graph):
    agent = support.agent()
    server = await serve(agent.graph if as_graph else agent, path="")
    page = await open_page(server)
    first = page.send("think")
    await page.until("two")
    for id, text in [("u2", "Also"), ("u3", "Thanks")]:
        message = {"id": id, "role": "user", "content": text, "parts": [{"type": "text", "text": text}]}
        body = {"id": "t1", "threadId": "t1", "runId": id, "messages": [message]}
        async with server.http.stream("POST", path, json=body) as accepted:
            assert accepted.is_success

    queued = (await page.fetchThread()).stored["queued"]
    assert queued == [{"id": "u2", "text": "Also"}, {"id": "u3", "text": "Thanks"}]
    assert (await (await open_page(server, user="bob")).load()).stored["queued"] == []
    support.released.set()
    await first
    await server.http.post(path, json=body)  # Sent again, it ends with its turn.
    assert (await page.load()).stored["queued"] == []


async def test_a_second_message_can_be_rejected_or_interrupt(page, open_page, server):
    first = page.send("think")
    await page.until("two")
    [error] = (await (await open_page(server)).send("Now", ifBusy="reject")).errors
    assert "thread_busy" in error
    await (await open_page(server)).send("Wait", ifBusy="interrupt")
    assert (await first).errors == []
    lines = (await page.load()).lines
    assert lines == ["user: think", "assistant: One two", "user: Wait", "assistant: Heard: Wait"]


async def test_regenerating_replaces_the_answer_and_pays_nothing_again(page, open_page, server, support):
    await page.send("pay 17")
    view = await page.regenerate()
    assert view.lines == ["user: pay 17", "pay(17): Paid 17.", "assistant: Done: Paid 17."]
    assert (view.errors, support.effects, len(support.model.requests)) == ([], ["pay 17"], 3)
    assert (await (await open_page(server)).load()).lines == view.lines


async def test_an_earlier_answer_cannot_be_regenerated(page, support):
    await page.send("Hi")
    await page.send("pay 17")
    [error] = (await page.regenerate(1)).errors
    assert "cannot_regenerate" in error
    assert len(support.model.requests) == 3


async def test_a_failure_shows_no_exception_and_can_be_tried_again(serve, support, open_page):
    server = await serve(
        support.agent(model=MockModel([["Hel", ModelError("sk-secret")], "Hello."], max_retries=0))
    )
    page = await open_page(server)
    assert (await page.send("Hi")).errors == ["The agent's model failed. The server's log has the cause."]
    assert (await page.regenerate()).lines == ["user: Hi", "assistant: Hello."]


async def test_a_tools_exception_stays_on_the_server(page):
    view = await page.send("crash 17")
    assert view.lines[1] == "crash(17): Error: The tool failed with an unexpected error."
    assert "secret" not in str(view) + str(await page.load())


async def test_a_page_names_one_of_several_agents(serve, support, open_page):
    server = await serve([support.agent(), support.agent(name="sales", model=MockModel("Buy."))])
    sales = await open_page(server, prefix="/agents/sales")
    assert (await sales.send("Hi")).lines == ["user: Hi", "assistant: Buy."]
    assert "thread_taken" in (await (await open_page(server)).send("Hi")).errors[0]
    assert "support, sales" in (await (await open_page(server, prefix="/agents/hr")).send("Hi")).errors[0]


async def test_a_second_message_can_steer_the_turn(page, server, support, path):
    first = page.send("wire 17")
    await page.until("Wiring")
    message = {"id": "u2", "role": "user", "content": "Also", "parts": [{"type": "text", "text": "Also"}]}
    body = {"id": "t1", "threadId": "t1", "runId": "r", "messages": [message], "ifBusy": "steer"}
    async with server.http.stream(
        "POST", path, json=body | {"forwardedProps": {"ifBusy": "steer"}}
    ) as second:
        support.released.set()
        assert b"Also" in await second.aread()
    wired = ["user: wire 17", "wire(17): Wired 17."]
    assert ((await first).lines, (await first).errors) == (wired, [])
    assert (await page.load()).lines == [*wired, "user: Also", "assistant: Heard: Also"]


async def test_a_page_that_has_missed_a_turn_gets_it_in_its_place(page, open_page, server, path):
    await page.send("One")
    await (await open_page(server)).send("Two")
    await page.send("Three")
    view = await page.regenerate() if path == "/ag-ui" else await page.load()
    assert view.lines[::2] == ["user: One", "user: Two", "user: Three"]


async def test_a_page_rejoins_a_turn_whose_message_was_redacted(serve, support, open_page):
    server = await serve(support.agent(middleware=[InputCheck(lambda text: text.removesuffix(" hunter2"))]))
    page = await open_page(server)
    sending = page.send("think hunter2")
    await page.until("two")
    reloaded = await open_page(server)
    loading = reloaded.load()
    await reloaded.until("two")
    support.released.set()
    await sending
    assert ((await loading).lines, (await loading).errors) == (THOUGHT, [])


async def test_a_model_may_use_a_calls_id_again(serve, support, open_page):
    calls = [ToolCall(id="call_0", name="pay", args={"order": order}) for order in "123"]
    page = await open_page(
        await serve(support.agent(model=MockModel([*calls[:2], "Two.", calls[2], "One."])))
    )
    await page.send("Pay")
    shown = [(each["role"], each.get("content")) for each in (await page.send("More")).messages]
    view = await page.load()
    assert shown == [(each["role"], each.get("content")) for each in view.messages]
    assert [line[:6] for line in view.lines if line.startswith("pay")] == ["pay(1)", "pay(2)", "pay(3)"]


async def test_a_reload_shows_what_a_context_window_has_dropped(serve, support, open_page):
    agent = support.agent(tools=[], window=ContextWindow(high=60, low=30))
    page = await open_page(await serve(agent))
    for number in range(4):
        live = await page.send(f"Message {number} has enough words to fill the window")
    assert len(support.heard) < 7
    assert (await page.load()).lines == live.lines
