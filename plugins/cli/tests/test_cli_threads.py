import io
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType

import pytest

from agentcore import ChatAgent
from agentcore.checkpoint.sqlite import SqliteSaver

LANGGRAPH = Path(__file__).parents[3] / "agentcore-core/tests/journal/fixtures/langgraph.db"
FIRST_CHAT = Path(__file__).parents[3] / "agentcore-core/tests/agent/fixtures/chat-v1.db"

APP = """
import dataclasses, pathlib, time
from agentcore.graph import START, StateGraph

@dataclasses.dataclass
class UnpaidBill:
    cents: int

def transfer():
    pathlib.Path("started").touch()
    time.sleep(60)

def pay(state, runtime):
    return {"receipt": runtime.effect("transfer", transfer) if state.get("pays") else None}

builder = StateGraph(dict).add_node("bill", lambda _: {"invoice": UnpaidBill(950)}).add_node(pay)
graph = builder.add_edge(START, "bill").add_edge("bill", "pay").compile("sqlite:app.db")

def run(input, thread="t", **metadata):
    print(graph.invoke(input, {"configurable": {"thread_id": thread}, "metadata": metadata})["receipt"])
"""


@pytest.fixture
def app():
    Path("app.py").write_text(APP)

    def app(call):
        """Runs the call as the application would, and then forgets its module."""
        module = ModuleType("app")
        with pytest.MonkeyPatch.context() as process, redirect_stdout(io.StringIO()) as printed:
            process.setitem(sys.modules, "app", module)
            exec(APP, vars(module))
            with module.graph.checkpointer:
                exec(call, vars(module))
        return printed.getvalue()

    return app


@pytest.fixture
def threads(command):
    """Runs an action that must succeed, and gives its JSON."""

    def threads(*arguments, db="app.db"):
        result = command("threads", *arguments, "--db", db, "--json")
        assert (result.returncode, result.stderr) == (0, "")
        return [json.loads(line) for line in result.stdout.splitlines()]

    return threads


def test_a_saved_chat_is_listed_and_shown_without_options(command):
    command("chat", "hello", "--thread", "greeting")
    assert command("threads", "list").stdout.split()[::3] == ["finished", "greeting"]
    assert '    - {"role": "user", "content": "hello"' in command("threads", "show", "greeting").stdout


def test_a_threads_agent_and_user_are_listed_and_shown(command, threads):
    with ChatAgent("mock:", name="shop", checkpointer="sqlite:app.db") as agent:
        agent.chat("Hi", thread="t", user="ada\nstatus: x", metadata={"plan": "pro"})

    for [data] in (threads("list"), threads("show", "t")):
        assert (data["agent"], data["user"]) == ("shop", "ada\nstatus: x")
    listed, shown = (
        command("threads", *action, "--db", "app.db").stdout for action in (["list"], ["show", "t"])
    )
    assert listed.endswith('t  agent="shop"  user="ada\\nstatus: x"  {"plan": "pro"}\n')
    assert 'agent:    shop\nuser:     ada\\nstatus: x\nmetadata: {"plan": "pro"}\n' in shown


def test_an_erased_threads_lines_leave_the_history_of_the_terminal(chat, threads, monkeypatch):
    Path("notes.txt").write_text("Notes")
    chat("fail", "--db", "app.db")  # The next message withdraws it.
    chat("My PIN is 1234", "--attach", "notes.txt", "--db", "app.db")
    chat("Hello", "--db", "app.db", "--thread", "other")
    lines = [
        json.dumps({"version": 1, "text": text}) for text in ("fail", "My PIN is 1234 ", "Hello", "/new")
    ]
    Path("lines").write_text("\n".join(lines))
    monkeypatch.setenv("AGENTCORE_HISTORY", "lines")

    threads("erase", "default")
    assert Path("lines").read_text().splitlines() == lines[2:]


def test_threads_are_listed_by_status_and_metadata(app, threads):
    app("run({}, 'a', user='ada', n=7); run({}, 'b', user='bob', n='7'); run({}, 'c', user='ada', n=True)")

    def listed(*filters):
        return "".join(each["thread_id"] for each in threads("list", *filters, db="sqlite:app.db"))

    assert listed("--status", "Finished", "--metadata", "user=ada") == "ca"
    assert (listed("--metadata", "n=7"), listed("--metadata", "n=true"), listed("--status", "paused")) == (
        "ba",
        "c",
        "",
    )


def test_a_killed_run_shows_as_crashed_and_is_reconciled(app, threads, run):
    with subprocess.Popen([sys.executable, "-Bc", "from app import run; run({'pays': True})"]) as process:
        try:
            while not Path("started").exists():
                assert process.poll() is None
                time.sleep(0.01)
            [live] = threads("show", "t")
        finally:
            process.kill()
    assert (live["status"], live["unknown_effects"]) == ("running", [])
    assert [each["thread_id"] for each in threads("list", "--status", "crashed")] == ["t"]
    assert [each["thread_id"] for each in threads("list", "--unknown")] == ["t"]
    # In a process of its own, which has never seen the application's classes.
    crashed = json.loads(run("threads", "show", "t", "--db", "app.db", "--json").stdout)
    assert crashed["values"]["invoice"] == {"class": "app:UnpaidBill", "data": {"cents": 950}}
    assert (crashed["next"], crashed["unknown_effects"][0]["key"]) == (["pay"], "transfer")

    threads("reconcile", "t", "transfer", "--done", '{"id": 7}', "--by", "ada")
    assert app("run(None)") == "{'id': 7}\n"
    with SqliteSaver("app.db") as saver:
        assert [effect.reconciled_by for effect in saver.read_effects("t")] == ["ada"]


