import sqlite3
from contextlib import closing
from datetime import date
from typing import Annotated, Literal

import pytest

from agentcore import (
    FromContext,
    MissingSettingError,
    SettingError,
    ToolArgumentsError,
    ToolDefinitionError,
    ToolError,
    Toolset,
)
from agentcore_sqlite import query, sqlite_tools

Customer = Annotated[int, FromContext("customer_id")]
ADA, BO = {"customer_id": 1}, {"customer_id": 2}


@query("select id from all_orders where customer_id = :customer and status = :status")
def my_orders(customer: Customer, status: str = "open"):
    """List the customer's orders."""


@query("update orders set status = :status where id = :id and customer_id = :customer", write=True)
def mark(id: int, status: Literal["cancelled"], customer: Customer):
    """Cancel an order."""


def test_each_customer_sees_only_their_rows(store, call):
    tools = sqlite_tools(store, queries=[my_orders])
    assert list(tools.get("my_orders").parameters["properties"]) == ["status"]
    assert call(tools, "my_orders", ADA) == [[1]]
    assert call(tools, "my_orders", BO) == [[2]]
    assert call(tools, "my_orders", BO, customer=1) == [[2]]
    assert call(tools, "my_orders", BO, status="' or 1 --") == []


@pytest.mark.parametrize("context", [None, {}, {"customer_id": None}])
def test_without_the_context_nothing_runs(store, call, context):
    with pytest.raises(MissingSettingError, match="customer_id"):
        call(sqlite_tools(store, queries=[my_orders]), "my_orders", context, customer=1)


def test_a_bound_query_turns_free_sql_off_but_for_listed_tables(store):
    assert [tool.name for tool in sqlite_tools(store, queries=[my_orders])] == ["my_orders"]
    assert "sqlite_query" in sqlite_tools(store, queries=[my_orders], tables=["products"])
    with pytest.raises(SettingError, match="needs tables"):
        sqlite_tools(store, queries=[my_orders], write=True)


@pytest.mark.parametrize("table", ["orders", "all_orders", "orders_fts"])
def test_what_a_bound_query_guards_cannot_be_listed(store, table):
    with pytest.raises(SettingError, match="which the query my_orders reads"):
        sqlite_tools(store, queries=[my_orders], tables=[table])


def test_a_named_write_needs_approval_and_reaches_only_the_customers_rows(store, call):
    tools = sqlite_tools(store, queries=[my_orders, mark])
    assert [(tool.needs_approval, tool.safe_to_repeat) for tool in tools] == [(False, True), (True, False)]
    assert call(tools, "mark", BO, id=1, status="cancelled") == '{"changed":0}'
    assert call(tools, "mark", ADA, id=1, status="cancelled") == '{"changed":1}'
    assert call(tools, "my_orders", ADA, status="cancelled") == [[1]]
    with pytest.raises(ToolArgumentsError):
        call(tools, "mark", ADA, id=1, status="paid")


def test_dates_and_lists_are_bound(store, call):
    @query("select id from orders where day >= :since and id in (select value from json_each(:ids))")
    def recent(since: date, ids: list[int]): ...

    tools = sqlite_tools(store, queries=[recent])
    assert call(tools, "recent", since="2026-01-03", ids=[1, 3]) == [[3]]
    assert "sqlite_query" in tools


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("select * from orders -- :customer", "never uses :customer"),
        ("select :customer, :other", "uses :other"),
        ("select :customer from odrers", "no such table: odrers"),
        ("delete from orders where customer_id = :customer", "write=True"),
    ],
)
def test_a_query_with_a_mistake_is_refused_at_once(store, sql, cause):
    @query(sql)
    def mine(customer: Customer): ...

    with pytest.raises(SettingError, match=cause):
        sqlite_tools(store, queries=[mine])


@pytest.mark.parametrize(
    "sql",
    [
        "delete from products",
        "update products set id = 9",
        "replace into products values (1, 'x', 1)",
        "update products set price = 0",
    ],
)
def test_a_free_write_cannot_reach_guarded_rows_by_a_cascade_or_a_trigger(tmp_path, call, sql):
    path = tmp_path / "shop.db"
    with closing(sqlite3.connect(path)) as shop:
        shop.executescript("""
            create table products (id integer primary key, title, price);
            create table all_orders (
                id, customer_id, status, product references products on delete cascade on update set null
            );
            create trigger repriced after update of price on products begin delete from all_orders; end;
            insert into products values (1, 'tea', 3);
            insert into all_orders values (7, 2, 'open', 1);
        """)
    tools, before = (
        sqlite_tools(path, queries=[my_orders], tables=["products"], write=True),
        path.read_bytes(),
    )
    with pytest.raises(ToolError, match="anyone's rows behind my_orders"):
        call(tools, "sqlite_execute", ADA, sql=sql)
    assert path.read_bytes() == before
    for harmless in ("update products set title = 'Tea'", "insert into products values (2, 'cake', 5)"):
        assert call(tools, "sqlite_execute", ADA, sql=harmless) == '{"changed":1}'


def test_a_mistake_in_the_setup_names_the_way_out(store):
    with pytest.raises(ToolDefinitionError, match=r"sqlite_tools\(PATH, queries="):
        Toolset([my_orders])
    with pytest.raises(ToolDefinitionError, match="prefixed"):
        Toolset([sqlite_tools(store), sqlite_tools(store)])
    with pytest.raises(SettingError, match="tables is empty"):
        sqlite_tools(store, tables=[])
