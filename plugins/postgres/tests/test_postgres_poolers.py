"""Through a real PgBouncer, in each of its modes."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import psycopg
import pytest

from agentcore import ChatAgent
from agentcore.errors import JournalError, ThreadBusyError
from agentcore.graph import START, StateGraph
from agentcore.testing import CheckpointerSuite, MockModel
from agentcore.thread_index import ThreadIndex
from agentcore_postgres import PostgresSaver, PostgresStore

pytestmark = [pytest.mark.processes, pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")]

THREAD = {"configurable": {"thread_id": "t"}}
LOCKS = """SELECT objid FROM pg_locks JOIN pg_database ON pg_database.oid = database
    WHERE locktype = 'advisory' AND datname = current_database()"""
forking = multiprocessing.get_context("fork")


@pytest.fixture
def pooler(pgbouncer_program, server, url):
    """Starts PgBouncer before the test's database, with these settings, and returns the URL through it."""

    def start(**settings):
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="agentcore-pooler-")))
        (folder / "users").write_text(f'"ann" "{server.password}"\n')
        settings = {
            "pool_mode": "transaction",
            "default_pool_size": 8,
            "query_wait_timeout": 20,
            "unix_socket_dir": folder,
            "listen_port": 5432,
            "auth_type": "plain",
            "auth_file": folder / "users",
            **settings,
        }
        lines = ["[databases]", f"* = host={server.folder} port=5432", "[pgbouncer]"]
        lines += (f"{name} = {value}" for name, value in settings.items())
        (folder / "settings.ini").write_text("\n".join(lines))
        user = "nobody" if os.geteuid() == 0 else None  # It refuses root.
        if user:
            shutil.chown(folder, user)
        process = subprocess.Popen([pgbouncer_program, "--quiet", folder / "settings.ini"], user=user)
        stack.enter_context(process)
        stack.callback(process.kill)
        pooled_url = url.replace(str(server.folder), str(folder))
        assert eventually(lambda: answers(pooled_url))
        return pooled_url

    with ExitStack() as stack:
        yield start


def answers(url):
    with suppress(psycopg.OperationalError), psycopg.connect(url):
        return True
    return False


def eventually(condition):
    return any(condition() or time.sleep(0.01) for _ in range(1000))


def count(state):
    return {"count": state.get("count", 0) + 1}


def graph_of(saver, node=count, store=None):
    return StateGraph(dict).add_node("node", node).add_edge(START, "node").compile(saver, store=store)


def remember(state, runtime):
    runtime.store.put(("notes",), "last", state)
    return count(state)


class TestConformance(CheckpointerSuite):
    @pytest.fixture
    def open_checkpointer(self, pooler):
        pooled_url, sizes = pooler(server_round_robin=1), iter([None, 2])
        return lambda: PostgresSaver(pooled_url, pool_size=next(sizes))


@pytest.mark.parametrize("servers", [1, 8])
@pytest.mark.parametrize("mode", ["transaction", "session"])
def test_tenants_stay_in_their_schemas(pooler, sql, mode, servers):
    pooled_url = pooler(pool_mode=mode, default_pool_size=servers)
    graphs = {
        tenant: graph_of(
            PostgresSaver(pooled_url, schema=tenant), remember, PostgresStore(pooled_url, schema=tenant)
        )
        for tenant in "ab"
    }

    def take_turns(tenant):
        for _ in range(10):
            state = graphs[tenant].invoke({"tenant": tenant}, {"configurable": {"thread_id": tenant}})
        return state["count"]

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(take_turns, "ab")) == [10, 10]
    for tenant, graph in graphs.items():
        assert sql(f"SELECT id FROM {tenant}.agentcore_threads") == [tenant.encode()]
        assert graph.store.get(("notes",), "last").value["tenant"] == tenant
    assert sql(LOCKS) == []


def test_threads_are_indexed_searched_and_erased(pooler, sql):
    with PostgresSaver(pooler(server_round_robin=1)) as saver:
        agent = ChatAgent(MockModel("Noted."), checkpointer=saver)
        index = ThreadIndex(saver)
        for thread in "abcdefgh":  # So often that a direct connection would prepare its statements.
            agent.chat(f"Teapot {thread}", thread=thread)
            [found] = index.search(f'"teapot {thread}"').threads
            assert found.thread.info.id == thread
        saver.delete_thread("a")
    assert sql("SELECT count(*) FROM agentcore_index_threads") == [7]
    assert sql(LOCKS) == []


