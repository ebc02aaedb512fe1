"""Stored threads as cases: they go as recorded, a departure is found, and nothing runs or is written."""

import json
import sqlite3
from contextlib import closing, suppress
from dataclasses import dataclass, replace

import pytest

from agentcore import (
    Attachment,
    ChatAgent,
    ContextWindow,
    Middleware,
    ModelError,
    Notice,
    OutcomeUnknownError,
    SettingError,
    Tool,
    ToolCall,
    ToolContext,
    ToolError,
    tool,
)
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.graph import START, StateGraph
from agentcore.testing import MockModel
from agentcore_evals import cases_from_threads, load_cases, run_cases, save_cases


def obey(request):
    """Makes the calls that the user lists, as in "refund 17, look_up 18", and reports what comes back."""
    last = request.messages[-1]
    words = [each.split() for each in last.text.split(", ")]
    if last.text == "fail":
        raise ModelError("The model is down.")
    if last.role == "user" and all(len(each) == 2 and each[1].isdigit() for each in words):
        # A local model numbers the calls of each reply afresh.
        return [ToolCall(id=str(id), name=name, args={"order": int(n)}) for id, (name, n) in enumerate(words)]
    return [f"I saw: {last.text} {len(last.parts)}"]


class Shop:
    def __init__(self, folder):
        self.ran = []
        self.db = folder / "chats.db"
        self.saver = SqliteSaver(self.db)

        @tool(approve=True, once_per="order")
        def refund(order: int) -> str:
            self.ran.append(("refund", order))
            return f"Paid {order}, as payment {len(self.ran)}."

        @tool(safe_to_repeat=True)
        def look_up(order: int) -> object:
            self.ran.append(("look_up", order))
            if order == 404:
                raise ToolError("There is no such order.")
            if order == 7:
                return ["A photo", Attachment.from_url("https://shop.example/7.png")]
            return {"order": order, "visit": len(self.ran)}

        def ship(order: int) -> str:
            self.ran.append(("ship", order))
            raise OutcomeUnknownError("The carrier hung up.")

        self.refund = refund
        self.tools = [refund, look_up, ship]

    def agent(self, script=obey, **options):
        return ChatAgent(MockModel(script), **{"tools": self.tools, "checkpointer": self.saver, **options})

    def dump(self):
        with closing(sqlite3.connect(self.db)) as db:
            return list(db.iterdump())

    def test(self, agent, cases=None, **settings):
        """The result of the one stored thread. No tool may run for it, and no row may change."""
        before = (list(self.ran), self.dump())
        [result] = run_cases(agent, cases or cases_from_threads(agent, self.db), **settings).cases
        assert (self.ran, self.dump()) == before
        return result


@pytest.fixture
def shop(tmp_path):
    shop = Shop(tmp_path)
    with shop.saver:
        yield shop


def say(agent, *texts, **options):
    for text in texts:
        reply = agent.chat(text, thread="t", **options)
    return reply


def repeated_look_ups(agent):
    say(agent, "look_up 1", "look_up 1", "look_up 2, look_up 1", "look_up 404", "look_up 7", "nothing 1")


def approval(agent):
    agent.approve(say(agent, "refund 17").pending[0])
    say(agent, "refund 17")


def edit(agent):
    agent.approve(say(agent, "refund 17").pending[0], args={"order": 18})


def one_of_two_rejected(agent):
    first, second = say(agent, "refund 17, look_up 1, refund 18").pending
    agent.approve(second)
    agent.reject(first, "Too late.")


def waiting(agent):
    say(agent, "look_up 1, refund 17")


def withdrawn(agent):
    say(agent, "refund 17", "Never mind")


def set_aside(agent):
    first, second, _ = say(agent, "refund 17, refund 18, refund 19", "refund 17", may_approve=False).pending
    agent.reject(second, "Too late,\nI fear.")
    agent.approve(first, args={"order": 20})


def cut_off(agent):
    agent.reject(say(agent, "ship 1", "ship 1").pending[0])


def notice_and_attachment(agent):
    say(agent, Notice("Say hello."))
    say(agent, "What is this?", attachments=[Attachment.from_url("https://shop.example/1.png")])


CHATS = [repeated_look_ups, approval, edit, one_of_two_rejected, waiting, withdrawn, set_aside, cut_off]


@pytest.mark.parametrize("chat", [*CHATS, notice_and_attachment])
def test_an_unchanged_agent_goes_as_recorded_also_from_a_saved_file(shop, tmp_path, chat):
    agent = shop.agent()
    chat(agent)
    cases = cases_from_threads(agent, shop.db)
    save_cases(cases, tmp_path / "cases.yaml")

    assert load_cases(tmp_path / "cases.yaml") == cases
    assert shop.test(agent, cases, exact=True).first_difference is None
    assert not any(turn.approve_all for turn in cases[0].turns)


class Rewrites(Middleware):
    def around_tool(self, call, proceed, turn):
        if call.args["order"] == 13:
            raise ToolError("Not that one.")
        result = proceed(replace(call, args={"order": call.args["order"] + 100}))
        return replace(result, content=f"<{result.text}>")


