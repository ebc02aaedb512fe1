import json
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentcore import Registry, SettingError, ToolError
from agentcore_sqlite import sqlite_tools

SHOP = """
create table orders (id integer primary key autoincrement, item text, price real);
insert into orders (item, price) values ('tea', 3.5), ('café', 4), ('cake', null);
create view cheap as select item from orders where price < 4;
"""
ENDLESS = "with recursive n(i) as (select 1 union all select i + 1 from n) "


def write(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    return path


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write(tmp_path / "shop.db", SHOP)


def query(tools, sql):
    return json.loads(tools.get("sqlite_query")(sql))


def test_the_spec_gives_two_tools_that_are_safe_to_repeat(shop):
    tools = Registry().tools.build("sqlite:shop.db", max_rows="2")
    assert [(tool.name, tool.safe_to_repeat, tool.needs_approval) for tool in tools] == [
        ("sqlite_schema", True, False),
        ("sqlite_query", True, False),
    ]
    assert tools.get("sqlite_query").parameters["required"] == ["sql"]
    assert query(tools, "select id from orders")["rows"] == [[1], [2]]


def test_a_query_gives_columns_and_rows(shop):
    assert query(sqlite_tools(shop, max_rows=3), "select item, price, id as item from orders;") == {
        "columns": ["item", "price", "item"],
        "rows": [["tea", 3.5, 1], ["café", 4.0, 2], ["cake", None, 3]],
    }


def test_values_that_json_lacks_are_described(shop):
    result = query(sqlite_tools(shop), "select x'00ff', zeroblob(99), 1e999, cast(x'61ff' as text)")
    assert result["rows"] == [["x'00ff'", "<blob of 99 bytes>", "inf", "a\ufffd"]]


def test_the_schema_shows_tables_and_views(shop):
    schema = sqlite_tools(shop).get("sqlite_schema")
    assert schema().splitlines() == [
        "CREATE TABLE orders (id integer primary key autoincrement, item text, price real);",
        "CREATE VIEW cheap as select item from orders where price < 4;",
    ]
    assert schema("CHEAP") == schema().splitlines()[1]
    with pytest.raises(ToolError, match=r"no table 'order'\. There are: orders, cheap"):
        schema("order")


def test_a_long_schema_is_offered_a_table_at_a_time(shop):
    write(shop, "".join(f"create table t{number} (a_long_column_name text);" for number in range(30)))
    schema = sqlite_tools(shop, max_bytes=500).get("sqlite_schema")
    assert "Ask for one table of: orders, t0, t1" in schema()
    assert schema("t29") == "CREATE TABLE t29 (a_long_column_name text);"


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("select value from json_each('[7]')", [[7]]),
        ("select body from notes where notes match 'green'", [["green tea"]]),
        ("select body from old_notes where old_notes match 'green'", [["green tea"]]),
        ("select id from places where low < 2", [[1]]),
        ("select name from pragma_table_info('cheap')", [["item"]]),
        ("PRAGMA index_list(orders)", []),
    ],
)
def test_virtual_tables_and_describing_pragmas_can_be_read(shop, sql, rows):
    write(
        shop,
        """create virtual table notes using fts5(body); insert into notes values ('green tea');
        create virtual table old_notes using fts4(body); insert into old_notes values ('green tea');
        create virtual table places using rtree(id, low, high); insert into places values (1, 1, 2);""",
    )
    assert query(sqlite_tools(shop), sql)["rows"] == rows


@pytest.mark.parametrize(
    "sql",
    [
        "delete from orders",
        "update orders set price = 0 returning id",
        "with x as (select 1) insert into orders (item) select * from x",
        "drop table orders",
        "alter table orders add column note",
        "create temp table copy as select * from orders",
        "attach 'other.db' as other",
        "attach 'file:shop.db?mode=rw' as again",
        "vacuum into 'copy.db'",
        "vacuum",
        "analyze",
        "pragma journal_mode = wal",
        "pragma user_version = 7",
        "begin exclusive",
        "select load_extension('./nothing')",
    ],
)
def test_nothing_can_be_written_anywhere(shop, sql):
    before = shop.read_bytes()
    with pytest.raises(ToolError, match="read-only"):
        query(sqlite_tools(shop), sql)
    assert list(shop.parent.iterdir()) == [shop]
    assert shop.read_bytes() == before


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("select nope from orders", "no such column: nope"),
        ("selec 1", "syntax error"),
        ("select 1; delete from orders", "one statement at a time"),
        ("select ?", "bindings"),
        ("select '\0'", "null character"),
        ("select '\ud800'", "SQLite error"),
        (" -- nothing", "no query"),
    ],
)
def test_a_bad_query_is_an_error_for_the_model(shop, sql, cause):
    with pytest.raises(ToolError, match=cause):
        query(sqlite_tools(shop), sql)


def test_rows_are_capped_without_reading_the_rest(shop):
    result = query(sqlite_tools(shop, max_rows=2), ENDLESS + "select i from n")
    assert result["rows"] == [[1], [2]]
    assert "first 2 rows" in result["truncated"]


