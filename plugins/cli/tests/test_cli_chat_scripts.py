"""What scripts use: --json, and approvals by id."""

import json
from pathlib import Path

import pytest

from agentcore import ChatAgent, OutcomeUnknownError, ToolCall, tool
from agentcore.testing import MockModel

SAVED = ("--tool", "bank:", "--thread", "t")


def events_of(result):
    assert all(line.isascii() and line.isprintable() for line in result.stdout.split("\n"))
    return [json.loads(line, parse_constant=pytest.fail) for line in result.stdout.splitlines()]


def test_each_event_is_a_line(chat, mock):
    Path("tools.py").write_text(
        "from agentcore import ToolContext\n"
        "def count(to: object, context: ToolContext):\n"
        "    print('noise')\n"
        "    context.progress('half', 0.5)\n"
        "    return 'done\\x7f\\x9b'\n"
    )
    call = {"tool": "count", "args": {"to": float("inf")}}
    mock({"^hi": [{"reasoning": "hm"}, call], "": ["é\x1b", {"source": "u"}, {"incomplete": True}]})
    result = chat("hi", "--json", "--tool", "tools.py")
    events = {event["type"]: event for event in events_of(result)}
    assert " ".join(events) == "reasoning usage tool_call tool_progress tool_result text source reply"
    assert events["tool_call"]["args"] == {"to": "Infinity"}
    assert events["tool_result"]["text"] == "done\x7f\x9b"
    assert (events["reply"]["text"], events["reply"]["incomplete"], result.returncode) == ("é\x1b", True, 0)


@pytest.mark.parametrize(
    ("arguments", "error", "status"),
    [
        (["fail"], "QuotaError", 1),
        (["hi", "-m", "ecko:"], "SpecError", 1),
        (["hi", "--window", "wide"], "UsageError", 2),
        (["--approve", "1"], "UsageError", 2),
        (["--approve", "1", "--args", "[]", *SAVED], "UsageError", 2),
        (["--reject", "1", "--args", "{}", *SAVED], "UsageError", 2),
        (["hi", "--approve", "1", *SAVED], "UsageError", 2),
        (["--pending", "--db", "absent.db"], "SettingError", 1),
    ],
)
def test_an_error_is_an_event_too(chat, arguments, error, status):
    result = chat("--json", *arguments)
    [event] = events_of(result)
    assert (event["type"], event["error"], result.returncode) == ("error", error, status)


@pytest.fixture
def waiting(chat):
    result = chat("pay", "--json", *SAVED)
    [approval] = events_of(result)[-1]["pending"]
    assert result.returncode == 3
    assert approval["id"] in result.stderr
    return approval["id"]


def test_a_script_lists_a_call_and_approves_it_once(chat, waiting):
    listing = chat("--pending", *SAVED)
    assert (listing.stdout, listing.returncode) == (f'{waiting} pay {{"to": "\\u001b[2Jada"}}\n', 3)
    assert [event["id"] for event in events_of(chat("--pending", "--json", *SAVED))] == [waiting]
    assert [chat("--approve", waiting, *SAVED).returncode for _ in range(2)] == [0, 1]
    assert chat("--pending", *SAVED).returncode == 0

    assert chat("pay", *SAVED).returncode == 3
    assert chat("--approve", waiting, *SAVED).returncode == 1  # The same call again is another question.
    assert Path("payments").read_text() == "paid\n"


def test_a_script_edits_a_call_and_a_bad_edit_leaves_it_waiting(chat, waiting):
    assert chat("--approve", waiting, "--args", '{"to": 1}', *SAVED).returncode == 1
    assert not Path("payments").exists()
    assert '{"to": "bob"}' in chat("--approve", waiting, "--args", '{"to": "bob"}', *SAVED).stdout


def test_a_script_rejects_with_a_reason(chat, waiting):
    assert "The reason: too much" in chat("--reject", waiting, "--reason", "too much", *SAVED).stdout
    assert not Path("payments").exists()


def test_a_script_finds_and_reconciles_a_call_that_was_cut_off(chat, mock):
    Path("wire.py").write_text(
        "import agentcore.errors as e\ndef wire():\n    raise e.OutcomeUnknownError('Lost')"
    )
    mock({"^hi": {"tool": "wire"}, "": "Sorry."})
    assert "--reconcile" in chat("hi", "--tool", "wire.py", *SAVED).stderr
    listing = chat("--pending", *SAVED)
    assert listing.returncode == 3 and "wire {} was cut off" in listing.stderr
    assert [chat("--reconcile", "It went through.", *SAVED).returncode for _ in range(2)] == [0, 1]
    assert chat("--pending", *SAVED).returncode == 0


def test_a_call_that_is_set_aside_is_shown_and_approved(chat, command):
    pay = tool(lambda to: "Not this one.", name="pay", approve=True)
    model = MockModel([ToolCall(id="1", name="pay", args={"to": "ada"}), "It waits."])
    saved = (*SAVED, "--db", "app.db")
    with ChatAgent(model, tools=[pay], checkpointer="sqlite:app.db") as agent:
        [approval] = agent.chat("Pay Ada", thread="t", may_approve=False).pending

    assert "(has approvals)" in command("threads", "list", "--db", "app.db").stdout
    assert f"(id {approval.id})" in command("threads", "show", "t", "--db", "app.db").stdout
    assert approval.id in chat("--pending", *saved).stdout
    assert [chat("--approve", approval.id, *saved).returncode for _ in range(2)] == [0, 1]
    assert Path("payments").read_text() == "paid\n"


def test_another_agents_thread_is_reconciled_and_not_continued(chat):
    def wire():
        raise OutcomeUnknownError("Lost")

    model, saved = MockModel([ToolCall(id="1", name="wire"), "Sorry.", "Hello."]), ("--db", "app.db")
    with ChatAgent(model, tools=[wire], name="shop", checkpointer="sqlite:app.db") as agent:
        agent.chat("Wire it", thread="default", user="ada")
        refused = chat("hi", *saved)
        assert refused.returncode == 1 and "belongs to the agent 'shop'" in refused.stderr
        assert chat("--pending", *saved).returncode == 3
        assert chat("--reconcile", "It went through.", *saved).returncode == 0
        assert agent.chat("Hi", thread="default", user="ada").unknown == ()


def test_what_a_tool_raised_shows_only_when_asked_for(chat, mock, monkeypatch):
    Path("tools.py").write_text("def fetch():\n    raise ValueError('sk-' + 'secret')")
    mock({"^hi": {"tool": "fetch"}, "": "Sorry."})
    assert "sk-secret" not in chat("hi", "--tool", "tools.py").stderr
    monkeypatch.setenv("AGENTCORE_DEBUG", "1")
    assert "sk-secret" in chat("hi", "--tool", "tools.py").stderr
