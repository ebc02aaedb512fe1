"""A tool's questions, on a terminal and from a script."""

import json
from pathlib import Path

import pytest

TOOLS = """
from agentcore.errors import ResumeError
from agentcore.types import interrupt

FIELDS = {
    "count": {"type": "integer", "title": "Seats\\x1b[2J", "description": "At most nine."},
    "aisle": {"type": "boolean", "default": False},
    "row": {"anyOf": [{"type": "string", "oneOf": [{"const": "1"}, {"const": "2"}]}, {"type": "null"}]},
    "snacks": {"type": "array", "items": {"enum": ["nuts", "tea"]}},
}
FORM = {"type": "object", "properties": FIELDS, "required": ["count"]}

def book() -> object:
    answer = interrupt("How many?", response_schema={"anyOf": [FORM, {"enum": ["decline"]}]})
    if answer != "decline" and not isinstance(answer["count"], int):
        raise ResumeError("The count is a number.")
    return answer

def sign() -> list:
    return [interrupt("Your name?"), interrupt("Sure?", response_schema=bool)]
"""
SAVED = ("--tool", "tools.py", "--thread", "t")


@pytest.fixture(autouse=True)
def tools(home, mock):
    Path("tools.py").write_text(TOOLS)
    mock({"^book$": {"tool": "book"}, "^sign$": {"tool": "sign"}, ".": "Done."})


def test_a_script_lists_and_answers_a_question_once(chat):
    asked = chat("book", *SAVED)
    listed = chat("--pending", *SAVED)
    id = listed.stdout.split()[0]
    assert (asked.returncode, listed.returncode) == (3, 3)
    assert "How many?" in asked.stderr
    assert f"--answer {id} ANSWER" in asked.stderr
    assert json.loads(chat("--pending", "--json", *SAVED).stdout)["schema"]["anyOf"][1] == {
        "enum": ["decline"]
    }

    refused = chat("--answer", id, '{"count": "two"}', *SAVED)
    assert (refused.returncode, "The count is a number." in refused.stderr) == (1, True)
    answered = chat("--answer", id, "decline", *SAVED)
    assert (answered.returncode, "[book: decline]" in answered.stderr) == (0, True)
    assert "No question is open" in chat("--answer", id, "decline", *SAVED).stderr


def test_a_missing_file_of_servers_is_named(chat):
    assert "no file of MCP servers at .mcp.json" in chat("hi", "--tool", ".mcp.json").stderr


@pytest.mark.processes
def test_a_terminal_asks_an_open_question_field_by_field_until_the_answer_fits(chat, terminal):
    chat("book", *SAVED)
    screen = terminal("chat", *SAVED)

    def answer(*pairs):
        for prompt, line in pairs:
            assert "\x1b[2J" not in screen.expect(prompt)
            screen.type(f"{line}\n")

    start, send = ("Answer it? [y, decline] ", "y"), "Send it? [y, e to edit, decline] "
    rest = [("aisle (false) [y, n]: ", ""), ("row [1, 2]: ", ""), ("snacks [nuts, tea]: ", "")]
    answer(start, ("[2J: ", ""), ("[2J: ", "two"), *rest, (send, "y"))
    screen.expect("error: The count is a number.")
    answer(start, ("[2J: ", "2"), *rest, (send, "e"))
    answer(("(2): ", ""), ("[y, n]: ", "y"), ("[1, 2]: ", "1"), ("[nuts, tea]: ", "nuts, tea"), (send, "y"))
    screen.expect('[book: {"count": 2, "aisle": true, "row": "1", "snacks": ["nuts", "tea"]}]')

    answer(("> ", "book"), (start[0], "decline"))
    screen.expect("[book: decline]")
    answer(("> ", "sign"), ("Answer: ", "007"), ("Answer [y, n]: ", "n"))
    screen.expect('[sign: ["007", false]]')