def test_stored_text_cannot_steer_the_terminal_or_forge_a_line(app, command):
    text = "a\x1b[2J\x9b\u202e\r\nforged"
    app(f"run({{{text!a}: {text!a}}}, {text!a}, note={text!a})")
    for arguments in (["list"], ["show", text], ["show", text, "--json"], ["verify"]):
        shown = command("threads", "--db", "app.db", *arguments).stdout
        assert "forged" in shown and "\nforged" not in shown
        assert shown.replace("\n", "").isprintable()


def test_a_thread_is_exported_pruned_erased_and_brought_back(app, threads):
    app("run({})")
    [exported] = threads("export", "t", "t.jsonl")
    assert threads("prune", "t")[0]["dropped"] > 0
    assert threads("verify", "t", "--head", exported["head"])[0]["proof"] == exported["proof"]
    threads("erase", "t")
    assert threads("list") == []
    assert (
        threads("import", "t.jsonl")
        == threads("verify")
        == threads("import", "t.jsonl", db="new.db")
        == [exported]
    )


def test_verify_goes_on_past_a_damaged_thread(app, command):
    app("run({}, 'sound'); run({}, 'damaged')")
    with SqliteSaver("app.db") as saver:
        first, _, *rest = saver.read_records("damaged")
        saver.replace_records("damaged", [first, *rest])
    result = command("threads", "verify", "--db", "app.db")
    assert (result.returncode, result.stdout.split(":")[0]) == (1, "sound is sound")
    assert result.stderr.startswith("error: Record 2 of thread 'damaged' is missing.")


def test_replay_says_where_changed_code_departs(app, command, threads):
    app("run({})")
    assert "t replays as recorded" in command("threads", "replay", "t", "app:graph").stdout
    Path("app.py").write_text(APP.replace("(950)", "(95)"))
    result = command("threads", "replay", "t", "app:graph")
    assert (result.returncode, result.stdout.partition(":")[0]) == (1, "t departs at step 1 (bill)")


def test_a_replay_of_no_steps_does_not_pass(app, command, threads):
    app("run({})")
    threads("prune", "t")
    result = command("threads", "replay", "t", "app:graph")
    assert result.returncode == 1 and "no recorded step" in result.stdout


def test_a_chat_agent_replays_from_the_chats_file(command):
    command("chat", "hello", "--thread", "t", "-m", "mock:")
    Path("bot.py").write_text("import agentcore\nagent = agentcore.ChatAgent('mock:')")
    result = command("threads", "replay", "t", "bot:agent")
    assert "t replays as recorded" in result.stdout and not result.stderr

    shutil.copy(FIRST_CHAT, "old.db")
    result = command("threads", "replay", "t", "bot:agent", "--db", "old.db")
    assert "A changed prompt, model or set of tools does not show" in result.stderr


def test_langgraphs_threads_are_imported_and_the_rest_listed(command, threads):
    result = command(
        "threads", "import", "--langgraph", shutil.copy(LANGGRAPH, "."), "--db", "app.db", "--metadata=user"
    )
    assert "imported  chat\n" in result.stdout and "left      paused: it is paused." in result.stdout
    left = sum(line.startswith("left ") for line in result.stdout.splitlines())
    assert result.returncode == 1
    assert result.stderr == f"error: {left} of 10 threads were left. The others are imported.\n"
    assert "hi" in json.dumps(threads("show", "chat")[0]["values"]["messages"][0])
    assert threads("show", "chat")[0]["metadata"] == {"user": "ada"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["list"], "There are no threads at"),
        (["list", "--db", "typo.db"], "There are no threads at typo.db"),
        (["list", "--db", "sqlite:typo.db"], "There are no threads at typo.db"),
        (["list", "--db", "sqlight:app.db"], "'sqlite'"),
        (["list", "--db", "app.py"], "not a database"),
        (["import", "app.py"], "not an exported thread"),
        (["import", "--langgraph", "typo.db", "--db", "new.db"], "no such file"),
        (["show", "nope", "--db", "app.db"], "no thread 'nope'"),
        (["erase", "nope", "--db", "app.db"], "nothing was erased"),
        (["export", "t", "app.db", "--db", "app.db"], "it exists"),
        (["export", "t", "app.db", "--overwrite", "--db", "app.db"], "it is a database"),
        (["list", "--db", "postgresql+psycopg://ann:hunter2@/db"], "looks like a server's address"),
        (["show", "t", "--db", "dbname=db password=hunter2"], "looks like a server's address"),
        (["export", "t", "typo/t.jsonl", "--db", "app.db"], "No such file or directory"),
        (["reconcile", "t", "transfer", "--done", "null", "--db", "app.db"], "It has none"),
        (["replay", "t", "app"], "MODULE:ATTRIBUTE"),
        (["replay", "t", "typo:graph"], "There is no module typo"),
        (["replay", "t", "app:builder"], "Name a compiled graph"),
    ],
)
def test_a_mistake_is_one_line_and_creates_nothing(app, command, arguments, message):
    app("run({})")

    def files():
        return {name for name in os.listdir() if not name.startswith("app.db")}

    before, result = files(), command("threads", *arguments)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert message in result.stderr and "hunter2" not in result.stderr
    assert files() == before
