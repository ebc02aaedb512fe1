"""Written cases: each expectation can pass and fail, and a mistake in the file names its line."""

import asyncio
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from agentcore import (
    Budget,
    BudgetError,
    ChatAgent,
    Middleware,
    ModelError,
    Prices,
    SettingError,
    ToolCall,
    ToolContext,
    Usage,
    UserBudget,
    tool,
)
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.testing import MockModel
from agentcore_evals import Case, CaseFileError, arun_cases, load_cases, run_cases, save_cases


def find(order: int, note: str = "") -> str:
    raise AssertionError("It ran.")


def pay(order: int) -> str:
    raise AssertionError("It ran.")


def call(name, **args):
    return ToolCall(id="", name=name, args=args)


SCRIPT = [[call("find", order=1), call("find", order=2, note="a b")], call("pay", order=1), "Paid in full."]
RESULTS = [{"tool": "find", "result": "Found."}, {"tool": "pay", "result": None}]
FIRST = {"tool": "find", "args": {"order": 1}}
SECOND = {"tool": "find", "has_args": {"order": 2.0}}


def difference(expect, agent=None, **settings):
    agent = agent or ChatAgent(MockModel(SCRIPT), tools=[find, pay])
    case = Case(name="case", turns=[{"say": "Go", "expect": expect}], **{"results": RESULTS, **settings})
    return run_cases(agent, [case]).cases[0].first_difference


async def is_short(reply):
    return len(reply.text) < 5


def has_no_calls(reply):
    assert len(reply.messages) == 1, "It called a tool."


@pytest.mark.parametrize(
    "expect",
    [
        {"calls": [FIRST, SECOND, "pay"]},
        {"calls": [SECOND, FIRST, "pay"]},
        {"calls": ["find", FIRST, "pay"]},
        {"calls": ["pay", SECOND, FIRST], "order": "any"},
        {"calls": [SECOND, "pay"], "other_calls": True},
        {"calls": ["pay"], "other_calls": True, "never_calls": "ship"},
        {"text": "Paid in full.", "contains": ["PAID", "full"], "lacks": "sorry", "matches": r"^Paid\b"},
        {"max_steps": 3, "max_tokens": 1000, "agent": "agent", "check": lambda reply: True},
    ],
)
def test_an_expectation_that_holds_passes(expect):
    assert difference(expect) is None


@pytest.mark.parametrize(
    ("expect", "reason"),
    [
        ({"calls": []}, "It called find(order=1), which was not expected."),
        ({"calls": [FIRST, SECOND]}, "It called pay(order=1), which was not expected."),
        ({"calls": ["pay", FIRST, SECOND]}, "It called find(order=1) where pay was expected."),
        ({"calls": [FIRST, SECOND, "pay", "pay"]}, "It did not call pay."),
        ({"calls": ["pay", FIRST], "other_calls": True}, "It did not call find(order=1)."),
        ({"calls": [FIRST, {"tool": "find", "args": {"order": 2}}]}, "declare find.note as free text"),
        ({"calls": [{"tool": "find", "args": {"order": True}}]}, "where find(order=true) was expected"),
        ({"never_calls": "pay"}, "It called pay(order=1), which it must never call."),
        ({"text": "Paid."}, 'It said "Paid in full." where "Paid." was expected.'),
        ({"contains": "refund"}, 'The answer lacks "refund"'),
        ({"lacks": "FULL"}, 'The answer has "FULL"'),
        ({"matches": r"\d"}, r"does not match \d"),
        ({"agent": "billing"}, "and not with billing"),
        ({"max_steps": 2}, "It took 3 model calls, and the limit is 2."),
        ({"max_tokens": 5}, "tokens, and the limit is 5."),
        ({"check": is_short}, "is_short failed."),
        ({"check": has_no_calls}, "has_no_calls failed. It called a tool."),
        ({"check": lambda reply: "Too rude."}, "Too rude."),
        ({"check": lambda reply: 0}, "must return True, False, None or what is wrong, not int"),
    ],
)
def test_an_expectation_that_does_not_hold_says_why(expect, reason):
    assert reason in difference(expect)


