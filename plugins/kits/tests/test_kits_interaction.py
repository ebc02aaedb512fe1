import pickle
import runpy
import shutil
import subprocess
import sys
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import pytest

from agentcore import ChatAgent, Command, ToolCall
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.errors import ResumeError
from agentcore.func import entrypoint
from agentcore.testing import MockModel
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