def test_a_thread_has_one_writer_in_a_busy_pool(pooler, sql):
    pooled_url, is_done = pooler(default_pool_size=3), forking.Event()

    def be_another_application():
        with psycopg.connect(pooled_url, autocommit=True, prepare_threshold=None) as connection:
            while not is_done.is_set():
                connection.execute("SET search_path = elsewhere; SELECT pg_advisory_unlock_all()")

    def take_turns():
        graph, accepted = graph_of(PostgresSaver(pooled_url, schema="shop")), 0
        while accepted < 15:
            with suppress(ThreadBusyError):
                accepted += bool(graph.invoke({}, THREAD))

    stranger, *writers = (forking.Process(target=f) for f in (be_another_application, *[take_turns] * 4))
    for process in (stranger, *writers):
        process.start()
    for writer in writers:
        writer.join(60)
    is_done.set()
    stranger.join(60)
    assert [process.exitcode for process in (stranger, *writers)] == [0] * 5
    graph = graph_of(PostgresSaver(pooled_url, schema="shop"))
    assert graph.get_state(THREAD).values == {"count": 60}
    assert len(list(graph.get_state_history(THREAD))) == 180


def test_nothing_is_left_on_the_server_connection(pooler, url, sql):
    sql(f"ALTER DATABASE {psycopg.conninfo.conninfo_to_dict(url)['dbname']} SET synchronous_commit = off")
    pooled_url = pooler(default_pool_size=1)
    traces = """SELECT pg_backend_pid(), array(SELECT name FROM pg_prepared_statements),
        array(SELECT name || setting FROM pg_settings ORDER BY name)"""
    with psycopg.connect(pooled_url, autocommit=True, application_name="shop") as stranger:
        before = stranger.execute(traces).fetchall()
        graph = graph_of(
            PostgresSaver(pooled_url, schema="a"), remember, PostgresStore(pooled_url, schema="a")
        )
        for _ in range(10):
            graph.invoke({}, THREAD)
        assert stranger.execute(traces).fetchall() == before
    assert sql(LOCKS) == []


def test_a_lock_outlasts_a_refused_write_and_holds_back_no_vacuum(pooler, url, sql):
    saver = PostgresSaver(pooler())
    graph_of(saver).invoke({}, THREAD)
    assert saver.try_lock("t")
    assert not saver.append_records("t", [saver.last_record("t")], durable=False)
    with pytest.raises(JournalError, match="out of range"):
        saver.append_records("t", [saver.last_record("t")._replace(kind=1 << 20)], durable=False)
    assert not PostgresSaver(url).try_lock("t")
    held = "SELECT backend_xmin FROM pg_stat_activity WHERE state = 'idle in transaction'"
    assert sql(held) == [None]
    saver.unlock("t")
    assert sql(held) == sql(LOCKS) == []


def test_a_killed_process_frees_its_thread(pooler, sql):
    pooled_url = pooler(default_pool_size=1)

    def die():
        graph_of(pooled_url, lambda state: os.kill(os.getpid(), signal.SIGKILL)).invoke({}, THREAD)

    process = forking.Process(target=die)
    process.start()
    process.join(60)
    assert process.exitcode == -signal.SIGKILL
    assert eventually(lambda: sql(LOCKS) == [])
    assert graph_of(pooled_url).invoke(None, THREAD) == {"count": 1}


def test_a_writer_whose_server_connection_is_lost_locks_its_thread_again(pooler, url, cut_connections):
    def is_free():
        return PostgresSaver(url).try_lock("t")

    def pay(state, runtime):
        cut_connections()
        return {"was_free": runtime.effect("pay", is_free)}

    assert graph_of(pooler(), pay).invoke({}, THREAD) == {"was_free": False}


def test_a_finished_run_outlasts_a_crash_of_a_server_that_does_not_flush(pooler, url, sql, server):
    sql(f"ALTER DATABASE {psycopg.conninfo.conninfo_to_dict(url)['dbname']} SET synchronous_commit = off")
    graph_of(pooler()).invoke({}, THREAD)
    server.crash()
    assert graph_of(url).get_state(THREAD).values == {"count": 1}


@pytest.mark.parametrize("kind", [PostgresSaver, PostgresStore])
def test_statement_mode_is_refused(pooler, kind):
    with pytest.raises(JournalError, match=r"statement mode.*Set pool_mode to transaction or session"):
        kind(pooler(pool_mode="statement"))


def test_another_clients_search_path_is_refused(pooler, sql):
    sql("CREATE SCHEMA other")
    pooled_url = pooler(default_pool_size=1)
    with psycopg.connect(pooled_url, autocommit=True) as stranger:
        stranger.execute("SET search_path = other")
    with pytest.raises(JournalError, match=r"search path.*schema="):
        PostgresSaver(pooled_url)


def test_a_search_path_that_the_pooler_drops_is_refused(pooler, sql):
    sql("CREATE SCHEMA shop")
    with pytest.raises(JournalError, match=r"search path.*schema="):
        PostgresSaver(f"{pooler(ignore_startup_parameters='options')}&options=-csearch_path%3Dshop")
