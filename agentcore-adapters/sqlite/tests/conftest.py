import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from agentcore import ToolContext

STORE = """
create table customers (id integer primary key, name text unique, card text, note text default 'hush');
insert into customers (id, name, card) values (1, 'Ada', '4111'), (2, 'Bo', '5500');
create index by_card on customers (card);
create table products (id integer primary key, title text, price real);
insert into products values (1, 'green tea', 3.5), (2, 'tea, more tea', 4), (3, 'natural cake', 5);
create table orders (
    id integer primary key, customer_id references customers (id), product_id references products (id),
    status text, day text
);
insert into orders values
    (1, 1, 1, 'open', '2026-01-02'), (2, 2, 2, 'open', '2026-01-03'), (3, 1, 3, 'sent', '2026-02-01');
create table salaries (name text, amount);
insert into salaries values ('Ada', 9000);
create view cards as select name, card from customers;
create view masked as select name, substr(card, -2) as ending from customers;
create view all_orders as select * from orders;
create virtual table products_fts using fts5(title, content=[products], content_rowid=id);
insert into products_fts (products_fts) values ('rebuild');
create virtual table customers_fts using fts5(name, card, content='customers', content_rowid=id);
insert into customers_fts (customers_fts) values ('rebuild');
create virtual table orders_fts using fts4(status, content="orders");
insert into orders_fts (orders_fts) values ('rebuild');
"""


@pytest.fixture(scope="session")
def original_store(tmp_path_factory):
    path = tmp_path_factory.mktemp("original") / "store.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(f"begin; {STORE} commit;")
    return path


@pytest.fixture
def store(original_store, tmp_path):
    """The path of a shop's database, with things to hide."""
    return shutil.copy(original_store, tmp_path / "store.db")


@pytest.fixture
def call():
    """Calls a tool as an agent does. Of a result with rows, it gives those."""

    def run(tools, name, context=None, /, **arguments):
        tool = tools.get(name)
        result = tool.run(tool.parse(arguments), ToolContext(context))
        return json.loads(result)["rows"] if result.startswith('{"columns"') else result

    return run
