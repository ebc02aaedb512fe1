import json

import pytest

from agentcore import Registry, ToolContext, ToolError
from agentcore_sqlite import sqlite_tools

ENDLESS = "with recursive n(i) as (select 1 union all select i + 1 from n) "


class Cancelled(ToolContext):
    is_cancelled = True


def test_only_a_tool_that_was_asked_for_writes_and_it_needs_approval(store, call):
    assert "sqlite_execute" not in sqlite_tools(store)
    tools = Registry().tools.build(f"sqlite:{store}", write="true")
    execute = tools.get("sqlite_execute")
    assert (execute.needs_approval, execute.safe_to_repeat) == (True, False)
    with pytest.raises(ToolError, match="read-only"):
        call(tools, "sqlite_query", sql="delete from orders")
    assert execute("delete from orders where status = 'open'") == '{"changed":2}'
    assert call(tools, "sqlite_query", sql="select id from orders") == [[3]]


def test_a_write_is_whole_though_its_returned_rows_are_cut(store, call):
    tools = sqlite_tools(store, write=True, max_rows=1)
    result = json.loads(tools.get("sqlite_execute")("delete from orders returning id"))
    assert "Every change was made" in result["truncated"]
    assert call(tools, "sqlite_query", sql="select count(*) from orders") == [[0]]


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("drop table orders", "not allowed"),
        ("create table more (a)", "not allowed"),
        ("attach 'other.db' as other", "not allowed"),
        ("pragma writable_schema = on", "not allowed"),
        ("commit", "not allowed"),
        ("vacuum into 'copy.db'", "not allowed"),
        ("delete from sqlite_master", "may not be modified"),
        ("delete from orders; delete from salaries", "one statement"),
        ("delete from customers returning id", "FOREIGN KEY"),
        ("insert or fail into customers (name) values ('Cy'), ('Ada')", "UNIQUE"),
        (ENDLESS + "insert into salaries select 'x', i from n where i < 9", "stopped after"),
    ],
)
def test_a_refused_or_failed_write_changes_nothing(store, monkeypatch, sql, cause):
    monkeypatch.chdir(store.parent)
    before = store.read_bytes()
    with pytest.raises(ToolError, match=cause):
        sqlite_tools(store, write=True, timeout=1 if "stopped" in cause else 60).get("sqlite_execute")(sql)
    assert store.read_bytes() == before
    assert list(store.parent.iterdir()) == [store]


@pytest.mark.parametrize(
    ("name", "sql"),
    [("sqlite_query", ENDLESS + "select count(*) from n"), ("sqlite_execute", "delete from orders")],
)
def test_a_cancelled_call_stops_and_changes_nothing(store, name, sql):
    before = store.read_bytes()
    with pytest.raises(ToolError, match="cancelled"):
        sqlite_tools(store, write=True, timeout=3600).get(name).run({"sql": sql}, Cancelled())
    assert store.read_bytes() == before


@pytest.mark.parametrize("sql", ["drop table orders", "create table more (a)", "alter table orders add b"])
def test_under_a_list_a_change_of_the_schema_is_told_what_is_allowed(store, sql):
    with pytest.raises(ToolError, match="Send one INSERT, UPDATE or DELETE"):
        sqlite_tools(store, tables=["orders"], write=True).get("sqlite_execute")(sql)
