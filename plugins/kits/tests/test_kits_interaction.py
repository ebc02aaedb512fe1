import pickle
import runpy
import shutil
import subprocess
import sys
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import pytest

from agentcore import START, ChatAgent, Command, StateGraph, ToolCall
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.errors import ResumeError
from agentcore.func import entrypoint, task
from agentcore.runtime import get_runtime
from agentcore.testing import MockModel
from agentcore.types import RetryPolicy, interrupt
from agentcore_kits.interaction import InvalidAnswerError, Question, choose, confirm, fill
from agentcore_kits.rules import Issue, Rule, Rules

THREAD = {"configurable": {"thread_id": "t"}}


@dataclass
class Guest:
    age: int


@dataclass
class Booking:
    day: date
    guests: list[Guest]
    note: str = ""


def asking(ask, checkpointer="memory:"):
    graph = entrypoint(checkpointer)(lambda _: ask())
    [question] = graph.invoke("go", THREAD)["__interrupt__"]
    return graph, question


def refused(graph, answer, **options):
    with pytest.raises(InvalidAnswerError, match="still open") as caught:
        graph.invoke(Command(resume=answer), THREAD, **options)
    return caught.value.report.issues


@pytest.mark.parametrize(("answer", "meant"), [(True, True), (False, False), ("no", False), ("Yes", True)])
def test_a_confirmation_is_a_boolean(answer, meant):
    graph, question = asking(lambda: confirm("Pay?"))
    assert (question.value, question.response_schema) == (
        Question("confirmation", "Pay?"),
        {"type": "boolean"},
    )
    assert refused(graph, "perhaps")
    assert graph.invoke(Command(resume=answer), THREAD) is meant


def test_a_choice_is_one_of_its_options():
    graph, question = asking(lambda: choose("Size?", ["S", "M"]))
    assert question.value.options == ("S", "M") and question.response_schema["enum"] == ["S", "M"]
    assert refused(graph, "XL") == refused(graph, ["S"]) == (Issue("", "Choose one of 'S', 'M'."),)
    assert graph.invoke(Command(resume="M"), THREAD) == "M"


@pytest.mark.parametrize("options", [[], "SM", [1, 2]])
def test_a_choice_that_nobody_could_answer_is_not_asked(options):
    with pytest.raises(ValueError, match="list of texts"):
        choose("Size?", options)


def test_a_form_is_typed_and_each_of_its_faults_has_a_path():
    graph, question = asking(lambda: fill("Your booking?", Booking))
    assert question.response_schema["required"] == ["day", "guests"]

    issues = refused(graph, {"guests": [{"age": 3}, {"age": "old"}], "notes": "Cot"})
    assert [issue.path for issue in issues] == ["notes", "day", "guests[1].age"]

    answer = {question.id: {"day": "2030-01-02", "guests": [{"age": "3"}]}}
    assert graph.invoke(Command(resume=answer), THREAD) == Booking(date(2030, 1, 2), [Guest(3)])
    with pytest.raises(ResumeError, match="not open"):
        graph.invoke(Command(resume=answer), THREAD)


def test_rules_check_a_form_against_the_context():
    rules = Rules(Rule("age", lambda age, context: age >= context["least"], "is too young"))
    graph, _ = asking(lambda: fill("Who?", Guest, rules))
    assert refused(graph, {"age": 9}, context={"least": 18}) == (Issue("age", "is too young"),)
    assert graph.invoke(Command(resume={"age": 19}), THREAD, context={"least": 18}) == Guest(19)


def test_an_invalid_answer_leaves_an_earlier_one_standing():
    graph, _ = asking(lambda: (confirm("Tea?"), choose("Size?", ["S", "M"])))
    graph.invoke(Command(resume=False), THREAD)
    assert refused(graph, True)
    assert graph.invoke(Command(resume="S"), THREAD) == (False, "S")


