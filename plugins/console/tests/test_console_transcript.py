"""A chat reads as a transcript, which says only what the journal does."""

import html
import re
from itertools import chain

import pytest

import agentcore_evals
from agentcore import (
    Attachment,
    Budget,
    ChatAgent,
    ContextWindow,
    Message,
    ModelError,
    Notice,
    Prices,
    Reasoning,
    Registry,
    ToolCall,
    Usage,
)
from agentcore.graph import START, MessagesState, StateGraph
from agentcore.testing import MockModel
from agentcore_console._web.markdown import as_html


def links(response, label):
    """The address of each link whose text begins with the label."""
    found = re.findall(rf'<a [^>]*href="([^"#]*)[^>]*>\s*{label}', response.text)
    return [html.unescape(each) for each in found]


def statuses(response):
    pattern = r'class="tool-call"[^>]*>.*?<code class="name">(.*?)<.*?<span class="badge[^>]*>(.*?)<'
    return re.findall(pattern, response.text, re.S)


@pytest.mark.parametrize(
    "text",
    [
        "<script>alert(1)</script> <img src=x onerror=alert(1)>",
        "[a](javascript:alert(1)) [b](JaVaScRiPt:alert(1)) [c](java&#115;cript:alert(1))",
        "[a](data:text/html,hi) [b](/sign-out) [c](//example.com) <vbscript:x>",
        "![a](data:image/png;base64,AAAA)\n\n[b]: javascript:alert(1)\n\n[b]",
        '```"><script>\nx\n```',
    ],
)
def test_markdown_makes_no_element_that_runs_fetches_or_leads_into_the_console(text):
    assert set(re.findall(r"<(\w+)", as_html(text))) <= {"p", "pre", "code"}


def test_a_remote_image_in_markdown_is_a_link():
    shown = as_html("![chart](https://example.com/a.png)")
    assert "<img" not in shown
    assert 'href="https://example.com/a.png"' in shown


def test_every_turn_is_on_one_page_although_a_window_has_dropped_it(shop, console):
    agent = shop.agent.variant(window=ContextWindow(1500, summarize=MockModel("They spoke of orders.")))
    for number in range(70):
        agent.chat(f"look up {number} " + "please " * 30, thread="t")
    visitor = console()
    latest = visitor.get("/thread?id=t")
    assert "The context window summed up" in latest.text
    assert "They spoke of orders." in latest.text

    def turns_from(page, label):
        pages = [page]
        while onward := links(pages[-1], label):
            pages.append(visitor.get(onward[0]))
        assert {status for each in pages for _, status in statuses(each)} == {"done"}
        return [list(map(int, re.findall(r'"plain">look up (\d+)', each.text))) for each in pages]

    backward = turns_from(latest, "← Earlier")
    forward = turns_from(visitor.get(links(latest, "Go to the start")[0]), "Later")
    assert len(backward) > 2
    assert list(chain(*reversed(backward))) == list(chain(*forward)) == list(range(70))


def test_a_pruned_chat_is_paged_too(shop, console):
    messages = [Message("user", f"Line {number}.") for number in range(450)]
    shop.agent.graph.invoke({"messages": messages}, {"configurable": {"thread_id": "t"}})
    shop.saver.prune_thread("t")
    visitor = console()
    pages = [visitor.get("/thread?id=t")]
    while earlier := links(pages[-1], "← Earlier"):
        pages.append(visitor.get(earlier[0]))
    seen = {int(number) for page in pages for number in re.findall(r'"plain">Line (\d+)', page.text)}
    assert (len(pages), seen) == (3, set(range(450)))


def test_each_call_has_its_true_status(shop, console):
    agent = shop.agent
    agent.chat("look up 1, track 2, look up x", thread="t")
    agent.reject(agent.chat("refund 3", thread="t").pending[0], "Too late.", by="ada")
    agent.approve(agent.chat("refund 4", thread="t").pending[0], args={"order": 40}, by="bob")
    agent.chat("refund 5", thread="t")
    agent.chat("never mind", thread="t")
    agent.chat("refund 6", thread="t", may_approve=False)
    unknown = agent.chat("wire 7", thread="t").unknown
    visitor = console()
    assert statuses(visitor.get("/thread?id=t"))[-1] == ("wire", "unknown")
    agent.reconcile(unknown[0], "It arrived.", thread="t")
    agent.chat("look up 8, refund 9", thread="t")

    page = visitor.get("/thread?id=t")
    assert [status for _, status in statuses(page)] == [
        *("done", "failed", "failed"),
        *("rejected", "done", "withdrawn", "set aside", "reconciled"),
        *("done", "waiting"),
    ]
    words = visitor.words(page)
    assert "Rejected by ada: Too late." in words
    assert 'Approved by bob, as {"order": 40}' in words
    assert "Order 8 was delivered." in words


def test_notices_reasoning_failures_and_replaced_answers_are_told_apart(shop, console):
    model = MockModel([[Reasoning("Be kind."), "It is late."], "Sorry, it is late.", ModelError("Down.")])
    agent = ChatAgent(model, checkpointer=shop.saver)
    agent.chat(Notice("The parcel is late."), thread="t")
    agent.regenerate("t")
    with pytest.raises(ModelError):
        agent.chat("Why?", thread="t")
    words = console().read("/thread", id="t")
    assert re.search("notice .* The parcel is late. assistant replaced .* Be kind. It is late.", words)
    assert re.search("Sorry, it is late.* Why\\? .* failed with ModelError", words)
    assert "application_notice" not in words


