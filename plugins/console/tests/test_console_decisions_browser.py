"""In real Chromium: deciding, answering and chatting while runs go on, and the Work page."""

import sys
from typing import Literal

import pytest
from playwright.sync_api import expect
from pydantic import BaseModel

from agentcore import ChatAgent, Notice, QuotaError, ToolCall, tool
from agentcore.graph import START, StateGraph
from agentcore.runs import Runner
from agentcore.testing import Delay, MockModel
from agentcore.types import interrupt
from agentcore_code import code_mode

pytestmark = pytest.mark.processes


class Parcel(BaseModel):
    size: Literal["small", "large"]
    count: int
    note: str | None = None


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def echo(request):
    """Hangs in mid-answer on "hang", and otherwise repeats the message."""
    text = request.messages[-1].text
    return ["Once upon", Delay(600)] if text == "hang" else f"You said {text}"


def test_a_second_card_is_edited_and_approved_while_the_first_runs(shop, browse, picture):
    @tool(approve=True)
    def refund(order: int) -> str:
        assert shop.gate.wait(60)
        shop.refunds.append(order)
        return f"Refunded order {order}."

    calls = [ToolCall(id=str(order), name="refund", args={"order": order}) for order in (17, 81)]
    model = MockModel([calls, QuotaError("The model is away."), "Both are refunded."])
    agent = ChatAgent(model, tools=[refund], checkpointer=shop.saver)
    agent.chat("Refund both", thread="t", user="bob")
    page = browse("/inbox", agent=agent)
    cards = page.get_by_role("form", name="Approval: refund")
    first, second = cards.filter(has_text='"order": 17'), cards.filter(has_text='"order": 81')
    expect(first.locator("time")).to_be_visible()

    first.get_by_text("Change arguments").click()
    first.locator("[name=args]").fill("{}")
    place = first.evaluate("form => form.offsetTop")
    first.get_by_role("button", name="Approve").press("Enter")
    expect(first.get_by_role("status")).to_have_text("Approved refund.")
    expect(first.get_by_role("button", name="Approve")).to_be_disabled()
    assert first.evaluate("form => form.offsetTop") == place
    second.get_by_text("Change arguments").click()
    second.locator("[name=args]").fill('{"order": "many"}')
    press(second, "Approve")
    expect(second.get_by_role("alert")).to_contain_text("integer")
    assert len(shop.backlog.read("t").runs) == 1
    second.locator("[name=args]").fill('{"order": 18}')
    press(second, "Approve")
    expect(second.get_by_role("status")).to_have_text("Approved refund, with your changes. It is queued.")

    shop.gate.set()
    unfinished = page.get_by_role("form", name="Unfinished")
    expect(page.get_by_text("The model is away.")).to_be_visible()
    picture(page, "unfinished")
    press(unfinished, "Continue")
    expect(page.get_by_text("Nothing waits for you.")).to_be_visible()
    shop.wait_for_runs()
    *_, unedited, edited, reply = agent.history("t")
    assert shop.refunds == [17, 18] and reply.text == "Both are refunded."
    assert unedited.text == "Refunded order 17." and "changed the arguments" in edited.text