def test_a_row_too_large_shows_its_start(shop):
    result = query(sqlite_tools(shop, max_bytes=500), "select 7, 'short', hex(zeroblob(9999))")
    [[number, short, long]] = result["rows"]
    assert (number, short, long[:100], long[-6:]) == (7, "short", "0" * 100, "…[cut]")
    assert "cut at 500 bytes" in result["truncated"]


def test_a_result_is_within_its_cap_and_is_whole_unless_it_says_otherwise(shop):
    run = sqlite_tools(shop, max_bytes=500).get("sqlite_query")

    @settings(derandomize=True, max_examples=60, deadline=None, database=None)
    @given(st.lists(st.tuples(st.sampled_from('a"é\n😀'), st.integers(0, 600)), min_size=1, max_size=4))
    def check(repeats):
        texts = [letter * count for letter, count in repeats]
        encoded = run("values " + ",".join(f"('{text}')" for text in texts))
        result = json.loads(encoded)
        assert len(encoded.encode()) <= 500
        assert ("truncated" in result) != (result["rows"] == [[text] for text in texts])

    check()


def test_too_many_columns_are_refused(shop):
    with pytest.raises(ToolError, match="fewer columns"):
        query(sqlite_tools(shop, max_bytes=500), "select " + ", ".join(["1234567"] * 99))


def test_an_endless_query_is_stopped_and_the_next_one_runs(shop):
    tools = sqlite_tools(shop, timeout=0.3)
    with pytest.raises(ToolError, match=r"stopped after 0\.3 s"):
        query(tools, ENDLESS + "select count(*) from n")
    for _ in range(50):
        with suppress(ToolError):  # On a busy machine, any query can take that long.
            assert query(tools, "select 1")["rows"] == [[1]]
            return
    pytest.fail("No later query ran.")


@pytest.mark.skipif(sys.version_info < (3, 11), reason="Python 3.10 can't set SQLite's limits")
def test_a_huge_value_is_refused_before_it_is_made(shop):
    with pytest.raises(ToolError, match="over the limit"):
        query(sqlite_tools(shop), "select randomblob(900000000)")


def test_threads_share_the_tools(shop):
    tools = sqlite_tools(shop)
    with ThreadPoolExecutor(8) as pool:
        rows = list(pool.map(lambda n: query(tools, f"select count(*) + {n} from orders")["rows"], range(64)))
    assert rows == [[[3 + n]] for n in range(64)]


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_a_live_writer_is_seen_and_not_blocked(shop, journal):
    with closing(sqlite3.connect(shop, timeout=0, isolation_level=None)) as writer:
        writer.execute(f"pragma journal_mode = {journal}")
        tools = sqlite_tools(shop, max_rows=1)
        assert "truncated" in query(tools, "select * from orders")
        writer.execute("delete from orders")
        assert query(tools, "select count(*) from orders")["rows"] == [[0]]


def test_a_locked_database_fails_a_call_and_not_the_setup(shop):
    with closing(sqlite3.connect(shop)) as writer:
        writer.execute("begin exclusive")
        tools = sqlite_tools(shop, timeout=0.05)
        with pytest.raises(ToolError, match="locked"):
            query(tools, "select * from orders")


@pytest.mark.parametrize("name", ["a b.db", "what?mode=rwc", "#1.db", "100%25.db", "file:é.db", ":memory:"])
def test_a_path_may_hold_any_character(shop, name):
    shop.rename(shop.with_name(name))
    assert query(Registry().tools.build(f"sqlite:{name}"), "select count(*) from orders")["rows"] == [[3]]
    assert [file.name for file in shop.parent.iterdir()] == [name]


def test_a_relative_path_survives_a_change_of_folder(shop, monkeypatch):
    tools = sqlite_tools("shop.db")
    monkeypatch.chdir(shop.parent.parent)
    assert query(tools, "select * from cheap")["rows"] == [["tea"]]


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("shpo.db", "shpo.db does not exist"),
        (".", "is not a file"),
        ("", "needs the path"),
        ("orders.csv", "file is not a database"),
    ],
)
def test_what_is_no_database_is_refused_and_nothing_is_created(shop, path, cause):
    shop.with_name("orders.csv").write_text("id,item\n1,tea\n")
    with pytest.raises(SettingError, match=cause):
        Registry().tools.build(f"sqlite:{path}")
    assert sorted(file.name for file in shop.parent.iterdir()) == ["orders.csv", "shop.db"]


def test_a_database_deleted_later_is_not_created_again(shop):
    tools = sqlite_tools(shop)
    shop.unlink()
    with pytest.raises(ToolError, match="unable to open"):
        query(tools, "select 1")
    assert not shop.exists()


@pytest.mark.parametrize("setting", [{"max_rows": 0}, {"max_bytes": 10}, {"timeout": 0}, {"timeout": 1e99}])
def test_a_useless_cap_is_refused(shop, setting):
    with pytest.raises(SettingError, match=next(iter(setting))):
        sqlite_tools(shop, **setting)
