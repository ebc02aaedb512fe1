import pytest

from agentcore import Registry, SettingError, ToolError
from agentcore_sqlite import sqlite_tools

TABLES = {"Customers": ["ID", "name"], "products": "*", "products_fts": "*"}


@pytest.fixture
def tools(store):
    return sqlite_tools(store, tables=TABLES, write=True)


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("select rowid, NAME from main.CUSTOMERS order by 1", [[1, "Ada"], [2, "Bo"]]),
        ("select count(*) from customers", [[2]]),
        ("select * from products where title like '%natural%' -- using like", [[3, "natural cake", 5]]),
        ("select name from customers c join products p on p.id = c.id where price = 4", [["Bo"]]),
        ("with recursive n(i) as (select 1 union select 2 from n) select count(*) from n", [[2]]),
        ("select value from json_each('[7]')", [[7]]),
        ("select title from products_fts('green') order by rank", [["green tea"]]),
        ("select highlight(products_fts, 0, '<', '>') from products_fts('green')", [["<green> tea"]]),
    ],
)
def test_what_is_listed_can_be_read(tools, call, sql, rows):
    assert call(tools, "sqlite_query", sql=sql) == rows


@pytest.mark.parametrize(
    "sql",
    [
        "select * from salaries",
        "select count(*) from main.SALARIES",
        "select 1 where ('Ada', 9000) in salaries",
        "select * from customers",
        'select "card" from customers',
        "select name from customers where card like '4%'",
        "select name from customers order by card",
        "select (select card from customers) from (select 1 as card)",
        "with products as (select card from customers) select * from products",
        "select name from customers natural join (select '4111' as card)",
        "select name from customers join (select '4111' as card) /* ' */ using (card)",
        "select name from customers join (select 1) on 0x1natural join (select '4111' as card)",
        "select id from customers indexed by by_card",
        "select * from cards",
        "select name from customers_fts('card:4111')",
        "select * from products_fts_data",
        "select count(*) from products_fts_data",
        "select sql from sqlite_master",
        "select count(*) from sqlite_schema",
        "select name from pragma_table_info('customers')",
        "select count(*) from pragma_table_list",
        "pragma table_info(salaries)",
        "select name from dbstat",
        "explain select name from customers",
        "query plan select name from customers",
        "select 1; select * from salaries",
    ],
)
def test_nothing_else_can_be_read_or_probed(tools, call, sql):
    for name in ("sqlite_query", "sqlite_execute"):
        with pytest.raises(ToolError, match=r"allowed|no such table|syntax error|one statement"):
            call(tools, name, sql=sql)


def test_a_refusal_names_the_columns_that_are_open(tools, call):
    with pytest.raises(ToolError, match="only these columns are allowed: id, name"):
        call(tools, "sqlite_query", sql="select * from customers")


def test_the_schema_names_nothing_hidden(store, call):
    tools = sqlite_tools(store, tables={"customers": ["id", "name"], "orders": ["customer_id", "product_id"]})
    assert call(tools, "sqlite_schema").splitlines() == [
        'CREATE TABLE "customers" ("id" INTEGER, "name" TEXT, PRIMARY KEY ("id"));',
        'CREATE TABLE "orders" ("customer_id", "product_id", '
        'FOREIGN KEY ("customer_id") REFERENCES "customers" ("id"));',
    ]
    with pytest.raises(ToolError, match=r"There are: customers, orders$"):
        call(tools, "sqlite_schema", table="salaries")


def test_a_listed_view_opens_itself_and_not_its_table(store, call):
    tools = Registry().tools.build(f"sqlite:{store}", tables='["masked"]')
    assert call(tools, "sqlite_query", sql="select * from masked") == [["Ada", "11"], ["Bo", "00"]]
    assert call(tools, "sqlite_query", sql="select count(*) from masked") == [[2]]
    assert call(tools, "sqlite_schema") == 'CREATE VIEW "masked" ("name" TEXT, "ending");'
    with pytest.raises(ToolError, match="no such table: customers"):
        call(tools, "sqlite_query", sql="with masked as (select card from customers) select * from masked")


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        (["produce"], "lists 'produce', but the database has only: customers, products"),
        ({"customers": ["nmae"]}, "no column 'nmae'"),
        ({"customers": "name"}, "a list of columns"),
        ({"customers": []}, "a list of columns"),
        ({"customers_fts": ["name"]}, "List it whole"),
        ({**TABLES, "customers_fts": "*"}, r"customers_fts reads customers\.card"),
        ({**TABLES, "cards": "*"}, r"cards reads customers\.card"),
    ],
)
def test_a_list_with_a_mistake_or_a_leak_is_refused(store, tables, cause):
    with pytest.raises(SettingError, match=cause):
        sqlite_tools(store, tables=tables)


@pytest.mark.parametrize(
    "sql",
    [
        "delete from salaries",
        "update customers set card = '0'",
        "update customers set name = card",
        "update customers set name = 'Al' where id = 1 returning card",
        "replace into customers (id, name, card) values (1, 'Ada', '0')",
        "insert into products (title) select card from customers",
        "delete from products_fts_data",
    ],
)
def test_writes_keep_to_the_list(store, tools, call, sql):
    before = store.read_bytes()
    with pytest.raises(ToolError, match=r"allowed|no such table|can't be added"):
        call(tools, "sqlite_execute", sql=sql)
    assert store.read_bytes() == before


@pytest.mark.parametrize(
    "sql",
    [
        "update customers set name = 'Al' where id = 1",
        "insert into products values (1, 'x', 1) on conflict (id) do update set price = 9",
        "insert into products_fts (rowid, title) values (9, 'new')",
    ],
)
def test_what_is_listed_can_be_written(tools, call, sql):
    assert call(tools, "sqlite_execute", sql=sql) == '{"changed":1}'


def test_search_ranks_rows_and_reaches_only_listed_indexes(tools, call):
    assert call(tools, "sqlite_search", words="TEA") == [[2, "tea, more tea"], [1, "green tea"]]
    with pytest.raises(ToolError, match=r"full-text table: products_fts\.$"):
        call(tools, "sqlite_search", words="4111", table="customers_fts")


@pytest.mark.parametrize(
    ("table", "words", "ids"),
    [
        ("products_fts", "gre* tea", [1]),
        ("products_fts", '"green" (tea) -', [1]),
        ("products_fts", "green OR cake", []),
        ("products_fts", "title:green '; \0", []),
        ("ORDERS_FTS", "op*", [1, 2]),
        ("orders_fts", 'sent"', [3]),
    ],
)
def test_search_words_are_never_operators(store, call, table, words, ids):
    assert [row[0] for row in call(sqlite_tools(store), "sqlite_search", words=words, table=table)] == ids