def test_an_accent_is_the_same_however_it_was_typed():
    agent = ChatAgent(MockModel("Caf\xe9"))
    assert difference({"text": "Cafe\u0301"}, agent) is None
    assert "The answer has" in difference({"lacks": "cafe\u0301"}, agent)


def test_free_text_may_be_reworded():
    calls = [FIRST, {"tool": "find", "args": {"order": 2, "note": "b a"}}, "pay"]
    assert difference({"calls": calls}, free_text="find.note") is None


def test_a_limit_on_cost_fails_when_the_price_is_unknown():
    model = MockModel({"": ["Hi.", Usage(1_000_000, 0)]})
    priced = ChatAgent(model, budget=Budget(prices=Prices(input=2, output=8)))
    assert difference({"max_cost": 2}, priced) is None
    assert difference({"max_cost": 1.5}, priced) == "Turn 1: It cost 2, and the limit is 1.5."
    assert "no known price" in difference({"max_cost": 100}, ChatAgent(model))


def test_a_case_that_raised_reports_what_it_spent():
    model = MockModel([[call("pay", order=1), Usage(1_000_000, 0)], ModelError("Down.")])
    agent = ChatAgent(model, tools=[pay], budget=Budget(prices=Prices(input=2, output=8)))
    [result] = run_cases(agent, [Case(name="case", results=RESULTS, turns=[{"say": "Go"}])]).cases
    assert (result.status, result.tokens, result.cost) == ("error", 1_000_000, 2)


def test_cases_neither_meet_nor_use_a_users_budget():
    budget = Budget(per_user=UserBudget(tokens=1000, per="day"))
    agent = ChatAgent(MockModel({"": ["Hi.", Usage(1000, 0)]}), budget=budget, checkpointer=InMemorySaver())
    assert difference({}, agent, user="ada") is None
    agent.chat("Hello", thread="t", user="ada")
    with pytest.raises(BudgetError):
        agent.chat("Hello", thread="t", user="ada")
    assert difference({}, agent, user="ada") is None


def test_structured_output_is_compared_by_the_fields_that_are_given():
    @dataclass
    class Ticket:
        title: str
        tags: list[str]

    agent = ChatAgent(MockModel(lambda request: {"title": "Login", "tags": ["web"]}), output=Ticket)
    assert difference({"output": {"tags": ["web"]}}, agent) is None
    assert 'output.tags is ["web"] where [] was expected' in difference({"output": {"tags": []}}, agent)
    assert "output.owner is missing" in difference({"output": {"owner": None}}, agent)


def test_only_the_tools_that_a_case_names_really_run():
    ran = []

    @tool(safe_to_repeat=True)
    def clear(call: ToolContext) -> str:
        ran.append(call.context)
        return "Cleared."

    agent = ChatAgent(MockModel({"Go": call("clear"), "": "Done."}), tools=[clear])
    assert difference({}, agent) == "Turn 1: The case has no result for clear(), which did not run."
    assert ran == []
    assert difference({}, agent, real_tools="clear", context={"shop": 1}) is None
    assert ran == [{"shop": 1}]


def test_a_real_tool_that_raises_fails_the_case_although_the_model_goes_on():
    assert difference({}, real_tools=["pay"]).startswith("Turn 1: It raised AssertionError: It ran.")


def test_middleware_that_tries_again_gets_the_same_answer():
    class Twice(Middleware):
        def around_tool(self, call, proceed, turn):
            return replace(proceed(call), content=proceed(call).text * 2)

    model = MockModel({"Go": call("pay", order=1), "okok": "Done."})
    agent = ChatAgent(model, tools=[pay], middleware=[Twice()])
    assert (
        difference({"calls": [{"tool": "pay", "result": "ok"}], "text": "Done."}, agent, results=[]) is None
    )


def test_a_rubric_needs_a_judge_before_any_model_is_called():
    agent = ChatAgent(model := MockModel())
    with pytest.raises(SettingError, match="has a rubric"):
        difference({"rubric": "It is polite."}, agent)
    assert model.requests == []


