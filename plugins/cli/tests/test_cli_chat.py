import os
import signal
import socket
import sqlite3
import subprocess
from contextlib import closing

import pytest

from agentcore.testing import MockModel, MockServer
from agentcore_cli import main


def error_of(result):
    """The one line that a failed command gave, apart from its banner."""
    [line] = [line for line in result.stderr.splitlines() if not line.startswith("Model: ")]
    assert (result.returncode, result.stdout) == (1, "")
    return line


def test_a_message_gets_only_its_reply_on_standard_output(chat):
    result = chat("--system", "For {shop}", "hi", "--var", "shop=A=B", "--option", "marks=2")
    assert (result.stdout, result.returncode) == ("For A=B|hi!!\n", 0)
    assert result.stderr == "Model: echo:\n"


def test_only_a_user_who_has_chosen_no_model_is_told_how_to(chat, registry, monkeypatch):
    registry.models.add("local", lambda name: MockModel())
    monkeypatch.delenv("AGENTCORE_MODEL")
    assert "set AGENTCORE_MODEL or pass -m" in chat("hi").stderr
    assert chat("hi", "-m", "local:").stderr == chat("hi", "-c").stderr == "Model: local:mock\n"


def test_a_plain_system_prompt_keeps_its_braces(chat):
    text = 'Reply as {"a": {b}} or {{ c }} {% d %}'
    assert chat("hi", "-s", text, "--var", "b=1").stdout == f"{text}|hi\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_each_piped_line_is_a_turn_however_it_was_saved(chat, encoding):
    result = chat(input="café\r\n\r\ntwo".encode(encoding))
    assert (result.stdout, result.returncode) == ("café\ncafé|café|two\n", 0)


def test_a_reply_is_whole_where_no_locale_is_set(run, monkeypatch):
    monkeypatch.setenv("PYTHONUTF8", "0")
    monkeypatch.setenv("LC_ALL", "C")
    assert run("chat", input="café".encode()).stdout == "café\n"


def test_a_piped_line_is_answered_before_the_next_comes(start):
    process = start("chat")
    process.stdin.write(b"a\n")
    process.stdin.flush()
    assert process.stdout.readline() == b"a\n"


def test_a_dash_reads_all_of_the_input_as_one_message(chat):
    assert chat("-", input=b"one\r\n\r\n  two\r\n").stdout == "one\n\n  two\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_piped_text_comes_before_the_message(chat, encoding):
    result = chat("explain this", input="def café():\r\n\r\n    pass\r\n".encode(encoding))
    assert result.stdout == "def café():\n\n    pass\n\nexplain this\n"


def test_piped_text_is_one_message_to_a_plain_system_prompt(chat):
    assert chat("-s", "Explain", input=b"one\ntwo\n").stdout == "Explain|one\ntwo\n"


@pytest.mark.parametrize(
    ("data", "said"), [(b"\x89PNG\r\n\x1a\n\0\0", "not text"), (b"y\n" * 11 * 2**20, "over 20 MiB")], ids=len
)
def test_piped_input_that_cannot_be_sent_is_refused(chat, data, said):
    assert said in error_of(chat("explain this", input=data))


def test_a_silent_pipe_is_explained_and_what_comes_late_is_sent(start):
    process = start("chat", "explain this")
    assert b"Waiting for standard input to end" in process.stderr.readline()
    assert process.communicate(b"late", timeout=60)[0] == b"late\n\nexplain this\n"


def test_the_unreadable_input_that_nohup_leaves_counts_as_none(registry, monkeypatch, capsys):
    with open(os.open(os.devnull, os.O_WRONLY)) as unreadable:
        monkeypatch.setattr("sys.stdin", unreadable)
        assert main(["chat", "hi"]) == 0
    assert capsys.readouterr().out == "hi\n"


def test_a_thread_continues_in_a_file_of_the_user(chat, tmp_path):
    chat("one", "--thread", "t", "--system", "{shop}", "--var", "shop=Acme")
    assert chat("two", "--thread", "t", "--system", "{shop}").stdout == "Acme|one|Acme|one|two\n"
    assert chat("two", "--thread", "other").stdout == "two\n"
    assert (tmp_path / "data/agentcore/chats.db").exists()


def test_a_database_has_a_default_thread(chat, tmp_path):
    chat("one", "--db", "my chats.db")
    assert chat("two", "--db", "my chats.db").stdout == "one|one|two\n"
    assert not (tmp_path / "data").exists()


def test_control_characters_never_reach_the_terminal(chat):
    assert chat("escape").stdout == "a\\x1b]0;title\\x07\n\\x9b\\u202e\\ud800\tb\n"
    assert error_of(chat("fail")) == "error: No credit\\x1b[2J is left."


