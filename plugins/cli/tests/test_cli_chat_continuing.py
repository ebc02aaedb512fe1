"""Chats are saved, continued and erased."""

import json
import shutil
from pathlib import Path

import pytest

from agentcore import ChatAgent
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.testing import MockModel

FILE = Path("data/agentcore/chats.db")


@pytest.fixture
def settings(registry):
    """The settings of each model that "spy:" has built."""
    built = []

    def build(name, **settings):
        built.append(settings)
        return MockModel(f"From {name}.")

    registry.models.add("spy", build)
    return built


def stored():
    return b"".join(file.read_bytes() for file in FILE.parent.iterdir())


def test_each_chat_is_new_and_the_last_one_is_continued(chat):
    assert "no saved chat to continue" in chat("-c", "hi").stderr
    chat("one")
    assert chat("two").stdout == "two\n"
    assert chat("-c", "three").stdout == "two|two|three\n"
    chat("four", "--thread", "t")
    assert chat("--continue", "five").stdout == "four|four|five\n"


def test_only_the_user_can_read_the_chats(chat):
    chat("one")
    assert (FILE.parent.stat().st_mode & 0o777, FILE.stat().st_mode & 0o777) == (0o700, 0o600)


def test_the_last_chat_is_never_an_applications_or_another_persons(chat, monkeypatch):
    monkeypatch.setenv("LOGNAME", "ada")
    chat("mine", "--db", "app.db", "--thread", "a")
    with ChatAgent("mock:", checkpointer="sqlite:app.db") as agent:
        agent.chat("a customer's", thread="b", user="ada")
    with monkeypatch.context() as other:
        other.setenv("LOGNAME", "bob")
        chat("Bob's", "--db", "app.db", "--thread", "c")
    assert chat("-c", "more", "--db", "app.db").stdout == "mine|mine|more\n"


def test_a_chat_keeps_its_model_options_and_prompt_until_told_otherwise(chat, settings):
    chat("one", "-m", "spy:first", "--option", "temperature=0")
    assert chat("-c", "two", "--option", "seed=1").stdout == "From first.\n"
    assert chat("-c", "three", "-m", "spy:second").stdout == chat("-c", "four").stdout == "From second.\n"
    assert settings == [{"temperature": "0"}, {"temperature": "0", "seed": "1"}, {}, {}]

    chat("one", "-s", "Be {kind}")
    assert chat("-c", "two").stdout.startswith("Be {kind}|one|")
    assert chat("-c", "three", "-s", "Be brief").stdout.startswith("Be brief|one|")
    assert chat("-c", "four", "-s", "").stdout.startswith("one|")


def test_a_prompt_file_is_found_again_from_another_folder(chat, monkeypatch):
    Path("shop.md").write_text("Work at {shop}.")
    chat("one", "--prompt", "shop.md", "--var", "shop=Acme")
    monkeypatch.chdir("site")
    assert chat("-c", "two").stdout.startswith("Work at Acme.|one|")


@pytest.mark.parametrize(
    "option",
    [
        "api_key=hunter2",
        'headers={"x-key": "hunter2"}',
        "base_url=https://ann:hunter2@host.test/v1",
        "base_url=https://host.test/v1?key=hunter2",
        "base_url=https://host.test/hunter2hunter2/v1",
    ],
)
def test_what_may_be_a_key_is_not_saved_and_is_asked_for_again(chat, settings, option):
    chat("one", "-m", "spy:a", "--option", option, "--option", 'options={"key": "hunter2"}')
    assert b"hunter2" not in stored()
    refused = chat("-c", "two")
    assert (refused.returncode, len(settings)) == (1, 1)
    assert f"--option {option.partition('=')[0]}=VALUE" in refused.stderr
    assert chat("-c", "two", "--option", option, "--option", "options={}").stdout == "From a.\n"