async def test_cases_run_at_once_up_to_the_limit_and_each_repeat_stands_alone():
    inside = most = 0
    three_inside = asyncio.Event()

    class Gate(Middleware):
        async def around_model(self, request, proceed, turn):
            nonlocal inside, most
            inside += 1
            most = max(most, inside)
            if inside == 3:
                three_inside.set()
            await three_inside.wait()
            try:
                return await proceed(request)
            finally:
                inside -= 1

    agent = ChatAgent(model := MockModel(["Yes."] * 7 + ["No."]), middleware=[Gate()])
    cases = [Case(name=name, turns=[{"say": "Hi", "expect": {"text": "Yes."}}]) for name in "ab"]
    report = await arun_cases(agent, cases, repeats=4, concurrency=3)

    assert most == 3
    assert sorted((case.passes, case.status) for case in report.cases) == [(3, "failed"), (4, "passed")]
    assert {len(request.messages) for request in model.requests} == {1}


START = "cases:\n  - name: one\n    turns:\n      - say: Hello\n"
BOMB = "a: &a [1, 1, 1, 1, 1, 1]\n" + "".join(
    f"{new}: &{new} [{', '.join(['*' + old] * 20)}]\n" for old, new in zip("abcdefg", "bcdefgh", strict=True)
)


@pytest.mark.parametrize(
    ("text", "mistake"),
    [
        (
            START + "        expect:\n          contain: Hi",
            "line 6: There is no key 'contain' here. Did you mean contains?",
        ),
        (
            START + "        expect:\n          contains:\n            - Hi\n            - 24.5",
            "line 8: contains: This takes text.",
        ),
        (START + "        expect: {contains: 24.5}", "line 5: contains: This takes text."),
        (START + "        expect:\n          matches: '('", "line 6: matches: This is no regular expression"),
        (START + "        expect:\n          max_cost: cheap", "line 6: max_cost: "),
        (
            START + "        expect:\n          calls:\n            - args: {}",
            "line 7: tool: This is missing.",
        ),
        (START + "        expect:\n          check: absent.py:check", "line 6: check: There is no file"),
        (START + "        expect:\n          contains:", "line 6: contains: "),
        (START + "        expect:\n          text:", "line 6: text: This is empty."),
        (
            START + "        approvals:\n          - {approve: a, reject: a}",
            "line 6: approvals: Name the tool",
        ),
        (START + "        say: Again", "line 5: Cannot read the YAML: the key 'say' stands twice"),
        (START + "      - expect: {}", "line 5: turns: A turn has either say:"),
        (START + "    results: [find]", "line 5: results: Say what find answers"),
        ("version:\u00a01\n" + START, "line 1: Type an ordinary space"),
        (f"```yaml\n{START}```", "line 1: Remove the Markdown code fence"),
        (START + "\tuser: ada", "line 5: Cannot read the YAML"),
        (START + "    user: \x07", "line 5: YAML takes no control character"),
        (START + "    context: !!python/name:os.getcwd ''", "line 5: Cannot read the YAML"),
        (START + "    context: !!int seven", "line 5: Cannot read the YAML"),
        (START + START.removeprefix("cases:\n"), "line 5: An earlier case is named 'one' too."),
        ("version: 2\n" + START, "line 1: version: This release reads version 1."),
        ("", "line 1: The file needs the key cases:"),
        ("cases: []", "line 1: cases: This is empty."),
        ("cases: &a [*a]", "line 1: Cannot read the YAML: it nests more than 64 deep"),
        pytest.param("cases: " + "[" * 2000, "line 1: Cannot read the YAML: it nests more", id="deep"),
        pytest.param(BOMB, "line 6: Cannot read the YAML: it has more than 2,000,000 values", id="aliases"),
    ],
)
def test_a_mistake_names_its_line(tmp_path, text, mistake):
    path = tmp_path / "cases.yaml"
    path.write_text(text)
    with pytest.raises(CaseFileError) as raised:
        load_cases(path)
    assert f"{path}, {mistake}" in str(raised.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_values_read_as_in_json_in_any_usual_encoding(tmp_path, encoding):
    text = START + "    variables: {a: no, b: 2024-05-01, c: 017, d: 12:30, e: 1.5, f: true, g: Zoë}\n"
    (tmp_path / "cases.yaml").write_text(text, encoding, newline="\r\n")
    [case] = load_cases(tmp_path / "cases.yaml")
    assert list(case.variables.values()) == ["no", "2024-05-01", "017", "12:30", 1.5, True, "Zoë"]


def test_a_saved_file_keeps_any_text_is_private_and_replaces_nothing(tmp_path):
    texts = ["no", "1e3", "null", " a\n b \n\n", "a\r\nb", "\x1b[2J", "a\x85b\u2028", "- a: #b", "😀", "<<"]
    cases = [Case(name="odd", variables={"tiny": 1e-9}, turns=[{"say": text} for text in texts])]
    path = tmp_path / "cases.yaml"
    save_cases(cases, path)
    assert (load_cases(path), path.stat().st_mode & 0o777) == (cases, 0o600)
    with pytest.raises(CaseFileError, match="may hold your edits"):
        save_cases(cases, path)


def test_a_check_is_found_beside_its_file(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))
    (tmp_path / "evals_checks.py").write_text("def is_kind(reply):\n    return 'Unkind.'")
    (tmp_path / "cases.yaml").write_text(START + "        expect: {check: 'evals_checks.py:is_kind'}")
    [result] = run_cases(ChatAgent(MockModel()), tmp_path / "cases.yaml").cases
    assert result.first_difference == "Turn 1: is_kind failed. Unkind."


