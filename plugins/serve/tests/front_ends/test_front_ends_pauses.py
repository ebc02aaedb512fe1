"""Approvals, questions and a page's own tools, in either protocol."""

import sys

import pytest

from agentcore import ToolCall, Toolset
from agentcore.testing import MockModel
from agentcore_code import code_mode

YES = {"approved": True}
LOCATE = {"name": "locate", "description": "Find the user.", "parameters": {"type": "object"}}
WAITS = 'refund(17): {"status":"waiting-for-review"}'


def kinds(view):
    return [each["kind"] for each in view.asked]


@pytest.mark.parametrize("reloads", [False, True])
async def test_a_user_approves_their_own_call(page, open_page, server, support, reloads):
    view = await page.send("refund 17")
    if reloads:
        page = await open_page(server)
        view = await page.load()
    assert (view.lines, kinds(view), support.effects) == (["user: refund 17", "refund(17)"], ["approval"], [])
    view = await page.answer([YES])
    assert view.lines == ["user: refund 17", "refund(17): Refunded 17.", "assistant: Done: Refunded 17."]
    assert (view.asked, view.errors, support.effects) == ([], [], ["refund 17"])


async def test_an_approval_has_its_preview_also_after_a_reload(open_page, serve, support):
    tools = Toolset(support.tools).override("refund", preview=lambda arguments: "-paid\n+refunded")
    server = await serve(support.agent(tools=tools), path="")
    [sent] = (await (await open_page(server)).send("refund 17")).asked
    [loaded] = (await (await open_page(server)).load()).asked
    assert sent["preview"] == loaded["preview"] == "-paid\n+refunded"


async def test_a_user_decides_several_calls_beside_one_that_has_run(page, open_page, server, support):
    view = await page.send("refund 17, pay 18, refund 19")
    assert view.lines[1:] == ["refund(17)", "pay(18): Paid 18.", "refund(19)"]
    assert (await (await open_page(server)).load()).lines == view.lines
    view = await page.answer([YES, {"approved": False, "reason": "Too old."}])
    assert view.lines[1:3] == ["refund(17): Refunded 17.", "pay(18): Paid 18."]
    assert view.lines[-1].endswith("Too old.")
    assert (view.errors, support.effects) == ([], ["pay 18", "refund 17"])
    assert len(view.messages) == len((await page.load()).messages)


async def test_an_approval_that_was_given_in_another_tab_pays_once(page, open_page, server, support):
    await page.send("refund 17")
    other = await open_page(server)
    await other.load()
    await page.answer([YES])
    [error] = (await other.answer([YES])).errors
    assert "not_waiting" in error
    assert support.effects == ["refund 17"]


async def test_a_new_message_withdraws_the_users_own_approval(page, support):
    await page.send("refund 17")
    view = await page.send("Never mind")
    assert (view.lines[-1], view.errors, support.effects) == ("assistant: Heard: Never mind", [], [])
    assert (await page.load()).lines[1] == "refund(17): Error: The call was not approved, and did not run."


async def test_a_call_waits_for_a_reviewer_while_the_chat_goes_on(open_page, server, support):
    page = await open_page(server, user="guest")
    view = await page.send("refund 17")
    assert (view.lines, view.asked) == (["user: refund 17", WAITS, "assistant: It waits."], [])
    assert (await page.send("Thanks")).lines[-1] == "assistant: Heard: Thanks"
    view = await page.load()
    [waiting] = view.stored["waitingForReview"]
    assert (view.lines[1], waiting["args"]) == (WAITS, {"order": "17"})

    watching = page.watch()
    agent = support.agent()
    [approval] = await agent.alist_pending()
    await agent.achat(approval.approved(by="rita"))
    assert (await watching).stored["version"] != view.stored["version"]
    view = await page.load()  # The wait ends at the first change, which may be in mid-turn.
    assert view.lines[1] == 'refund(17): {"status":"reviewed"}'
    assert view.lines[-2:] == ["refund(17): Refunded 17.", "assistant: Done: Refunded 17."]
    assert (view.stored["waitingForReview"], support.effects) == ([], ["refund 17"])


@pytest.mark.skipif(sys.version_info < (3, 11), reason="Code mode needs Python 3.11.")
async def test_a_scripts_call_is_approved_by_its_user_or_waits_for_a_reviewer(open_page, serve, support):
    script = ToolCall(id="1", name="run_code", args={"code": "pay('1')\nrefund('2')"})
    model = MockModel(lambda request: script if request.messages[-1].role == "user" else "Over.")
    server = await serve(support.agent(model=model, tools=[code_mode(support.tools)]), path="")
    page = await open_page(server)
    assert kinds(await page.send("Go")) == ["approval"]
    view = await page.answer([YES])
    assert (view.lines[-1], view.errors, support.effects) == ("assistant: Over.", [], ["pay 1", "refund 2"])
    assert (await page.send("Again")).errors == []
    page = await open_page(server)
    await page.load()
    assert (await page.answer([YES])).lines[-1] == "assistant: Over."

    guests = await open_page(server, user="guest", thread="t2")
    await guests.send("Go")
    view = await guests.load()
    assert view.lines[1].endswith('{"status":"waiting-for-review"}')
    assert [each["args"] for each in view.stored["waitingForReview"]] == [{"order": "2"}]


async def test_a_user_answers_a_tools_question(page):
    [question] = (await page.send("confirm 17")).asked
    assert question["value"] == "Where to send 17?"
    assert (await page.load()).asked == [question]
    view = await page.answer(["Oslo"])
    assert (view.lines[-1], view.asked) == ("assistant: Done: Sent to Oslo.", [])


async def test_a_page_runs_its_own_tool_and_none_of_the_servers(open_page, server, support):
    page = await open_page(server, tools=[LOCATE])
    view = await page.send("pay 17, locate 17")
    assert view.handed == [view.asked[0]["call"]]
    view = await page.answer(["Oslo"])
    assert view.lines[1:] == ["pay(17): Paid 17.", "locate(17): Oslo", "assistant: Done: Oslo"]
    assert (view.errors, support.effects) == ([], ["pay 17"])
    assert "locate" in [tool.name for tool in support.model.requests[-1].tools]
    assert len(view.messages) == len((await page.load()).messages)


async def test_a_pages_tool_can_fail(open_page, server, support):
    page = await open_page(server, tools=[LOCATE])
    await page.send("locate 17")
    await page.answer([{"error": "No signal."}])
    result = support.model.requests[-1].messages[-1]
    assert (result.status, result.text) == ("error", "Error: No signal.")


@pytest.mark.parametrize(("name", "cause"), [("pay", "has a tool named"), ("no spaces", "no spaces")])
async def test_a_bad_tool_of_a_pages_is_refused(open_page, server, support, name, cause):
    page = await open_page(server, tools=[{**LOCATE, "name": name}])
    [error] = (await page.send("Hi")).errors
    assert cause in error
    assert support.model.requests == []


async def test_a_page_answers_an_approval_and_its_own_tool_in_one_step(open_page, server, support, path):
    page = await open_page(server, tools=[LOCATE])
    await page.send("refund 17, locate 17")
    view = await page.answer([YES, "Oslo"])
    if path == "/ag-ui":  # A run ends with interrupts or with calls, so the call comes second.
        view = await page.answer(["Oslo"])
    assert view.lines[1:] == ["refund(17): Refunded 17.", "locate(17): Oslo", "assistant: Done: Oslo"]
    assert (len(view.handed), view.errors, support.effects) == (1, [], ["refund 17"])
