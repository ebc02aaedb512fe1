"""The chat as it looks on a terminal that can draw."""

import re
import threading
from pathlib import Path

import pytest

from agentcore.testing import MockModel, MockServer

TOOLS = """
import os, time
from agentcore import ToolContext, tool

def work(context: ToolContext) -> str:
    context.progress("halfway\\x1b]0;x\\x07", 0.5)
    while not os.path.exists("go"):
        time.sleep(0.01)
    print("[red]printed\\x1b]0;x\\x07")
    return "worked\\x1b]0;x\\x07"

@tool(approve=True)
def pay(to: str, amount: int = 1) -> str:
    with open("payments", "a") as payments:
        payments.write(f"{to} {amount}\\n")
    return "Paid."
"""


@pytest.fixture(autouse=True)
def tools(home):
    Path("tools.py").write_text(TOOLS)


def test_a_reply_taller_than_the_screen_streams_and_is_left_once(emulator):
    seen = threading.Event()
    code = [f"line_{n} = {n}" for n in range(40)]

    def reply(request):
        yield "# Title\n\nSome **bold** text.\n\n```python\n"
        yield from (f"{line}\n" for line in code[:30])
        seen.wait(60)
        yield from (f"{line}\n" for line in code[30:])
        yield "```\nThe end."

    with MockServer(MockModel(reply)) as server:
        screen = emulator("-m", "openai:test", "--option", f"base_url={server.url}", "--option", "api_key=k")
        screen.wait("", then=">")
        screen.type("hi\r")
        screen.wait("line_29")
        screen.type("\r\r")  # Echoed, these would push the foot out of place.
        seen.set()
        screen.wait("tokens in", then=">")
    shown = screen.lines[screen.lines.index("> hi") + 1 :]
    assert shown[:47] == ["Title", "", "Some bold text.", "", *code, "", "The end.", ""]
    assert b"\x1b[1mbold" in screen.received


def test_tools_show_as_they_run_and_nothing_steers_the_terminal(emulator, mock):
    evil = "\x1b]0;x\x07\x9b\u202e"
    calls = [{"reasoning": f"hm{evil}"}, {"tool": "work"}, {"tool": f"x{evil}", "args": {evil: evil}}]
    answer = f"{evil} [a](http://a.test/{evil}) <http://a.test/%1b%5d> &#27;&#x202e; `{evil}`"
    mock({"^hi": calls, "": [answer, {"source": f"http://s.test/{evil}", "title": evil}]})
    screen = emulator("--tool", "tools.py")
    screen.wait("Tools: work, pay", then=">")
    screen.type("hi\r")
    screen.wait("work: halfway\\x1b]0;x\\x07 (50%)")
    Path("go").touch()
    screen.wait("tokens in", then=">")
    screen.enter("/history", "user: hi")
    for text in ("(reasoned in", "[work {}]", "[red]printed\\x1b", "[work: worked\\x1b", "Source: "):
        assert text in screen.text
    assert "halfway" not in screen.text
    assert not re.search("\x1b]|[\x07\x9b\u202e]", screen.received.decode())


def test_a_plan_stays_on_the_screen_line_by_line(emulator, mock):
    steps = [{"text": "Read", "status": "done"}, {"text": "[red]Fix\x1b]0;x\x07"}]
    mock({"^hi": {"tool": "update_plan", "args": {"steps": steps}}, "": "Done."})
    screen = emulator("--tool", "plan:")
    screen.wait("", then=">")
    screen.type("hi\r")
    screen.wait("tokens in", then=">")
    assert screen.lines[screen.lines.index("[x] Read") + 1] == "[ ] [red]Fix\\x1b]0;x\\x07"


def test_a_call_is_edited_or_rejected_and_keys_typed_early_decide_nothing(emulator, mock):
    call = {"tool": "pay", "args": {"to": "ada\u200b", "amount": 5}}
    mock({"^pay": call, "reason: too much": "Understood.", "": "Done."})
    screen = emulator("--tool", "tools.py")
    screen.wait("", then=">")
    screen.type("pay\ry\r")
    screen.wait('Approval needed: pay {"to": "ada\\u200b", "amount": 5}', then="Run it?")
    screen.type("e\r")
    screen.wait("", then='Arguments: {"to": "ada\\u200b", "amount": 5}')
    screen.type('\x15{"to": 1}\r')
    screen.wait("error: Bad arguments", then="Arguments:")
    screen.type('\x15{"to": "bob"}\r')
    screen.wait('Edited: pay {"to": "bob"}', then="Run it?")
    assert not Path("payments").exists()
    screen.enter("y", "Done.")

    screen.type("pay again\r")
    screen.wait("> pay again\n[pay", then="Run it?")
    screen.type("\x03")
    screen.wait("(stopped)", then=">")
    screen.type("/retry\r")
    screen.wait("> /retry\nApproval", then="Run it?")
    screen.enter("n too much", "Understood.")
    assert Path("payments").read_text() == "bob 1\n"


