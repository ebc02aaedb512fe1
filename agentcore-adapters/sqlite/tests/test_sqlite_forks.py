import multiprocessing
import os
import sqlite3
import threading
import time
from contextlib import closing, suppress

import pytest

from agentcore import ToolError
from agentcore_sqlite import sqlite_tools

pytestmark = [
    pytest.mark.processes,
    pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]

ENDLESS = (
    "with recursive numbers (n) as (select 1 union all select n + 1 from numbers) "
    "select count(*) from products, numbers"
)


def is_locked(path):
    with closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as connection:
        try:
            connection.execute("begin exclusive")
        except sqlite3.OperationalError:
            return True
    return False


@pytest.mark.parametrize(
    ("name", "sql"),
    [("sqlite_query", ENDLESS), ("sqlite_execute", f"update products set price = ({ENDLESS})")],
    ids=["read", "write"],
)
def test_a_child_that_is_forked_during_a_call_can_write(store, call, name, sql):
    hasty = sqlite_tools(store, write=True, timeout=0.5)
    tools = sqlite_tools(store, write=True)

    def run_until_the_timeout():
        with suppress(ToolError):
            call(hasty, name, sql=sql)

    caller = threading.Thread(target=run_until_the_timeout)
    caller.start()
    while caller.is_alive() and not is_locked(store):
        time.sleep(0.01)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: call(tools, "sqlite_execute", sql="update products set price = 7"), daemon=True
    )
    child.start()
    child.join(30)
    caller.join()

    assert call(tools, "sqlite_query", sql="select distinct price from products") == [[7]]