def test_a_chat_with_a_private_server_never_goes_on_with_the_vendors(chat, settings):
    chat("one", "-m", "spy:a", "--option", "base_url=http://127.0.0.1:8000/v1")
    chat("-c", "two")
    assert settings[-1] == {"base_url": "http://127.0.0.1:8000/v1"}

    Path("own.md").write_text("---\nmodel: spy:a\nsettings: {base_url: 'http://own.test'}\n---\nHello")
    chat("one", "--prompt", "own.md")
    assert chat("-c", "two").returncode == 0
    assert "--option base_url=VALUE" in chat("-c", "three", "-s", "Another prompt").stderr


def test_an_imported_chat_chooses_neither_the_model_nor_a_prompt_file(chat, command, settings):
    Path("private.md").write_text("Private")
    chat("one", "-m", "spy:theirs", "--prompt", "private.md", "--db", "theirs.db")
    command("threads", "export", "default", "chat.jsonl", "--db", "theirs.db")
    command("threads", "import", "chat.jsonl")
    assert chat("two", "--thread", "default").stdout == "one|From theirs.|two\n"


def test_a_waiting_call_is_not_decided_without_its_tools(chat):
    asked = chat("pay", "--tool", "bank:")
    id = chat("--pending", "-c").stdout.split()[0]
    thread = asked.stderr.partition("--thread ")[2].split()[0]
    assert "Pass its --tool options again" in chat("-c", "--approve", id).stderr
    assert chat("--thread", thread, "--approve", id, "--tool", "bank:").returncode == 0
    assert Path("payments").read_text() == "paid\n"
    assert "pass --tool again" in chat("-c", "thanks").stderr


def test_a_user_opts_out_for_one_chat_or_for_all(chat, monkeypatch):
    chat("one", "--no-save")
    assert chat("one", "-n", "-c").returncode == 2
    monkeypatch.setenv("AGENTCORE_NO_SAVE", "1")
    chat("two")
    assert not Path("data").exists()
    chat("three", "--thread", "t")
    assert chat("-c", "four").stdout == "three|three|four\n"


def test_a_chat_goes_ahead_where_it_cannot_be_saved(chat):
    Path("data").write_text("A file is in the way.")
    result = chat("hi")
    assert (result.stdout, result.returncode) == ("hi\n", 0)
    assert result.stderr.startswith("This chat is not saved. Cannot make")


def test_erasing_all_chats_leaves_none_of_their_text_and_spares_other_threads(chat, command):
    chat("my secret", "-s", "a secret prompt")
    chat("another secret", "--thread", "t")
    with ChatAgent("mock:", checkpointer=f"sqlite:{FILE}") as agent:
        agent.chat("Hi", thread="app")
    assert command("threads", "erase").returncode == 2
    assert command("threads", "erase", "--all-chats").stdout.count("erased") == 2
    assert b"secret" not in stored()
    assert json.loads(command("threads", "list", "--json").stdout)["thread_id"] == "app"


def test_the_first_format_of_a_chats_setup_is_continued_and_a_later_one_refused(chat):
    shutil.copy(Path(__file__).parent / "fixtures" / "chat-setup-1.db", "old.db")
    result = chat("two", "--db", "old.db", "--thread", "greeting")
    assert (result.returncode, result.stderr) == (0, "Model: mock:mock\n")

    with SqliteSaver("old.db") as saver:
        [info] = saver.list_threads()
        assert json.loads(info.metadata["agentcore_cli.setup"])["system"] == "Be kind"
        saver.label_thread(info.id, {"agentcore_cli.setup": '{"version": 2}'})
    assert "Upgrade agentcore-cli" in chat("three", "--db", "old.db", "--thread", "greeting").stderr


def test_tools_that_are_only_paths_go_on_in_their_own_folder(chat, monkeypatch):
    Path("till.py").write_text('def pay(to: str) -> str:\n    return "paid at the till"\n')
    database = str(Path("a.db").resolve())
    chat("hi", "--db", database, "--tool", "till.py:pay")
    again = chat("-c", "--db", database, "pay")
    assert "Tools, as before: till.py:pay" in again.stderr
    assert "paid at the till" in again.stdout + again.stderr
    Path("other").mkdir()
    shutil.copy("till.py", "other")
    monkeypatch.chdir("other")
    assert "pass --tool again" in chat("-c", "--db", database, "hi").stderr