def test_a_tools_question_is_corrected_by_the_user_and_the_model_sees_only_the_valid_answer():
    model = MockModel([ToolCall(id="1", name="choose", args={"text": "Size?", "options": ["S", "M"]}), "Ok."])
    agent = ChatAgent(model, tools=[choose])
    [question] = agent.chat("A shirt", thread="t").interrupts

    with pytest.raises(InvalidAnswerError) as caught:
        agent.chat(Command(resume={question.id: "XL"}), thread="t")
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)

    reply = agent.chat(Command(resume={question.id: "M"}), thread="t")
    assert [message.text for message in reply.messages[1:]] == ["M", "Ok."]


PROGRAM = """
import sys
from agentcore import Command
from agentcore.func import entrypoint
from agentcore_kits.interaction import choose

graph = entrypoint("sqlite:chats.db")(lambda _: choose("Size?", ["S", "M"]))
if __name__ == "__main__":
    print(graph.invoke(Command(resume={sys.argv[1]: sys.argv[2]}), {"configurable": {"thread_id": "t"}}))
"""


@pytest.mark.processes
def test_other_processes_give_an_invalid_answer_and_correct_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("shop.py").write_text(PROGRAM)
    graph = runpy.run_path("shop.py")["graph"]
    [question] = graph.invoke("go", THREAD)["__interrupt__"]

    def answer(text):
        return subprocess.run([sys.executable, "shop.py", question.id, text], capture_output=True, text=True)

    assert "InvalidAnswerError" in answer("XL").stderr
    assert graph.checkpointer.read_thread("t").interrupts == (question,)
    assert answer("M").stdout == "M\n"
    graph.checkpointer.close()


def test_a_question_of_format_1_can_be_read_and_answered(tmp_path):
    with SqliteSaver(shutil.copy(Path(__file__).parent / "fixtures/question-1.db", tmp_path)) as saver:
        [question] = saver.read_thread("t").interrupts
        assert question.value == Question("choice", "Size?", ("S", "M"), format=1)

        @entrypoint(saver)
        def order(_):
            return choose("Size?", ["S", "M"])

        assert order.invoke(Command(resume={question.id: "S"}), THREAD) == "S"


class Till:
    """Asks about an amount that changes behind the thread's back."""

    def __init__(self):
        self.amount, self.paid = 5, []

    def ask_and_pay(self):
        amount = self.amount
        if agreed := confirm(f"Pay {amount}?"):
            get_runtime().effect(f"pay {amount}", lambda: self.paid.append(amount))
        return agreed


def reply(graph, question, value):
    return graph.invoke(Command(resume={question.id: value}), THREAD)


@pytest.mark.parametrize("agrees", [True, False])
@pytest.mark.parametrize("place", ["node", "task", "subgraph"])
def test_a_changed_question_is_asked_anew(place, agrees):
    till = Till()
    work = {
        "node": till.ask_and_pay,
        "task": lambda: task(lambda: till.ask_and_pay(), name="pay")().result(),
        "subgraph": lambda: entrypoint()(lambda _: till.ask_and_pay()).invoke("go"),
    }
    graph, question = asking(work[place])
    for till.amount in (500, 5, 50):
        [anew] = reply(graph, question, True)["__interrupt__"]
        assert (anew.value.text, till.paid) == (f"Pay {till.amount}?", [])
        with pytest.raises(ResumeError, match="not open"):
            reply(graph, question, True)
        question = anew
    assert reply(graph, question, agrees) is agrees
    assert till.paid == [50] * agrees
    assert graph.replay(THREAD).departure is None


def test_a_late_answer_does_not_reach_a_question_that_was_shown_again_changed():
    till = Till()
    graph, seen = asking(till.ask_and_pay)
    assert graph.invoke(None, THREAD)["__interrupt__"] == [seen]
    till.amount = 500
    graph.invoke(None, THREAD)
    with pytest.raises(ResumeError, match="not open"):
        reply(graph, seen, True)