@pytest.mark.parametrize("chat", [repeated_look_ups, approval, one_of_two_rejected, waiting, set_aside])
def test_middleware_changes_each_call_and_result_once(shop, chat):
    agent = shop.agent(middleware=[Rewrites()])
    chat(agent)
    assert shop.test(agent, exact=True).first_difference is None


@pytest.mark.parametrize("chat", [repeated_look_ups, approval, one_of_two_rejected, waiting])
def test_a_pruned_thread_is_still_a_case(shop, chat):
    agent = shop.agent()
    chat(agent)
    shop.saver.prune_thread("t")
    assert shop.test(agent, exact=True).first_difference is None


def test_the_turns_that_a_window_has_dropped_are_in_the_case(shop):
    agent = shop.agent(window=ContextWindow(high=400, low=300))
    reply = say(agent, *(f"look_up {order}" for order in range(10, 20)))
    assert len(reply.history) < 40
    assert len(cases_from_threads(agent, shop.db)[0].turns) == 10
    assert shop.test(agent).status == "passed"


@pytest.mark.parametrize("has_reader", [False, True])
def test_a_result_that_was_cut_reads_as_it_did(shop, has_reader):
    tools = [*shop.tools, Tool(lambda: "", name="read_rest", reads_results=has_reader)]
    agent = shop.agent(tools=tools, max_tool_output=10)
    assert "left out" in say(agent, "look_up 1").text
    assert shop.test(agent, exact=True).first_difference is None


def test_a_turn_that_failed_in_the_record_may_now_be_answered(shop):
    with suppress(ModelError):
        say(shop.agent(), "fail")
    cases = cases_from_threads(shop.agent(), shop.db, status="failed")
    assert shop.test(shop.agent("Hello."), cases).status == "passed"
    assert (
        shop.test(shop.agent(), cases).first_difference == "Turn 1: It raised ModelError: The model is down."
    )


def calls(name, **args):
    return {"^Hello": "Hi.", "^look_up": ToolCall(id="", name=name, args=args), "": "Done."}


@pytest.mark.parametrize(
    ("script", "difference"),
    [
        (calls("look_up", order=2), "It called look_up(order=2) where look_up(order=1) was expected."),
        (calls("ship", order=1), "It called ship(order=1) where look_up(order=1) was expected."),
        ("Hi.", "It did not call look_up(order=1)."),
        (calls("look_up"), 'It did not call look_up(order=1). Its try was refused: "Error: Bad arguments'),
    ],
)
def test_the_first_difference_is_reported_and_a_call_that_the_record_lacks_never_runs(
    shop, script, difference
):
    say(shop.agent(), "Hello", "look_up 1", "look_up 2")
    result = shop.test(shop.agent(script))
    assert result.status == "failed"
    assert result.first_difference.startswith(f"Turn 2: {difference}")


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        ({"needs_approval": False}, "Turn 1: It asked for no approval of refund(order=17)."),
        ({"once_per": None}, "Turn 2: refund(order=17) waits for approval, which was not expected."),
    ],
)
def test_a_tool_that_has_lost_a_safeguard_fails(shop, change, difference):
    approval(shop.agent())
    assert shop.test(shop.agent(tools=[replace(shop.refund, **change)])).first_difference == difference


def test_a_second_payment_is_not_answered_with_the_record_of_its_refusal(shop):
    refund = replace(shop.refund, needs_approval=False)
    say(shop.agent(tools=[refund]), "refund 17", "refund 17")
    result = shop.test(shop.agent(tools=[replace(refund, once_per=None)]))
    assert (
        result.first_difference == "Turn 2: The case has no result for refund(order=17), which did not run."
    )


def test_a_call_that_middleware_refused_fails_once_it_gets_through(shop):
    say(shop.agent(middleware=[Rewrites()]), "look_up 13")
    assert "no result for look_up(order=13)" in shop.test(shop.agent()).first_difference


def test_a_call_that_middleware_now_refuses_is_no_mere_rewording(shop):
    say(shop.agent(), "look_up 13")
    result = shop.test(shop.agent(middleware=[Rewrites()]))
    assert (
        result.first_difference == 'Turn 1: look_up(order=13) did not reach its tool: "Error: Not that one."'
    )


def test_a_tool_that_is_gone_fails(shop):
    say(shop.agent(), "look_up 1")
    assert "There is no tool named 'look_up'" in shop.test(shop.agent(tools=[shop.refund])).first_difference


def test_a_tool_that_calls_tools_runs_none_for_real(shop):
    async def settle(order: int, call: ToolContext) -> str:
        return (await call.call_tools([("refund", {"order": order})]))[0]

    agent = shop.agent(tools=[replace(tool(settle), safe_to_repeat=True, callees=[shop.refund])])
    agent.approve(say(agent, "settle 17").pending[0])
    [case] = cases_from_threads(agent, shop.db)
    opened = case.model_copy(update={"real_tools": ["settle"]})

    assert shop.ran == [("refund", 17)]
    assert shop.test(agent).status == "passed"
    assert "no result for refund(order=17)" in shop.test(agent, [opened]).first_difference


