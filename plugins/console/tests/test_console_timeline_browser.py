"""The timeline and the path, in real Chromium."""

import operator
import threading
from typing import Annotated, TypedDict

import pytest
from playwright.sync_api import expect

from agentcore import ChatAgent, ContextWindow, ToolCall, tool
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.graph import END, START, StateGraph
from agentcore.testing import MockModel

pytestmark = pytest.mark.processes

# An edge is known by the nodes that are nearest to its two ends.
TAKEN_EDGES = """() => {
  const distance = ({ x, y }, box) =>
    Math.hypot(Math.max(box.left - x, 0, x - box.right), Math.max(box.top - y, 0, y - box.bottom));
  const nodeAt = (path, length) => {
    const point = path.getPointAtLength(length).matrixTransform(path.getScreenCTM());
    const away = (node) => distance(point, node.getBoundingClientRect());
    const [nearest] = [...document.querySelectorAll(".graph .node")].sort((a, b) => away(a) - away(b));
    return nearest.textContent.trim();
  };
  const paths = [...document.querySelectorAll(".graph .edge.taken path")];
  return paths.map((path) => `${nodeAt(path, 0)}>${nodeAt(path, path.getTotalLength())}`);
}"""


class Draft(TypedDict, total=False):
    notes: Annotated[list, operator.add]
    score: int


def on(thread):
    return {"configurable": {"thread_id": thread}}


def noting(*names):
    builder = StateGraph(Draft)
    for name in names:
        builder.add_node(name, lambda state, name=name: {"notes": [name]})
    return builder


def judge(state):
    return "publish" if state["score"] > 0 else "reject"


def editing():
    builder = noting("write", "publish", "reject").add_edge(START, "write")
    return builder.add_conditional_edges("write", judge, ["publish", "reject"])


def taken_edges(page):
    return set(page.evaluate(TAKEN_EDGES))


def test_the_picture_has_the_edges_that_were_taken_and_no_others(shop, browse, picture):
    graph = editing().compile(shop.saver)
    graph.invoke({"score": 1}, on("edited"), interrupt_before=["publish"])
    graph.invoke(None, graph.update_state(on("edited"), {"score": -1}))
    graph.invoke({"score": 1}, on("forked"))
    decided = next(each.config for each in graph.get_state_history(on("forked")) if each.next == ("publish",))
    graph.invoke(None, graph.update_state(decided, {"score": -1}))

    page = browse("/timeline?id=edited", agent=graph)
    assert taken_edges(page) == {"start>write", "write>reject", "reject>end"}
    page.goto("/timeline?id=forked")
    assert taken_edges(page) == {"start>write", "write>reject", "reject>end"}
    page.get_by_role("navigation", name="Branches").get_by_role("link", name="Branch 1").click()
    expect(page.locator(".timeline")).to_contain_text("Branch 2 goes another way")
    assert taken_edges(page) == {"start>write", "write>publish", "publish>end"}

    builder = noting("left", "right", "quick", "up", "down")
    for name, target in {"left": "up", "right": "down", "quick": END}.items():
        builder.add_edge(START, name)
        builder.add_conditional_edges(name, lambda state, target=target: target, ["up", "down", END])
    parallel = builder.compile(shop.saver)
    parallel.invoke({}, on("parallel"), interrupt_before=["up"])
    page = browse("/timeline?id=parallel", agent=parallel)
    starts = {"start>left", "start>right", "start>quick"}
    assert taken_edges(page) == {*starts, "left>up", "right>down", "quick>end"}
    page.get_by_text("left, quick, right", exact=True).click()
    expect(page.locator("[open] h4")).to_have_text(
        ["left → up", "quick → end", "right → down", "The state's change"]
    )
    picture(page, "timeline-parallel")