def test_a_yes_does_not_outlive_an_edit_of_the_state():
    builder = StateGraph(dict).add_node("ask", lambda state: {"agreed": confirm(f"Pay {state['amount']}?")})
    graph = builder.add_edge(START, "ask").compile("memory:")
    graph.invoke({"amount": 5}, THREAD)
    graph.update_state(THREAD, {"amount": 500})
    [question] = graph.invoke(Command(resume=True), THREAD)["__interrupt__"]
    assert question.value.text == "Pay 500?"


def test_a_tools_changed_question_is_asked_anew_even_after_a_later_one():
    till = Till()

    def pay() -> bool:
        return confirm(f"Pay {till.amount}?") and get_runtime().now() and confirm("Sure?")

    agent = ChatAgent(MockModel([ToolCall(id="1", name="pay"), "Ok."]), tools=[pay])
    [question] = agent.chat("Pay", thread="t").interrupts
    [question] = agent.chat(Command(resume={question.id: True}), thread="t").interrupts
    till.amount = 500
    [question] = agent.chat(Command(resume={question.id: True}), thread="t").interrupts
    assert question.value.text == "Pay 500?"


def test_a_write_ahead_of_the_question_has_not_acted_on_its_answer():
    till = Till()

    def reserve_and_pay():
        get_runtime().effect(f"reserve {till.amount}", lambda: None)
        return till.ask_and_pay()

    graph, question = asking(reserve_and_pay)
    till.amount = 500
    assert reply(graph, question, True)["__interrupt__"][0].value.text == "Pay 500?"


@pytest.mark.parametrize("then", ["pause", "retry"])
@pytest.mark.parametrize("place", ["node", "task", "subgraph"])
def test_an_answer_that_was_acted_on_stays(then, place):
    paid, faults = [], [ConnectionRefusedError()] * (then == "retry")

    def pay():
        get_runtime().effect("pay", lambda: paid.append(5))

    work = {
        "node": pay,
        "task": lambda: task(lambda: paid.append(5), name="pay")().result(),
        "subgraph": lambda: entrypoint()(lambda _: pay()).invoke("go"),
    }

    @entrypoint("memory:", retry_policy=RetryPolicy(0, jitter=False))
    def graph(_):
        if agreed := confirm(f"Pay 5? You have paid {sum(paid)}."):
            work[place]()
        if faults:
            raise faults.pop()
        return agreed, confirm("A receipt?")

    [question] = graph.invoke("go", THREAD)["__interrupt__"]
    [question] = reply(graph, question, True)["__interrupt__"]
    assert question.value.text == "A receipt?"
    assert (reply(graph, question, False), paid) == ((True, False), [5])
    assert graph.replay(THREAD).departure is None


def test_a_plain_interrupt_keeps_its_answer_whatever_it_now_asks():
    till = Till()
    graph, question = asking(lambda: interrupt(till.amount))
    till.amount = 500
    assert reply(graph, question, "yes") == "yes"


def test_a_stored_question_of_format_1_is_asked_anew_if_it_has_changed(tmp_path):
    with SqliteSaver(shutil.copy(Path(__file__).parent / "fixtures/question-1.db", tmp_path)) as saver:

        @entrypoint(saver)
        def order(_):
            return choose("Size of the hat?", ["S", "M"])

        [question] = saver.read_thread("t").interrupts
        [question] = reply(order, question, "S")["__interrupt__"]
        assert reply(order, question, "M") == "M"


@pytest.mark.parametrize("agrees", [True, False])
def test_an_answer_that_was_acted_on_allows_no_new_effect_once_its_question_has_changed(agrees):
    till = Till()
    graph, question = asking(lambda: (till.ask_and_pay(), confirm("A receipt?")))
    [question] = reply(graph, question, True)["__interrupt__"]
    till.amount = 500
    [question] = reply(graph, question, False)["__interrupt__"]
    assert (question.value.text, till.paid) == ("Pay 500?", [5])
    assert reply(graph, question, agrees) == (agrees, False)
    assert till.paid == [5] + [500] * agrees
    assert graph.replay(THREAD).departure is None
