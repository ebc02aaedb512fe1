"""A chat that edits a folder: its diffs, and undoing its turns."""

from pathlib import Path

import pytest

import agentcore_cli

EDIT = {"path": "app.py", "old_text": "two", "new_text": "2\x1b[8m\u202e"}


@pytest.fixture
def app(mock):
    mock(
        {
            "^fix": {"tool": "read_file", "args": {"path": "app.py"}},
            "^one": {"tool": "edit_file", "args": EDIT},
            "^Edited": {"tool": "run_command", "args": {"command": "touch made"}},
            "": "All done.",
        }
    )
    Path("project").mkdir()
    Path("project/app.py").write_text("one\ntwo\n")
    return Path("project/app.py")


def test_on_a_terminal_the_diff_comes_before_the_question_and_undo_takes_the_turn_back(
    app, terminal, bubblewrap_program
):
    chat = terminal("chat", "--tool", "files:project", "--tool", "shell:project")
    chat.expect("/help lists")
    chat.type("fix it\n")
    assert "  -two\r\n  +2\\x1b[8m\\u202e\r\n" in chat.expect("Run it?")
    chat.type("y\n")
    chat.expect("All done.")
    assert Path("project/made").exists()
    chat.type("thanks\n")
    chat.expect("All done.")

    chat.type("/undo\n")
    assert "Restored app.py" in chat.expect("Restored made")
    assert app.read_text() == "one\ntwo\n"
    chat.type("/undo\n")
    chat.expect("There is nothing to undo.")
    chat.type("/redo\n")
    chat.expect("Restored made")
    assert Path("project/made").exists()
    chat.type("/redo\n")
    chat.expect("There is nothing to redo.")


def test_a_script_sees_the_diff_and_can_undo(app, chat, capsys):
    options = ("--tool", "files:project", "--thread", "work")
    assert "  -two\n" in chat("fix it", *options).stderr
    pending = chat("--pending", *options)
    assert "  -two\n" in pending.stderr
    chat("--approve", pending.stdout.split()[0], *options)

    assert agentcore_cli.main(["undo", "project", "--thread", "work", "--diff"]) == 0
    assert "-two\n" in capsys.readouterr().out
    app.write_text("mine")
    assert agentcore_cli.main(["undo", "project", "--thread", "work"]) == 1
    assert capsys.readouterr().out == "Kept app.py, which someone else has changed\n"


def test_undo_takes_the_chat_that_last_changed_the_folder(app, chat, command):
    chat("fix it", "--tool", "files:project")
    id = chat("--pending", "-c").stdout.split()[0]
    chat("--approve", id, "-c", "--tool", "files:project")
    chat("thanks", "--tool", "files:project")
    assert "Restored app.py" in command("undo", "project").stdout
    assert app.read_text() == "one\ntwo\n"