def test_each_subgraph_has_its_owner_and_each_branch_its_own_inner_steps(shop, browse, picture):
    builder = StateGraph(Draft).add_node("editor", editing().compile()).add_edge(START, "editor")
    builder.add_node("archive", lambda state: noting("file").add_edge(START, "file").compile().invoke({}))
    graph = builder.add_edge(START, "archive").compile(shop.saver)
    graph.invoke({"score": 1}, on("t"))
    inside = next(
        task.state
        for each in graph.get_state_history(on("t"))
        for task in each.tasks
        if task.name == "editor"
    )
    decided = next(each.config for each in graph.get_state_history(inside) if each.next == ("publish",))
    graph.invoke(None, graph.update_state(decided, {"score": -1}))

    page = browse("/timeline?id=t")
    editor = page.get_by_role("region", name="The steps inside editor").locator("b")
    expect(editor).to_have_text(["write", "edit as write", "fork", "reject"])
    page.get_by_text("edit as write").click()
    expect(page.locator(".subgraph [open] .change")).to_contain_text("score−1+-1")  # noqa: RUF001
    picture(page, "timeline-subgraph-fork")
    page.get_by_role("navigation", name="Branches").get_by_role("link", name="Branch 1").click()
    expect(editor).to_have_text(["write", "publish"])
    expect(page.get_by_role("region", name="The steps inside archive").locator("b")).to_have_text(["file"])
    picture(page, "timeline-subgraphs")


def test_a_timeout_and_bad_arguments_under_a_reused_id_are_failed_calls(shop, browse, picture):
    released = threading.Event()

    @tool(timeout=0.01)
    def charge(order: int) -> str:
        released.wait(30)
        return "Charged."

    def look_up(order: int) -> str:
        return "It was delivered."

    calls = [("look_up", 1), ("look_up", "one"), ("charge", 1)]
    replies = [
        each for name, order in calls for each in (ToolCall(id="1", name=name, args={"order": order}), "So.")
    ]
    agent = ChatAgent(MockModel(replies), tools=[look_up, charge], checkpointer=shop.saver)
    for text in ("Where is order 1?", "And order one?", "Charge me for it."):
        agent.chat(text, thread="t")
    released.set()

    page = browse("/timeline?id=t", agent=agent)
    failures = page.get_by_role("region", name="Failures").get_by_role("listitem")
    expect(failures).to_contain_text(["look_up failed in step 7", "charge did not finish within 0.01 s"])
    expect(page.locator(".call.failed pre:first-child")).to_have_text(
        ['look_up({"order": "one"})', 'charge({"order": 1})']
    )
    page.get_by_role("button", name="Verify the whole thread").press("Enter")
    expect(page.locator("#verify")).to_contain_text(shop.saver.verify("t").head)
    picture(page, "timeline-failures")
    page.get_by_role("link", name="The state at the end").click()
    expect(page.locator("#state")).to_contain_text("Charge me for it.")
    picture(page, "state")


def test_a_long_chat_has_a_way_to_its_start_and_its_pages_stay_put(shop, browse, picture):
    def chat(saver, turns):
        agent = ChatAgent(MockModel(lambda request: "Yes."), checkpointer=saver, window=ContextWindow(300))
        for turn in turns:
            agent.chat(f"Question {turn}", thread="t")

    def numbers():
        return [int(each) for each in page.locator(".index").all_inner_texts() if each]

    def follow(name):
        with page.expect_navigation():
            page.get_by_role("link", name=name).first.click()

    chat(shop.saver, range(60))
    page = browse("/timeline?id=t")
    last = shop.saver.read_thread("t").step
    assert numbers() == list(range(last - 49, last + 1))
    follow("Earlier")
    second = list(range(last - 99, last - 49))
    assert numbers() == second

    page.locator(".step b").first.select_text()
    selected = page.evaluate("getSelection().toString()")
    with SqliteSaver(shop.path) as other:
        chat(other, range(60, 70))
        other.label_thread("t", {"mood": "patient"})
        chat(other, [70])
    expect(page.locator(".totals")).to_contain_text("patient")
    assert (numbers(), page.evaluate("getSelection().toString()")) == (second, selected)

    follow("Start")
    assert numbers() == list(range(49))
    expect(page.locator(".timeline > li").nth(1)).to_contain_text("Question 0")
    picture(page, "timeline-long")
    follow("Latest")
    assert numbers()[-1] == shop.saver.read_thread("t").step
