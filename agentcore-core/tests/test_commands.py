"""What plugins' commands share: loading an object, KEY=VALUE, safe printing and --db."""

import argparse
import subprocess
import sys

import pytest

from agentcore import SettingError, commands


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "loaded_shop.py").write_text("print('hi')\nagent = 3 + 4j\n")
    (tmp_path / "loaded_broken.py").write_text("\nimport loaded_absent\n")
    (tmp_path / "os.py").write_text("agent = 1\n")
    yield
    sys.modules.pop("loaded_shop", None)


def test_an_object_loads_from_a_module_or_a_file(folder, capsys):
    assert (commands.load("loaded_shop:agent.imag"), commands.load("./loaded_shop.py:agent")) == (4, 3 + 4j)
    assert capsys.readouterr() == ("", "hi\n")


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("loaded_shop", "MODULE:ATTRIBUTE"),
        ("loaded_absent:agent", "no module loaded_absent"),
        ("loaded_absent.py:agent", "no file"),
        ("loaded_shop:agnet", "Did you mean agent"),
        ("loaded_broken:agent", "loaded_broken, line 2: ModuleNotFoundError"),
        ("os.py:agent", "Rename os.py"),
    ],
)
def test_a_target_that_does_not_load_names_the_cause(folder, target, cause):
    with pytest.raises(SettingError, match=cause):
        commands.load(target)


def test_a_pair_is_split_at_its_first_equals_sign():
    assert commands.key_value(" query =a=b ") == ("query", "a=b ")


@pytest.mark.parametrize("argument", ["hush", "=hush", " =hush", "key=hush\udcff"])
def test_a_bad_pair_is_refused_without_being_quoted(argument):
    with pytest.raises(argparse.ArgumentTypeError) as caught:
        commands.key_value(argument)
    assert "hush" not in str(caught.value)


def test_printable_text_cannot_steer_a_terminal():
    assert commands.printable("é\t\x1b[2J\r\n\u202e\udcff") == "é\t\\x1b[2J\n\\u202e\\udcff"


@pytest.mark.parametrize(
    ("db", "spec"),
    [
        ("chats.db", "sqlite:chats.db"),
        ("sqlite:chats.db", "sqlite:chats.db"),
        ("C:/chats.db", "sqlite:C:/chats.db"),
        ("postgres://ada@db/shop", "postgres://ada@db/shop"),
        ("memory:", "memory:"),
    ],
)
def test_a_database_is_a_file_or_a_spec(folder, db, spec):
    assert commands.checkpointer_spec(db, may_create=True) == spec


def test_the_default_database_is_the_users_own_and_is_made_only_on_request(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    file = tmp_path / "agentcore" / "chats.db"
    with pytest.raises(SettingError, match="no threads at"):
        commands.checkpointer_spec(None)
    assert not file.parent.exists()
    assert commands.checkpointer_spec(None, may_create=True) == f"sqlite:{file}"
    file.write_text("threads")
    assert commands.checkpointer_spec(None) == f"sqlite:{file}"


@pytest.mark.parametrize(
    ("db", "cause"),
    [
        ("typo.db", "no threads at typo.db"),
        ("", "is empty"),
        ("host=db password=hush", "server's address"),
        ("a:hush@db/shop", "no threads at that address"),
    ],
)
def test_a_mistyped_database_is_refused_without_its_password(folder, db, cause):
    with pytest.raises(SettingError, match=cause) as caught:
        commands.checkpointer_spec(db)
    assert "hush" not in str(caught.value)


def test_a_servers_address_never_becomes_a_file(folder):
    with pytest.raises(SettingError, match="server's address"):
        commands.checkpointer_spec("dbname=shop password=hush", may_create=True)


@pytest.mark.processes
def test_importing_it_loads_no_runtime_or_library():
    program = "import sys, agentcore.commands; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert not {"agentcore._runtime", "asyncio", "pluggy", "pydantic", "sqlite3"} & {*loaded.stdout.split()}