def test_questions_are_answered_by_their_schemas_and_an_outcome_is_settled(shop, browse, picture):
    def ask(state):
        return {"ships": interrupt("Ship it?", response_schema=bool), "parcel": describe().model_dump()}

    def describe():
        return interrupt("Which parcel?", response_schema=Parcel)

    def wire(order: int):
        raise KeyboardInterrupt

    asking = StateGraph(dict).add_node(ask).add_edge(START, "ask").compile(shop.saver)
    asking.invoke({}, {"configurable": {"thread_id": "ours"}})
    other = StateGraph(dict).add_node("poll", lambda state: interrupt("Tea?")).add_edge(START, "poll")
    other.compile(shop.saver).invoke({}, {"configurable": {"thread_id": "theirs"}})
    agent = shop.agent.variant(tools=[wire])
    with pytest.raises(KeyboardInterrupt):
        agent.chat("wire 5", thread="cut")
    page = browse("/inbox", agent=[agent, asking])
    questions = page.get_by_role("form", name="Question")

    expect(questions.filter(has_text="Tea?").get_by_role("button")).to_have_count(0)
    press(questions.filter(has_text="Ship it?"), "No")
    parcel = questions.filter(has_text="Which parcel?")
    press(parcel, "Answer")
    expect(parcel.get_by_role("alert")).to_contain_text("size is empty")
    parcel.get_by_label("size").select_option("large")
    parcel.get_by_label("count").fill("1.5")
    press(parcel, "Answer")
    expect(parcel.get_by_role("alert")).to_contain_text("count: should be integer")
    picture(page, "questions")
    parcel.get_by_label("count").fill("2")
    press(parcel, "Answer")
    expect(parcel.get_by_role("status")).to_contain_text("Answered.")
    press(page, "It happened")
    press(page, "Continue")
    expect(page.get_by_text("Continued.")).to_be_visible()

    shop.wait_for_runs()
    state = shop.saver.read_thread("ours").values
    assert state["ships"] is False and state["parcel"] == {"size": "large", "count": 2, "note": None}
    assert agent.history("cut")[-1].text.startswith("The call took effect.")
    for thread, record in [("ours", "Answered false by ada"), ("cut", "by ada")]:
        page.goto(f"/timeline?id={thread}")
        expect(page.locator("main")).to_contain_text(record)


def test_a_chat_queues_stops_and_outlasts_a_restart(shop, browse, picture):
    sales = ChatAgent(MockModel("Buy now."), name="sales")
    billing = ChatAgent(MockModel(echo), name="billing", checkpointer=shop.saver)
    page = browse("/chat?id=t", agent=[sales, billing])
    box, composer = page.get_by_label("Message", exact=True), page.locator(".composer")

    def bottom_of_composer():
        return round(composer.evaluate("form => form.getBoundingClientRect().bottom"))

    assert bottom_of_composer() == 800
    picture(page, "new-chat")
    page.get_by_label("Agent").select_option("billing")
    box.fill("hang")
    box.press("Enter")
    box.press("Enter")
    expect(page.locator("#working")).to_contain_text("Once upon")
    expect(box).to_have_value("")
    long = "\n\n".join(["Are you there?"] * 30)
    for text in ("Never mind", long):
        box.fill(text)
        press(page, "Send")
        expect(box).to_have_value("")
    picture(page, "replying")
    press(page.locator("form.run", has_text="Never mind"), "Cancel")
    expect(page.get_by_text("Cancelled.")).to_be_visible()

    page.server.stop()
    page.server.start()
    page.request.post("/sign-in", form={"token": "open-sesame", "name": "ada"}, max_redirects=0)
    page.reload()
    expect(page.locator("#working")).to_contain_text("Once upon")
    press(page, "Stop")
    expect(page.get_by_text("You said Are you there?")).to_be_visible()
    page.evaluate("scrollTo(0, 0)")
    assert bottom_of_composer() == 800
    assert [each.text for each in billing.history("t")] == ["hang", "Once upon", long, f"You said {long}"]


def test_a_message_that_fails_late_is_given_back(shop, browse):
    agent = ChatAgent(MockModel(echo), prompt=lambda context: "Be brief.", checkpointer=shop.saver)
    agent = agent.variant(context_for=lambda user: {"plan": plans.pop()})
    plans = ["pro", "pro"]
    agent.chat("Hello", thread="t", user="bob")
    page = browse("/chat?id=t", agent=agent)
    box = page.get_by_label("Message", exact=True)
    for text in ("hang", "My long question"):
        box.fill(text)
        box.press("Enter")
        expect(box).to_have_value("")

    press(page, "Stop")
    expect(page.get_by_role("alert")).to_contain_text("It failed with IndexError")
    expect(box).to_have_value("My long question")