def test_a_graph_with_messages_is_a_chat_and_any_other_a_timeline(shop, console):
    builder = StateGraph(MessagesState).add_node("clerk", shop.agent.variant(checkpointer=None).graph)
    graph = builder.add_edge(START, "clerk").compile(shop.saver)
    graph.invoke({"messages": [("user", "track 1")]}, {"configurable": {"thread_id": "chat"}})
    shop.lose_a_payment("payment")
    visitor = console()
    page = visitor.get("/thread?id=chat")
    assert statuses(page) == [("track", "failed")]
    assert len(links(page, "mock ·")) == 2
    assert "track 1" in visitor.words(visitor.get(links(page, "mock ·")[1]))
    assert 'aria-label="Conversation"' not in visitor.get("/thread?id=payment").text
    assert visitor.get("/thread?id=nothing").status_code == 404
    assert "names no step" in visitor.read("/thread", id="chat", at="x")


def test_only_a_picture_is_served_under_its_own_type(shop, console):
    files = [
        Attachment.from_bytes(b"\x89PNG not much of one"),
        Attachment.from_bytes(b"<svg onload='alert(1)'/>", "image/svg+xml"),
        Attachment.from_bytes(b"%PDF-1.7", name='a"\r\nb\N{EURO SIGN}.pdf'),
        Attachment.from_url("https://example.com/a.png"),
    ]
    graph = StateGraph(MessagesState).add_node("idle", lambda state: {}).add_edge(START, "idle")
    graph.compile(shop.saver).invoke(
        {"messages": [Message("user", files)]}, {"configurable": {"thread_id": "t"}}
    )
    visitor = console()
    page = visitor.get("/thread?id=t").text
    served = [visitor.get(html.unescape(each)) for each in re.findall(r'href="(/attachment.*?)"', page)]
    assert [each.content for each in served] == [each.data for each in files[:3]]
    assert [each.headers["content-type"] for each in served] == [
        "image/png",
        *["application/octet-stream"] * 2,
    ]
    assert served[2].headers["content-disposition"] == "attachment; filename*=UTF-8''a%22%0D%0Ab%E2%82%AC.pdf"
    assert 'href="https://example.com/a.png"' in page
    assert 'src="https:' not in page


def test_a_model_call_shows_what_is_proven_of_its_request_also_in_an_inner_agent(shop, console):
    clerk = shop.agent.variant(name="clerk", prompt="You keep the books.", checkpointer=None)
    call = ToolCall(id="1", name="clerk", args={"request": "look up 5"})
    agent = ChatAgent(
        MockModel([[call, Usage(1000, 10)], "Done."], name="big"),
        prompt=lambda context: f"Serve {context}.",
        context_for=str.title,
        tools=[clerk.as_tool()],
        budget=Budget(prices=Prices(input=3, output=15)),
        checkpointer=shop.saver,
    )
    agent.chat("Where is it?", thread="t", user="ada")
    visitor = console(agent=agent)
    page = visitor.get("/thread?id=t")
    assert statuses(page) == [("clerk", "done"), ("look_up", "done")]
    assert re.search(r"big · 1,000 in, 10 out · [\d.]+ m?s · cost \$?0\.003", visitor.words(page))

    outer, inner = links(page, "big ·")[0], links(page, "mock ·")[1]
    words = visitor.words(visitor.get(outer))
    assert re.search("Instructions Serve Ada. Tools clerk .* Messages user Where is it\\? Reply", words)
    words = visitor.words(visitor.get(inner))
    assert re.search(
        "You keep the books. Tools look_up .* Messages user look up 5 .* delivered. Reply", words
    )

    for other in (console(), console(agent=agent.variant(prompt="Serve nobody."))):
        words = other.words(other.get(outer))
        assert "Instructions Not known." in words
        assert "Serve" not in words
        assert "Messages user Where is it? Reply" in words


def test_a_thread_is_saved_as_a_case_that_passes_and_notices_a_change(shop, console, tmp_path):
    shop.agent.approve(shop.agent.chat("refund 3", thread="a/b").pending[0])
    shop.lose_a_payment("payment")
    assert "pip install ./agentcore-core ./plugins/evals" in console().read("/test-case", id="a/b")
    registry = Registry(plugins=False)
    registry.add_plugin(agentcore_evals)
    visitor = console(registry=registry)
    assert "is not the chat of a ChatAgent" in visitor.read("/test-case", id="payment")

    saved = visitor.get(links(visitor.get("/thread?id=a/b"), "Save as a test case")[0])
    assert saved.headers["content-disposition"].endswith("a-b.cases.yaml")
    (tmp_path / "cases.yaml").write_bytes(saved.content)
    cases = agentcore_evals.load_cases(tmp_path / "cases.yaml", shop.agent)
    assert agentcore_evals.run_cases(shop.agent, cases).cases[0].passed
    assert not agentcore_evals.run_cases(shop.agent.variant(model=MockModel("No.")), cases).cases[0].passed
    assert shop.refunds == [3]
