import sqlite3
from contextlib import closing

import pytest

from agentcore import SettingError, ToolError
from agentcore_sqlite import query, sqlite_tools

SALES = """
create table sales (id integer primary key, "Net Amount" real, "a ""b"" `c`" text, day text, margin real);
insert into sales values (1, 40, 'it''s "x"', '2026-01-02', 1), (2, 2, 'tea', '2026-01-20', 1);
create table log (event text);
create view labelled as select id, "sale" as kind from sales;
create trigger logging after delete on sales begin insert into log values ("deleted"); end;
"""


@pytest.fixture
def sales(tmp_path):
    path = tmp_path / "sales.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(f"begin; {SALES} commit;")
    return path


@pytest.fixture(params=[None, ["sales", "log", "labelled"]], ids=["open", "listed"])
def tools(sales, request):
    return sqlite_tools(sales, tables=request.param, write=True)


@pytest.mark.parametrize(
    "sql",
    [
        'select sum("Net_Amount") from sales',
        "select sum(s.Net_Amount) from sales s",
        'select id from sales where "Net_Amount" > 10',
        'select count(*) from sales group by "Net_Amount"',
        'select id from sales group by id having "Net_Amount" > 1',
        'select id from sales order by "Net_Amount"',
        'select rank() over (order by "Net_Amount") from sales',
        'select id from sales join log on event = "Net_Amount"',
        'with big as (select "Net_Amount" from sales) select * from big',
        '''select /* it's */ id -- "\n, '"', "Net_Amount" from "SALES"''',
        'update sales set margin = "Net_Amount" * 2',
        'delete from sales where "Net_Amount" > 10',
        'delete from sales returning "Net_Amount"',
        'insert into log select "Net_Amount" from sales',
        'insert into sales (id) values (1) on conflict (id) do update set margin = "Net_Amount"',
    ],
)
def test_a_misspelt_column_is_an_error_that_names_the_right_one(tools, sales, sql):
    before = sales.read_bytes()
    name = "sqlite_query" if sql.startswith(("select", "with")) else "sqlite_execute"
    with pytest.raises(ToolError, match=r'no such column: \S*Net_Amount\. Did you mean "Net Amount"\?'):
        tools.get(name)(sql)
    assert sales.read_bytes() == before


def test_text_in_double_quotes_is_told_to_use_single_ones(tools):
    with pytest.raises(ToolError, match=r'no such column: opened\. .*single quotes for text.* has: "event"'):
        tools.get("sqlite_execute")('insert into log values ("opened")')


def test_a_right_statement_runs_as_it_was_written(tools):
    sql = 'select sum("net amount"), "a ""b"" `c`" as "x" from "sales" where "x" = \'it\'\'s "x"\''
    assert tools.get("sqlite_query")(sql) == (
        r"""{"columns":["sum(\"net amount\")","x"],"rows":[[40.0,"it's \"x\""]]}"""
    )


def test_views_and_triggers_keep_their_text_in_double_quotes(tools, call):
    assert call(tools, "sqlite_query", sql='select "kind" from labelled') == [["sale"], ["sale"]]
    tools.get("sqlite_execute")('delete from sales where "id" = 1')
    assert call(tools, "sqlite_query", sql="select * from log") == [["deleted"]]


def test_the_advice_names_nothing_that_is_hidden(sales):
    run = sqlite_tools(sales, tables={"sales": ["id"]}).get("sqlite_query")
    with pytest.raises(ToolError, match=r'text\. sales has: "id"\.$') as error:
        run('select "margins" as log from sales')
    assert "Did you mean" not in str(error.value)
    with pytest.raises(ToolError, match="no such table: log"):
        run('select "events" from log')


def test_a_named_query_with_a_misspelt_column_is_refused_at_once(sales):
    @query('select sum("Net_Amount") from sales where day > :day')
    def total(day: str):
        """Sum the sales."""

    with pytest.raises(SettingError, match=r"total does not compile: no such column: Net_Amount\. Double"):
        sqlite_tools(sales, queries=[total])


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("select SUM('Net Amount') from sales", "'Net Amount' is text there"),
        ("select count(distinct 'day') from sales", "'day' is text there"),
        ("select id from sales order by 'Net Amount' desc", "is text there"),
        ("select count(*) from sales group by 'day'", "is text there"),
        ("delete from sales where 'Net Amount' > 10", "is text there"),
        ("delete from sales where id > 0 and 'day' != '2026-01-02'", "is text there"),
        ("select cast(trim(day) AS date) from sales", "no type DATE"),
        ("delete from sales where day > date('now', '-1 week')", "no date modifier '-1 week'"),
        ("select strftime('%Y', min(day), 'start of quarter') from sales", "no date modifier"),
    ],
)
def test_other_mistakes_that_sqlite_would_run_are_errors(tools, sql, cause):
    with pytest.raises(ToolError, match=cause):
        tools.get("sqlite_query" if sql.startswith("select") else "sqlite_execute")(sql)


@pytest.mark.parametrize(
    ("sql", "value"),
    [
        ("select max('a', 'b')", "b"),
        ("select count('x') from sales", 2),
        ("select count(*) from sales where 'on 2026-01-02' like '%' || day", 1),
        ("select count(*) from sales where 'tea' = [a \"b\" `c`]", 1),
        ("select id from sales order by 'tea' = [a \"b\" `c`] desc", 2),
        ("select (select day as date) from sales", "2026-01-02"),
        ("select cast('7' as decimal(5, 2))", 7),
        ("select strftime('%d', '2026-01-09', '-' || 7 || ' days', 'weekday 1')", "05"),
        ("select date(86400, 'unixepoch', 'start of month')", "1970-01-01"),
        ("select 'sum(''x'')' -- order by 'x'", "sum('x')"),
    ],
)
def test_what_only_looks_like_such_a_mistake_runs(tools, call, sql, value):
    assert call(tools, "sqlite_query", sql=sql)[0] == [value]