def test_a_files_change_is_approved_on_its_diff(shop, browse, picture, tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project" / "prices.py").write_text("TAX = 0.19\n-- <b>\nFEE = 2\n")
    edit = {"path": "prices.py", "old_text": "0.19\n-- <b>", "new_text": "0.21"}
    read = ToolCall(id="1", name="read_file", args={"path": "prices.py"})
    model = MockModel([read, ToolCall(id="2", name="edit_file", args=edit), "Done."])
    with ChatAgent(model, tools=[f"files:{tmp_path / 'project'}"], checkpointer=shop.saver) as agent:
        agent.chat("Raise the tax", thread="t")
        page = browse("/inbox", agent=agent)

        expect(page.locator(".diff .removed")).to_have_text(["-TAX = 0.19", "--- <b>"])
        expect(page.locator(".diff .added")).to_have_text(["+TAX = 0.21"])
        picture(page, "diff")
        press(page, "Approve")
        expect(page.get_by_text("Approved edit_file.")).to_be_visible()
        shop.wait_for_runs()
    assert (tmp_path / "project" / "prices.py").read_text() == "TAX = 0.21\nFEE = 2\n"


@pytest.mark.skipif(sys.version_info < (3, 11), reason="Code mode needs Python 3.11.")
def test_a_scripts_call_stands_beside_its_script(shop, browse, picture):
    script = "for order in (17, 18):\n    if 'delivered' in look_up(order):\n        refund(order)"
    model = MockModel(ToolCall(id="1", name="run_code", args={"code": script}))
    agent = shop.agent.variant(model=model, tools=[code_mode(shop.agent.tools)])
    agent.chat("Refund what was delivered", thread="t")
    page = browse("/inbox", agent=agent)

    call, source = (
        page.locator("pre", has_text=text).bounding_box() for text in ('"order": 17', "for order")
    )
    assert call["y"] == source["y"] and call["x"] < source["x"]
    picture(page, "script")

    page.goto("/thread?id=t")
    outer = page.locator(".tool-call").first
    outer.locator("summary").first.click()
    expect(outer.locator(".badge")).to_have_text(["waiting", "done", "waiting"])
    assert outer.locator("pre").first.inner_text() == script
    press(page, "Approve")
    expect(page.locator("form pre", has_text='"order": 18')).to_be_visible()
    page.goto("/timeline?id=t")
    calls = ["run_code waiting", "look_up", "refund approved by ada", "look_up", "refund waiting"]
    expect(page.locator(".call .what", has_text="tool")).to_have_text([f"tool {each}" for each in calls])
    assert shop.refunds == [17]


def test_the_work_of_another_runner_is_stopped_and_cancelled(shop, browse, picture, broken_words):
    agent = ChatAgent(MockModel(echo), name="billing", checkpointer=shop.saver)
    with Runner(agent, drain_seconds=0) as runner:
        running = runner.start("hang", thread="invoice-17", user="bob")
        runner.start("And then?", thread="invoice-17")
        runner.start(Notice("Follow up."), thread="invoice-18", user="carol", delay=3600)
        runner.schedule(Notice("Sum up."), "0 9 * * MON", timezone="Europe/Paris", thread="weekly")
        page = browse("/work")
        page.on("dialog", lambda dialog: dialog.accept())
        expect(page.get_by_role("region", name="Running")).to_contain_text("user=bob")
        assert broken_words(page) == []
        picture(page, "work")

        for label in ("run on invoice-17", "run on invoice-18", "schedule on weekly"):
            press(page, f"Cancel the {label}")
        press(page, "Stop the run on invoice-17")
        for empty in ("running", "queued", "scheduled"):
            expect(page.get_by_text(f"Nothing is {empty}.")).to_be_visible()
        assert runner.get("invoice-17", running.id).status == "stopped" and not runner.schedules()
    assert [each.text for each in agent.history("invoice-17")] == ["hang", "Once upon"]