def test_handoffs_inner_agents_and_chosen_tools_go_as_recorded(shop):
    asks = {"^Ask": ToolCall(id="", name="clerk", args={"request": "refund 17"}), "": "Asked."}
    clerk = shop.agent(name="clerk", checkpointer=None)
    billing = ChatAgent(MockModel(asks), name="billing", tools=lambda context: [clerk.as_tool()])
    desk = shop.agent(ToolCall(id="", name="transfer_to_billing"), tools=[], handoffs=[billing])
    say(desk, "Hello")
    desk.approve(say(desk, "Ask the clerk").pending[0])

    assert shop.ran == [("refund", 17)]
    assert shop.test(desk).status == "passed"


def test_other_words_pass_unless_the_judge_or_exact_says_otherwise(shop):
    say(shop.agent("You have ten days."), "Hello", "Again")
    agent = shop.agent("Ten days are left.")
    result = shop.test(agent)
    assert (result.status, len(result.attempts[0].rewordings)) == ("reworded", 2)
    assert result.first_difference == 'Turn 1: It said "Ten days are left." in place of "You have ten days.".'
    assert shop.test(agent, exact=True).status == "failed"
    assert shop.test(shop.agent(" ")).first_difference == "Turn 1: It gave no answer."

    judge = MockModel(
        [{"reason": "Alike.", "meets_rubric": True}, {"reason": "Curt.", "meets_rubric": False}]
    )
    assert shop.test(agent, judge=judge).first_difference.endswith("failed it (model-labelled): Curt.")
    asked = json.loads(judge.requests[0].messages[-1].text)
    assert asked["rubric"].endswith("You have ten days.")
    assert asked["conversation"][-1]["text"] == "Ten days are left."


def test_structured_output_must_be_the_same_except_for_its_free_text(shop):
    @dataclass
    class Ticket:
        summary: str
        priority: int

    def agent(summary, priority):
        return shop.agent([{"summary": summary, "priority": priority}], output=Ticket)

    say(agent("No login", 1), "Help")
    [case] = cases_from_threads(shop.agent(), shop.db)
    loose = [case.model_copy(update={"free_text": ["output.summary"]})]

    assert "output.summary is" in shop.test(agent("Login fails", 1)).first_difference
    assert shop.test(agent("Login fails", 1), loose).status == "passed"
    assert shop.test(agent("No login", 3), loose).first_difference.endswith(
        "priority is 3 where 1 was expected."
    )


def test_threads_are_picked_by_user_metadata_status_and_id(shop):
    agent = shop.agent()
    agent.chat("Hello", thread="a", user="ada", metadata={"plan": "pro", "seats": 7})
    agent.chat("refund 1", thread="b", user="bob", metadata={"plan": "pro"})
    agent.chat("Hello", thread="c", user="bob")
    shop.agent(name="other").chat("Hello", thread="others")
    shop.saver.ensure_thread("unbegun", {})
    graph = StateGraph(dict).add_node("step", lambda state: state).add_edge(START, "step").compile(shop.saver)
    graph.invoke({"messages": ["Hello"]}, {"configurable": {"thread_id": "graph"}})

    def picked(**choice):
        return "".join(case.name for case in cases_from_threads(agent, shop.db, **choice))

    assert [picked(), picked(limit=2), picked(user="bob"), picked(status="paused")] == [
        "cba",
        "cb",
        "cb",
        "b",
    ]
    assert [picked(metadata={"plan": "pro"}), picked(metadata={"seats": "7"})] == ["ba", "a"]
    assert picked(threads=["a"]) == "a"
    with pytest.raises(SettingError, match="no chat 'others'"):
        picked(threads=["a", "others"])


def test_a_damaged_thread_fails_and_the_others_run(shop):
    agent = shop.agent()
    agent.chat("Hello", thread="whole")
    agent.chat("Hello", thread="damaged")
    with closing(sqlite3.connect(shop.db)) as db, db:
        db.execute("UPDATE agentcore_records SET body = x'00' WHERE thread = 'damaged' AND sequence = 2")

    damaged, whole = run_cases(agent, cases_from_threads(agent, shop.db)).cases
    assert (damaged.status, whole.status) == ("error", "passed")
    assert damaged.first_difference.startswith("The thread cannot be read.")


def test_a_message_that_an_outage_left_unanswered_is_no_regression():
    def track(order: int) -> str:
        return "On its way."

    saver = InMemorySaver()
    down = ChatAgent(MockModel(["Hello.", ModelError("Down."), ModelError("Down.")]), checkpointer=saver)
    down.chat("Hi", thread="later")
    for thread in ("later", "first"):
        with pytest.raises(ModelError):
            down.chat("Where is 17?", thread=thread)
    rules = {"Where": ToolCall(id="", name="track", args={"order": 17}), "": "Hello."}
    agent = ChatAgent(MockModel(rules), tools=[track])

    report = run_cases(agent, cases_from_threads(agent, saver))

    assert [(case.name, case.status) for case in report.cases] == [("later", "passed")]
    assert [len(case.turns) for case in cases_from_threads(agent, saver, status="failed")] == [1, 2]
