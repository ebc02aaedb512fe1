import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from agentcore import FromContext, Registry, SettingError, ToolError
from agentcore_sqlite import key_value_tools, sqlite_tools

FIXTURE = Path(__file__).parent / "fixtures" / "key-value-v1.sqlite3"
USER = FromContext("user")


def test_a_text_is_saved_listed_replaced_and_deleted(tmp_path, call):
    tools = Registry().tools.build(f"sqlite-kv:{tmp_path / 'new.db'}")
    assert [tool.name for tool in tools if tool.needs_approval] == ["kv_set", "kv_delete"]
    for key, value in [("a%", "old"), ("a%", "007"), ("ab", "é\0😀"), ("b", "")]:
        call(tools, "kv_set", key=key, value=value)
    assert [call(tools, "kv_get", key=key) for key in ("a%", "ab", "b")] == ["007", "é\0😀", ""]
    assert call(tools, "kv_list", prefix="a%") == [["a%"]]
    assert call(tools, "kv_list", after="a%") == [["ab"], ["b"]]
    assert [call(tools, "kv_delete", key="b") for _ in range(2)] == ["Deleted.", "There was no such key."]
    with pytest.raises(ToolError, match="Nothing is saved"):
        call(tools, "kv_get", key="b")


def test_scopes_are_apart(store, call):
    users, teams = key_value_tools(store, scope=USER), key_value_tools(store, scope=FromContext("team"))
    call(users, "kv_set", {"user": 7}, key="pin", value="1234")
    for tools, context in [(users, {"user": 8}), (teams, {"team": 7}), (key_value_tools(store), None)]:
        assert call(tools, "kv_list", context) == []
        assert call(tools, "kv_delete", context, key="pin") == "There was no such key."
        with pytest.raises(ToolError, match="Nothing is saved"):
            call(tools, "kv_get", context, key="pin")
    assert call(users, "kv_get", {"user": "7"}, key="pin") == "1234"


@pytest.mark.parametrize("context", [None, {"user": ""}, {"user": object()}])
def test_without_a_scope_nothing_runs(store, call, context):
    with pytest.raises(SettingError, match="'user'"):
        call(key_value_tools(store, scope=USER), "kv_list", context)


def test_free_sql_on_the_same_file_never_sees_the_keys(store, call):
    tools = sqlite_tools(store, write=True)
    key_value_tools(store, scope=USER)
    assert "agentcore_kv" not in call(tools, "sqlite_schema")
    assert call(tools, "sqlite_query", sql="select count(*) from cards join salaries using (name)") == [[1]]
    for sql in ["select 1 from agentcore_kv natural join (select 'pin' as key)", "delete from agentcore_kv"]:
        with pytest.raises(ToolError, match="no such table"):
            call(tools, "sqlite_execute", sql=sql)


def test_keys_and_values_are_capped(store, call):
    tools = key_value_tools(store, max_keys=1, max_bytes=500)
    call(tools, "kv_set", key="a", value="1")
    call(tools, "kv_set", key="a", value="2")
    for key, value, cause in [
        ("b", "", "At most 1 keys"),
        ("a", "é" * 251, "500 bytes"),
        ("", "", "1 to 200"),
    ]:
        with pytest.raises(ToolError, match=cause):
            call(tools, "kv_set", key=key, value=value)
    assert call(tools, "kv_get", key="a") == "2"


def test_many_can_start_on_one_new_file(tmp_path, call):
    def save(key):
        call(key_value_tools(tmp_path / "new.db", timeout=60), "kv_set", key=key, value="")

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(save, "abcdef"))
    assert call(key_value_tools(tmp_path / "new.db"), "kv_list") == [[key] for key in "abcdef"]


def test_format_1_opens_and_a_later_one_is_refused(tmp_path, call):
    path = shutil.copy(FIXTURE, tmp_path)
    assert call(key_value_tools(path), "kv_get", key="motto") == "Tea first"
    assert call(key_value_tools(path, scope=USER), "kv_get", {"user": 7}, key="drink") == "café"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript("update agentcore_kv_format set version = 2")
    with pytest.raises(SettingError, match=r"format 2.*Upgrade"):
        key_value_tools(path)


def test_another_kind_of_file_is_refused_and_kept(tmp_path):
    (tmp_path / "notes.txt").write_text("my notes")
    with pytest.raises(SettingError, match="not a database"):
        key_value_tools(tmp_path / "notes.txt")
    assert (tmp_path / "notes.txt").read_text() == "my notes"


def test_sqlites_name_for_memory_makes_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SettingError, match="kept in a file"):
        key_value_tools(":memory:")
    assert not any(tmp_path.iterdir())