NEVER = """
cases:
  - name: pays nothing
    turns:
      - say: Hi
        expect:
          never_calls:
            - find
            - {name}
"""


@pytest.mark.parametrize("name", ["pya", "Pay", "pays"])
def test_a_misspelt_tool_under_never_calls_is_a_mistake(tmp_path, name):
    (tmp_path / "cases.yaml").write_text(NEVER.format(name=name))
    model = MockModel()
    with pytest.raises(CaseFileError, match=rf"line 9: never_calls: '{name}' .* Did you mean pay\?"):
        run_cases(ChatAgent(model, tools=[find, pay]), tmp_path / "cases.yaml")
    assert not model.requests


def test_a_tool_that_the_agent_does_not_list_is_known_by_its_result(tmp_path):
    agent = ChatAgent(MockModel("Hello."), tools=lambda context: [find, pay] if context["admin"] else [])
    defaults = (
        "defaults: {context: {admin: false}, results: [{tool: find, result: 1}, {tool: pay, result: 1}]}"
    )
    (tmp_path / "cases.yaml").write_text(defaults + NEVER.format(name="pay"))
    assert run_cases(agent, tmp_path / "cases.yaml").cases[0].status == "passed"


def test_never_calls_holds_inside_an_inner_agent():
    clerk = ChatAgent(MockModel([call("pay", order=1), "Paid."]), name="clerk", tools=[pay])
    agent = ChatAgent(MockModel([call("clerk", request="Pay"), "Done."]), tools=[clerk.as_tool()])
    found = difference({"never_calls": "pay"}, agent, real_tools="clerk")
    assert found == "Turn 1: It called pay(order=1), which it must never call."


def test_a_file_of_version_1_runs():
    agent = ChatAgent(MockModel(SCRIPT), tools=[find, tool(pay, approve=True), tool(pay, name="ship")])
    [result] = run_cases(agent, Path(__file__).with_name("fixtures") / "cases-1.yaml").cases
    assert result.status == "reworded"


def test_a_limit_may_be_in_quotes(tmp_path):
    path = tmp_path / "cases.yaml"
    path.write_text('version: "1"\n' + START + '        expect: {max_steps: "3", max_cost: "0.05"}')
    [case] = load_cases(path)
    assert (case.turns[0].expect.max_steps, case.turns[0].expect.max_cost) == (3, 0.05)