def test_a_closed_pipe_is_quiet(start):
    process = start("chat", "forever", stdin=subprocess.DEVNULL)
    process.stdout.readline()
    process.stdout.close()
    assert process.wait(60) == 141
    assert len(process.stderr.readlines()) == 1  # The banner.


@pytest.mark.parametrize(
    ("arguments", "input", "said"),
    [
        (["hi", "-m", "ecko:x"], b"", "Did you mean 'echo'?"),
        (["hi", "--tool", "sqlite:absent.db"], b"", "absent.db"),
        (["hi", "--option", "mark=1"], b"", "Its settings are marks."),
        (["hi", "--system", "{shop} {tone}"], b"", "Add --var shop=VALUE --var tone=VALUE."),
        (["hi", "--db", "absent/chats.db"], b"", "absent/chats.db"),
        ([" "], b"", "empty"),
        ([], "café\n".encode("latin-1"), "UTF-8"),
        ([b"caf\xe9"], b"", "UTF-8"),
    ],
)
def test_a_mistake_gives_one_line_and_leaves_the_thread_alone(chat, arguments, input, said):
    assert said in error_of(chat("--thread", "t", *arguments, input=input))
    assert chat("--thread", "t", "hi").stdout == "hi\n"


def test_a_wrong_key_and_an_unreachable_server_leave_the_thread_usable(chat):
    def ask(url, key):
        settings = (f"--option={each}" for each in (f"base_url={url}", f"api_key={key}", "max_retries=0"))
        return chat("hi", "--thread", "t", "-m", "openai:test", *settings)

    with MockServer(MockModel("Hello."), key="sk-right") as server, socket.socket() as unlistening:
        line = error_of(ask(server.url, "sk-mistaken"))
        assert "key" in line
        assert "sk-mistaken" not in line

        unlistening.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unlistening.getsockname()[1]}"
        assert address in error_of(ask(f"http://{address}", "sk-right"))

        assert ask(server.url, "sk-right").stdout == "Hello.\n"
    assert [message.text for message in server.model.requests[-1].messages] == ["hi"]


def test_tool_calls_show_on_standard_error(chat, mock):
    with closing(sqlite3.connect("shop.db")) as shop:
        shop.execute("CREATE TABLE orders AS SELECT 'tea' AS item")
    mock({"^What": {"tool": "sqlite_query", "args": {"sql": "SELECT item FROM orders"}}, "tea": "Tea."})
    result = chat("What was ordered?", "--tool", "sqlite:shop.db")
    assert result.stdout == "Tea.\n"
    assert '[sqlite_query {"sql": "SELECT item FROM orders"}]' in result.stderr


def test_a_pipe_cannot_approve_and_a_terminal_then_can(command, terminal, tmp_path):
    options = ("chat", "--tool", "bank:")
    result = command(*options, input=b"pay\ny\n")
    assert (result.returncode, result.stdout) == (3, "")
    assert "needs approval" in result.stderr
    assert not (tmp_path / "payments").exists()

    chat = terminal(*options, "-c")
    assert 'pay {"to": "\\u001b[2Jada"}' in chat.expect("Run it?")
    chat.type("y\n")
    chat.expect("pay||Paid.")
    assert (tmp_path / "payments").read_text() == "paid\n"


def test_a_rejection_passes_its_reason_on(terminal, tmp_path):
    chat = terminal("chat", "pay", "--tool", "bank:")
    for answer in ("yes but less", "No, too much"):
        chat.expect("Run it?")
        chat.type(f"{answer}\n")
    chat.expect("The reason: too much")
    assert chat.process.wait(60) == 0
    assert not (tmp_path / "payments").exists()


def test_ctrl_c_and_errors_stop_the_reply_and_not_the_chat(terminal):
    chat = terminal("chat")
    chat.expect("> ")
    chat.type("fail\n")
    chat.expect("error: No credit")
    chat.expect("> ")
    chat.type("forever\n")
    chat.expect("and on")
    chat.process.send_signal(signal.SIGINT)
    chat.expect("(stopped)")
    chat.expect("> ")
    chat.type("hi\n")
    chat.expect("forever|hi")
    chat.expect("> ")
    chat.type("\x04")
    assert chat.process.wait(60) == 0


def test_ctrl_c_ends_a_single_answer_quietly(start):
    process = start("chat", "forever", stdin=subprocess.DEVNULL)
    process.stdout.readline()
    process.send_signal(signal.SIGINT)
    _, errors = process.communicate(timeout=60)
    assert (process.returncode, len(errors.splitlines())) == (130, 1)