def test_ctrl_c_stops_a_reply_or_a_tool_and_the_chat_goes_on(emulator, mock):
    mock({"^slow": ["So far", {"delay": 600}], "^work": {"tool": "work"}, "": "Still here."})
    screen = emulator("--tool", "tools.py")
    screen.wait("", then=">")
    screen.type("slow\r")
    screen.wait("So far")
    screen.type("\x03")
    screen.wait("> slow\nSo far\n(stopped)", then=">")
    screen.type("work\r")
    screen.wait("halfway")
    screen.type("\x03")
    screen.wait("[work {}]\n(stopped)", then=">")
    screen.enter("hi", "work {} was cut off")
    screen.enter("/reconcile It worked.", "Recorded")
    screen.enter("/reconcile", "No call is known")
    screen.enter("/history", "tool: It worked.")
    screen.type("\x04")
    assert screen.process.wait(60) == 0


def test_slash_commands(emulator):
    Path("script.json").write_text('{"script": [{"error": "QuotaError"}, "First.", "Second."]}')
    Path("my notes.txt").write_text("tea")
    screen = emulator("-m", "mock:script.json", "--no-save")
    screen.wait("", then=">")
    screen.enter("one", "error: ")
    screen.enter("/retry", "First.")
    screen.enter("/retry", "Second.")
    screen.enter("/usage", "Since the start: 10 tokens in, 2 out")
    screen.enter("/model ecko:", "Did you mean")
    screen.enter("/model echo:", "Model: echo:")
    screen.enter("/etc/hosts", "one|Second.|/etc/hosts")
    screen.enter("/thread", "(4 messages, not saved)")
    first = re.findall(r"Thread: (\S+)", screen.text)[-1]
    screen.enter("/new", "(0 messages, not saved)")
    screen.enter("/attach 'my notes.txt'", "next message: 1")
    screen.enter("//new", '/new\n<file name="my notes.txt">\ntea\n</file>')
    screen.enter(f"/thread {first}", f"/thread {first}\nThread: {first} (4 messages")
    screen.enter("/history 2", "2\nuser: /etc/hosts\nassistant: one|")
    screen.enter("/nope", "There is no command /nope")
    screen.type("/he\t")
    screen.wait("", then="> /help")
    screen.enter("", "/quit  ")
    screen.type("/quit\r")
    assert screen.process.wait(60) == 0
    assert not Path("state").exists() and not Path("data").exists()


def test_an_unsaved_chat_is_saved_under_a_name_with_its_waiting_call(emulator, chat, command):
    chat("hi", "--thread", "taken")
    screen = emulator("--no-save", "-s", "Be kind", "--tool", "bank:")
    screen.wait("", then=">")
    screen.enter("/save", "nothing to save")
    screen.enter("one", "Be kind|one")
    screen.enter("/save taken", "Another chat is called taken")
    screen.type("pay\r")
    screen.wait("Approval needed", then="Run it?")
    screen.type("\x04")
    screen.wait("has not run", then=">")
    screen.enter("/save my bills", "--thread 'my bills'")
    screen.type("/retry\r")
    screen.wait("> /retry\nApproval", then="Run it?")
    screen.enter("y", "Paid.")

    assert chat("two", "--thread", "my bills").stdout.startswith("Be kind|one|Be kind|one|pay||Paid.|")
    assert chat("--pending", "-c").returncode == 0
    assert Path("payments").read_text() == "paid\n"
    assert 'name="my bills"' in command("threads", "list").stdout
    assert command("threads", "erase", "my bills").returncode == 0
    assert command("threads", "list").stdout.count("\n") == 1


def test_long_lines_of_code_show_whole_in_a_reply_and_in_an_approval(emulator, mock):
    line = "rsync -av --delete " + "--exclude cache " * 6 + "src/ dst/ --dry-run"
    call = {"tool": "pay", "args": {"to": f"ada\n{line}\x1b[2K"}}
    mock({"^how": f"```sh\n{line}\n```", "^pay": call})
    screen = emulator("--tool", "tools.py")
    screen.wait("", then=">")
    screen.type("how\r")
    screen.wait("tokens in", then=">")
    assert line.encode() in re.sub(rb"\x1b\[[\d;]*m", b"", screen.received)  # So it is copied as one line.
    screen.type("pay\r")
    screen.wait("Approval needed", then="Run it?")
    assert screen.lines[-7:-1] == [
        "Approval needed: pay",
        "  to (2 lines):",
        "  | ada",
        f"  | {line[:56]}",
        f"↪   {line[56:112]}",
        f"↪   {line[112:]}\\x1b[2K",
    ]


def test_a_chat_keeps_its_lines_in_a_private_file(emulator):
    screen = emulator()
    screen.wait("", then=">")
    screen.enter("one\x1b\rtwo", "two\none\ntwo")
    history = Path("state/agentcore/history.jsonl")
    assert history.read_text() == '{"version": 1, "text": "one\\ntwo"}\n'
    assert history.stat().st_mode & 0o777 == 0o600


def test_the_first_format_of_the_history_is_recalled_past_a_damaged_line(emulator, monkeypatch):
    stored = Path(__file__).parent / "fixtures" / "history-1.jsonl"
    Path("lines").write_bytes(stored.read_bytes() + b'{"version": 1, "te\xff')
    monkeypatch.setenv("AGENTCORE_HISTORY", "lines")
    screen = emulator("--plain")
    screen.wait("", then=">")
    screen.type("**x")
    screen.wait("> **x")  # By now the history has loaded.
    screen.enter("**", "\n**x**")
    screen.type("?")
    screen.wait("> ?")
    screen.enter("\x1b[A\x1b[A", "**x**|**x**|café")
