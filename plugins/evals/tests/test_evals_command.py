"""`agentcore test`, its reports and its exit status, and cases as pytest's tests."""

import json
import sys
import types
from pathlib import Path
from xml.etree import ElementTree

import pytest

from agentcore import Budget, ChatAgent, ModelError, Prices, ToolCall, Usage
from agentcore.testing import MockModel
from agentcore_cli import main
from agentcore_evals import CaseFileError, Report, as_tests, load_cases, run_cases

CASES = """
cases:
  - {name: greets, turns: [{say: Hello, expect: {contains: Hi}}]}
  - {name: thanks, turns: [{say: Thanks, expect: {contains: Welcome}}]}
  - {name: parts, turns: [{say: Bye, expect: {contains: Bye}}]}
"""
GOOD = {"Hello": "Hi.", "Thanks": "Welcome.", "Bye": "Bye."}
PRICED = Budget(prices=Prices(input=1, output=1))


@pytest.fixture
def app(tmp_path, monkeypatch):
    """The module `app`, in a folder with cases.yaml."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setitem(sys.modules, "app", module := types.ModuleType("app"))
    Path("cases.yaml").write_text(CASES)
    return module


@pytest.fixture
def run(app, capsys):
    def run(script, *arguments, **options):
        app.agent = ChatAgent(MockModel(script), **options)
        try:
            status = main(["test", "app:agent", *arguments])
        except SystemExit as exit:
            status = exit.code
        printed = capsys.readouterr()
        return status, printed.out + printed.err

    return run


def test_the_status_is_1_for_a_failure_and_for_a_case_that_raised(run):
    assert run(GOOD, "cases.yaml")[0] == 0
    status, out = run(
        {**GOOD, "Thanks": "No.", "Bye": ModelError("Down.")}, "cases.yaml", "--junit", "ci/r.xml"
    )

    assert status == 1
    assert "1 passed, 1 failed, 1 error." in out
    assert 'Turn 1: The answer lacks "Welcome": "No."' in out
    suite = ElementTree.parse("ci/r.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert suite.find("testcase[@name='parts']/error").get("message") == "Turn 1: It raised ModelError: Down."


def test_a_baseline_tells_what_got_worse_better_and_dearer(run):
    run({**GOOD, "Thanks": "No."}, "cases.yaml", "--json", "base.json", budget=PRICED)
    compared = ("cases.yaml", "--baseline", "base.json")

    assert run({**GOOD, "Thanks": "No."}, *compared, budget=PRICED)[0] == 0
    assert run({**GOOD, "Thanks": ModelError("Down.")}, *compared, budget=PRICED)[0] == 1
    changed = {**GOOD, "Hello": "What?", "Bye": ["Bye.", Usage(900, 100)]}
    status, out = run(changed, *compared, "--json", "-", "--repeats", "2", budget=PRICED)
    report = json.loads(out)
    assert (status, report["regressions"]) == (1, ["greets"])
    assert [case["change"] for case in report["cases"]] == ["worse", "better", "dearer"]
    assert [attempt["cost"] for attempt in report["cases"][2]["attempts"]] == [0.001, 0.001]
    assert "0 worse, 1 better, 0 dearer, 0 cheaper, 0 new, 2 not run" in run(GOOD, *compared, "-k", "than")[1]


def test_a_new_case_that_fails_is_a_regression(run):
    run(GOOD, "cases.yaml", "-k", "greets", "--json", "base.json")
    assert run({**GOOD, "Bye": "No."}, "cases.yaml", "--baseline", "base.json")[0] == 1


def test_a_baseline_of_version_1_opens(app):
    baseline = Report.load(Path(__file__).with_name("fixtures") / "report-1.json")
    report = run_cases(ChatAgent(MockModel(GOOD)), "cases.yaml").compared_with(baseline)
    assert [case.change for case in report.cases] == [None, "better", "new"]
    assert baseline.cases[0].attempts[0].verdicts[0].label == "model-labelled"


def test_every_report_calls_a_verdict_model_labelled(run):
    Path("judge.json").write_text(json.dumps({"rules": {"": '{"reason": "Kind.", "meets_rubric": true}'}}))
    Path("cases.yaml").write_text(
        "cases: [{name: kind, turns: [{say: Hello, expect: {rubric: It is kind.}}]}]"
    )
    status, out = run(
        GOOD, "cases.yaml", "--judge", "mock:judge.json", "--json", "r.json", "--junit", "r.xml"
    )

    assert status == 0
    assert "passed*" in out and "* Model-labelled by mock:judge.json" in out
    assert "passed it (model-labelled): Kind." in Path("r.xml").read_text()
    [verdict] = json.loads(Path("r.json").read_text())["cases"][0]["attempts"][0]["verdicts"]
    assert (verdict["label"], verdict["rubric"]) == ("model-labelled", "It is kind.")


def test_a_models_text_stays_text(run):
    text = "[red]x[/] :smile: </failure>]]> \x1b[2J\x9b\u202e\uffff\ud800"
    _, out = run(
        {**GOOD, "Thanks": [text], "Bye": ModelError(text)},
        "cases.yaml",
        "--junit",
        "r.xml",
        "--json",
        "r.json",
    )

    assert out.count("[red]x[/] :smile: </failure>]]>") == 2
    assert not set(out) & set("\x1b\x9b\u202e")
    assert "</failure>]]>" in ElementTree.parse("r.xml").find(".//failure").text
    assert Report.load("r.json").cases[2].status == "error"


def test_stored_threads_run_with_a_context_and_free_text_and_can_be_saved(run, app):
    noted = []

    def note(text: str) -> str:
        noted.append(text)
        return "Noted."

    def script(text):
        return {"Hello": ToolCall(id="", name="note", args={"text": text}), "": "Done."}

    options = {"tools": [note], "prompt": lambda context: context["prompt"]}
    app.context = {"prompt": "Be kind."}
    with ChatAgent(MockModel(script("A kind user")), checkpointer="sqlite:chats.db", **options) as agent:
        agent.chat("Hello", thread="t1", context=app.context)
    stored = Path("chats.db").read_bytes()
    flags = ("--from-db", "chats.db", "--context-from", "app:context")

    status, out = run(script("The user is kind"), *flags, **options)
    assert status == 1 and "declare note.text as free text" in out
    assert run(script("The user is kind"), *flags, "--free-text", "note.text", **options)[0] == 0
    assert "It did not call note" in run(script("A kind user"), *flags, "--model", "mock:", **options)[1]
    assert run([], *flags, "--save", "saved.yaml", **options)[0] == 0
    assert run(script("A kind user"), "saved.yaml", **options)[0] == 0
    assert (noted, Path("chats.db").read_bytes()) == (["A kind user"], stored)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.yaml"], "Cannot read absent.yaml"),
        (["cases.yaml", "-k", "nothing"], "no cases to run"),
        (["cases.yaml", "cases.yaml"], "Two cases are named"),
        (["cases.yaml", "--baseline", "cases.yaml"], "is no report of version 1"),
        (["cases.yaml", "--json", "cases.yaml"], "would replace"),
        (["cases.yaml", "--user", "ada"], "--user goes with --from-db"),
        (["cases.yaml", "--junit", "."], "Is a directory"),
        (["cases.yaml", "--judge", "nobody:model"], "nobody"),
        (["--from-db", "absent.db"], "no threads at absent.db"),
    ],
)
def test_bad_input_has_the_status_2_before_any_model_is_called(run, app, arguments, message):
    status, out = run(GOOD, *arguments)
    assert (status, app.agent.model.requests, Path("cases.yaml").read_text()) == (2, [], CASES)
    assert message in out


def test_a_case_that_differs_fails_its_pytest_test(app, request):
    test = as_tests(ChatAgent(MockModel({**GOOD, "Thanks": "No."})), "cases.yaml")
    greets, thanks, _ = load_cases("cases.yaml")
    test(greets, request)
    with pytest.raises(pytest.fail.Exception, match='lacks "Welcome"'):
        test(thanks, request)


def test_a_misspelt_tool_stops_the_command_and_fails_under_pytest(run, request, app):
    Path("cases.yaml").write_text(CASES.replace("contains: Bye", "never_calls: refnd"))
    status, printed = run(GOOD, "cases.yaml", "-k", "greets")
    assert status == 2 and "line 5: never_calls: 'refnd'" in printed

    with pytest.raises(CaseFileError, match="line 5: never_calls: 'refnd'"):
        as_tests(app.agent, "cases.yaml")(load_cases("cases.yaml")[0], request)
