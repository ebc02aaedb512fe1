import gc
import traceback
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path
from threading import Barrier

import psycopg
import pytest
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool, ConnectionPool

from agentcore import SettingError, default_registry
from agentcore.checkpoint.base import ThreadInfo
from agentcore.checkpoint.postgres import PostgresSaver
from agentcore.checkpoint.postgres.aio import AsyncPostgresSaver
from agentcore.errors import JournalError, ThreadBusyError
from agentcore.graph import START, StateGraph
from agentcore.store.postgres import PostgresStore
from agentcore.testing import CheckpointerSuite
from agentcore.types import Command, RetryPolicy, interrupt

THREAD = {"configurable": {"thread_id": "t"}}
HERE = Path(__file__).parent
CONNECTIONS = """SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND application_name = 'agentcore'"""


def count(state):
    return {"count": state.get("count", 0) + 1}


def graph_of(checkpointer, node=count, **options):
    return StateGraph(dict).add_node("node", node, **options).add_edge(START, "node").compile(checkpointer)


class TestConformance(CheckpointerSuite):
    @pytest.fixture
    def open_checkpointer(self, url):
        sizes = iter([4, 1])  # Unequal, so that the two share no connection.
        return lambda: PostgresSaver(url, pool_size=next(sizes))


def test_each_form_of_spec_reaches_the_same_threads(url):
    keywords = psycopg.conninfo.make_conninfo(**psycopg.conninfo.conninfo_to_dict(url))
    specs = [url, url.replace("postgresql:", "postgres:"), f"postgres:{url}", f"postgres:{keywords}"]
    assert [graph_of(spec).invoke({}, THREAD)["count"] for spec in specs] == [1, 2, 3, 4]


def test_a_bare_spec_reads_libpqs_variables(url, monkeypatch):
    for key, value in psycopg.conninfo.conninfo_to_dict(url).items():
        monkeypatch.setenv("PGDATABASE" if key == "dbname" else f"PG{key.upper()}", value)
    assert [graph_of(spec).invoke({}, THREAD)["count"] for spec in (url, "postgres:")] == [1, 2]


async def test_langgraphs_ways_to_open_one(url):
    with PostgresSaver.from_conn_string(url, pipeline=True) as saver:
        saver.setup()
        assert graph_of(saver).invoke({}, THREAD) == {"count": 1}
    with pytest.raises(JournalError, match="has been closed"):
        saver.get(THREAD)
    async with AsyncPostgresSaver.from_conn_string(url) as saver:
        await saver.setup()
        assert await graph_of(saver).ainvoke({}, THREAD) == {"count": 2}
    async with await psycopg.AsyncConnection.connect(url) as connection:
        assert await graph_of(AsyncPostgresSaver(connection)).ainvoke({}, THREAD) == {"count": 3}
    keywords = {"autocommit": True, "row_factory": dict_row, "prepare_threshold": 0}
    async with AsyncConnectionPool(url, kwargs=keywords, min_size=1, open=False) as pool:
        assert await graph_of(AsyncPostgresSaver(pool)).ainvoke({}, THREAD) == {"count": 4}
    with ConnectionPool(url, kwargs=keywords, min_size=1, open=False) as pool:
        assert graph_of(PostgresSaver(conn=pool)).invoke({}, THREAD) == {"count": 5}


def test_a_given_connection_lends_its_schema_and_keeps_its_transaction(url, sql):
    sql("CREATE SCHEMA shop")
    with psycopg.connect(url, row_factory=dict_row) as connection:
        connection.execute("SET search_path = shop; CREATE TABLE mine ()")
        with PostgresSaver(connection) as saver:
            graph_of(saver).invoke({}, THREAD)
        connection.rollback()
    assert sql("SELECT id FROM shop.agentcore_threads") == [b"t"]
    assert sql("SELECT to_regclass('shop.mine')") == [None]


def test_schemas_share_neither_threads_nor_locks(url):
    other = graph_of(default_registry.checkpointers.build(url, schema='Odd "name", %s', pool_size="1"))
    graph = graph_of(url, lambda state: other.invoke({"count": 10}, THREAD))
    assert graph.invoke({}, THREAD) == {"count": 11}
    assert len([*other.get_state_history(THREAD)]) == 3


def test_a_schema_whose_name_would_be_cut_short_is_refused(url, sql):
    with pytest.raises(SettingError, match="would cut the schema's name"):
        PostgresSaver(url, schema="tenant" * 11 + "a")
    assert sql("SELECT nspname FROM pg_namespace WHERE nspname LIKE 'tenant%'") == []


def test_a_search_path_without_a_schema_is_refused(url):
    with pytest.raises(JournalError, match="no schema of its search path exists"):
        PostgresSaver(f"{url}&options=-csearch_path%3Dmissing")


async def test_a_pool_whose_configure_might_choose_a_schema_needs_it_named(url, sql):
    async def configure(connection):
        await connection.execute("SET search_path = shop")

    pool = AsyncConnectionPool(url, configure=configure, open=False)
    with pytest.raises(SettingError, match="schema="):
        AsyncPostgresSaver(pool)
    await graph_of(AsyncPostgresSaver(pool, schema="shop")).ainvoke({}, THREAD)
    assert sql("SELECT id FROM shop.agentcore_threads") == [b"t"]


def test_a_lock_keeps_out_those_on_the_same_connection_and_on_others(url):
    with PostgresSaver(url) as twin, PostgresSaver(url, pool_size=1) as stranger:
        with PostgresSaver(url) as saver:
            assert [each.try_lock("t") for each in (saver, saver, twin, stranger)] == [True] + [False] * 3
        assert stranger.try_lock("t")


def test_a_lock_is_seen_without_taking_it(url):
    with PostgresSaver(url) as saver, PostgresSaver(url, pool_size=1) as watcher:
        assert all(map(saver.try_lock, "abcdefgh"))
        assert [*filter(watcher.is_locked, "abcdefghijk")] == [*"abcdefgh"]


def test_many_runs_and_savers_share_a_few_connections(url, sql):
    everyone = Barrier(60, action=lambda: connections.extend(sql(CONNECTIONS)), timeout=60)
    connections = []

    def serve(request):
        graph = graph_of(url, lambda state: {"place": everyone.wait()})
        return graph.invoke({}, {"configurable": {"thread_id": request}})["place"]

    with ThreadPoolExecutor(60) as pool:
        assert sorted(pool.map(serve, range(60))) == [*range(60)]
    assert 1 <= connections[0] <= 4
    assert sql("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'") == [0]


def test_closing_ends_the_connections(url, sql):
    with PostgresSaver(url) as saver:
        graph_of(saver).invoke({}, THREAD)
        assert sql(CONNECTIONS) == [1]
    assert any(sql(CONNECTIONS) == [0] for _ in range(200))


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_writer_that_lost_its_connection_goes_on_with_a_new_one(url, cut_connections, durability):
    saver, payments = PostgresSaver(url), []

    def pay():
        payments.append("paid")
        cut_connections()

    def node(state, runtime):
        cut_connections()
        runtime.effect("pay", pay)
        assert not PostgresSaver(url, pool_size=1).try_lock("t")
        return {"count": 1}

    assert graph_of(saver, node).invoke({}, THREAD, durability=durability) == {"count": 1}
    assert payments == ["paid"]
    assert [effect.status for effect in saver.read_effects("t")] == ["done"]


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_writer_whose_lock_was_taken_meanwhile_starts_no_effect(
    url, cut_connections, durability, monkeypatch
):
    monkeypatch.setattr("agentcore._journal.log.commits._RELOCK_SECONDS", 0.1)
    saver, rival, payments, before = PostgresSaver(url), PostgresSaver(url, pool_size=1), [], []

    def pay(state, runtime):
        if not before:
            cut_connections()
            assert rival.try_lock("t")
            before.append([*saver.read_records("t")])
        runtime.effect("pay", lambda: payments.append("paid"))

    graph = graph_of(saver, pay, retry_policy=RetryPolicy(0, retry_on=Exception, jitter=False))
    with pytest.raises(JournalError, match="the connection that held thread 't' was lost"):
        graph.invoke({}, THREAD, durability=durability)
    assert payments == []
    assert [[*saver.read_records("t")]] == before
    rival.unlock("t")
    assert graph_of(saver).invoke({}, THREAD) == {"count": 1}


def test_a_commit_whose_answer_was_lost_is_not_made_twice(url, monkeypatch):
    saver, execute, lost = PostgresSaver(url), psycopg.RawCursor.execute, []

    def lose_the_answer(cursor, statement, *parameters, **options):
        result = execute(cursor, statement, *parameters, **options)
        if "INSERT" in statement and len(lost) < 3:
            lost.append(statement)
            cursor.connection.close()
            raise psycopg.OperationalError("The connection was reset.")
        return result

    monkeypatch.setattr(psycopg.RawCursor, "execute", lose_the_answer)
    graph = graph_of(saver, lambda state, runtime: {"count": runtime.effect("pay", lambda: 1)})
    assert graph.invoke({}, THREAD) == {"count": 1}
    assert len(lost) == 3
    assert (saver.verify("t").records, saver.get_thread("t").status) == (5, "finished")


def test_a_fenced_writer_leaves_its_successors_work_alone(url, cut_connections):
    def stall(state):
        with pytest.raises(ThreadBusyError):
            successor.invoke({}, THREAD)
        cut_connections()
        successor.invoke({}, THREAD)
        return {"count": -1}

    class Elsewhere(PostgresSaver):
        location = "another process"

    successor = graph_of(Elsewhere(url, pool_size=1))
    with pytest.raises(JournalError, match="was lost"):
        graph_of(url, stall).invoke({}, THREAD)
    assert successor.get_state(THREAD).values == {"count": 1}
    assert successor.checkpointer.get_thread("t").status == "finished"


def test_a_restart_between_runs_goes_unnoticed(url, server):
    graph = graph_of(url)
    graph.invoke({}, THREAD)
    server.control("restart")
    assert graph.invoke({}, THREAD) == {"count": 2}


def test_a_stream_that_is_collected_during_a_statement_frees_its_thread(url, monkeypatch):
    graph = graph_of(saver := PostgresSaver(url, pool_size=1))
    garbage = [graph.stream({}, THREAD, stream_mode="values")]
    next(garbage[0])
    execute = psycopg.RawCursor.execute

    def collect_and_execute(*arguments, **options):
        if garbage:
            garbage.clear()
            gc.collect()
        return execute(*arguments, **options)

    monkeypatch.setattr(psycopg.RawCursor, "execute", collect_and_execute)
    assert saver.get_thread("u") is None
    assert PostgresSaver(url).try_lock("t")


@pytest.mark.parametrize(("default", "flushed"), [("off", "on"), ("remote_apply", "remote_apply")])
def test_only_durable_commits_wait_for_the_disk(url, sql, default, flushed):
    graph = graph_of(f"{url}&options=-csynchronous_commit%3D{default}")
    sql("""
        CREATE TABLE commits (level text);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
            $$ BEGIN INSERT INTO commits VALUES (current_setting('synchronous_commit')); RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER note AFTER INSERT ON agentcore_records INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION note()""")
    graph.invoke({}, THREAD, durability="async")
    *steps, last = sql("DELETE FROM commits RETURNING level")
    assert (set(steps), last) == ({"off"}, flushed)
    graph.invoke({}, THREAD, durability="sync")
    assert set(sql("SELECT level FROM commits")) == {flushed}


def test_a_role_that_may_only_read_and_write_rows_is_enough(url, sql, server):
    PostgresSaver(url).close()
    sql(f"CREATE ROLE clerk LOGIN PASSWORD '{server.password}'")
    sql("GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO clerk")
    assert graph_of(url.replace("ann:", "clerk:")).invoke({}, THREAD) == {"count": 1}


@pytest.mark.parametrize("kind", [PostgresSaver, PostgresStore])
def test_a_newer_format_is_refused_untouched(url, sql, kind):
    sql("CREATE TABLE agentcore_formats AS SELECT unnest(ARRAY['journal', 'store']) AS part, 9 AS version")
    with pytest.raises(JournalError, match=r"has format 9, and this release reads \d"):
        kind(url)
    assert sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == ["agentcore_formats"]


def test_langgraphs_schema_is_refused_and_another_works(url, sql):
    sql("CREATE TABLE checkpoint_migrations (v integer)")
    with pytest.raises(JournalError, match=r"LangGraph's data.*schema="):
        PostgresSaver(url)
    assert graph_of(PostgresSaver(url, schema="agentcore")).invoke({}, THREAD) == {"count": 1}


def refund(state, runtime):
    receipt = runtime.effect("pay", lambda: state["receipt"])
    return {"receipt": receipt, "mailed": interrupt("mail it?")}


@pytest.mark.parametrize("version", [1, 2])
def test_each_format_opens(url, sql, version):
    sql((HERE / "fixtures" / f"format-{version}.sql").read_text())
    graph = graph_of(url, refund)
    assert [
        info.id for info in graph.checkpointer.find_threads(status="paused", metadata={"user": "ann"})
    ] == ["t"]
    assert graph.invoke(Command(resume=True), THREAD) == {"receipt": Decimal("9.50"), "mailed": True}
    store = PostgresStore(url, index={"embed": lambda texts: [[1, 0]] * len(texts)})
    [item] = store.search(("users",), query="anything")
    assert (item.namespace, item.value, item.score) == (("users", "ann"), {"limit": Decimal(20)}, 0.6)
    assert store.get(("users", "ann"), "card") == item


VERSIONS = "SELECT part || ' ' || version FROM agentcore_formats ORDER BY part"


def test_format_1_is_read_as_it_is_and_becomes_format_2_when_it_is_written(url, sql):
    sql((HERE / "fixtures" / "format-1.sql").read_text())
    reader = graph_of(f"{url}&options=-cdefault_transaction_read_only%3Don", refund)
    assert reader.get_state(THREAD).next == ("node",)
    PostgresStore(url).put(("users",), "bob", {})
    assert sql(VERSIONS) == ["journal 1", "store 1"]

    graphs = [graph_of(url) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        runs = pool.map(lambda n: graphs[n].invoke({}, {"configurable": {"thread_id": n}}), range(4))
        assert list(runs) == [{"count": 1}] * 4
    assert sql(VERSIONS) == ["journal 2", "store 1"]


def test_a_format_that_a_later_release_has_raised_meanwhile_is_not_lowered(url, sql):
    sql((HERE / "fixtures" / "format-1.sql").read_text())
    graph = graph_of(url)
    sql("UPDATE agentcore_formats SET version = 9 WHERE part = 'journal'")
    with pytest.raises(JournalError, match="has format 9"):
        graph.invoke({}, {"configurable": {"thread_id": "new"}})
    assert sql(VERSIONS) == ["journal 9", "store 1"]


@pytest.mark.parametrize(
    ("address", "error", "cause"),
    [
        ("postgresql://ann:hunter2@/db?host={empty}", JournalError, "Is the server running"),
        ("postgresql://ann:hunter2@/db?host={socket}", JournalError, "password authentication failed"),
        ("postgresql://ann:a@hunter2@/db?host={empty}", SettingError, "%40"),
        ("postgresql://ann:1/hunter2@/db?host={empty}", SettingError, "%2F"),
        ("postgresql://ann:%hunter2@/db?host={empty}", SettingError, "%25"),
        ("postgresql+psycopg://ann:hunter2@/db?host={empty}", SettingError, "postgresql://USER"),
        ("host={empty} password=a hunter2", SettingError, "host=HOST"),
    ],
)
def test_a_bad_address_is_one_error_without_its_password(server, tmp_path_factory, address, error, cause):
    with pytest.raises(error, match=cause) as raised:
        PostgresSaver(address.format(empty=tmp_path_factory.mktemp("no"), socket=server.folder) + " ")
    shown = "".join(traceback.format_exception(raised.value))
    assert "hunter2" not in shown
    assert shown.count("Traceback") == 1


def test_a_repr_names_the_place_without_its_password(url, server):
    for shown in (repr(PostgresSaver(url)), repr(PostgresStore(url))):
        assert str(server.folder) in shown
        assert server.password not in shown


@pytest.mark.parametrize("wanted", [{}, {"status": "running", "metadata": {"user": "ada"}}])
def test_a_thread_that_changes_during_a_long_listing_is_listed_once(url, wanted):
    saver, listed = PostgresSaver(url), []
    infos = [ThreadInfo(str(time), "running", {"user": "ada"}, time, 0) for time in range(600)]
    for info in infos:
        saver.put_thread(info)
    for info in saver.find_threads(**wanted):
        listed.append(int(info.id))
        saver.put_thread(infos[len(listed) - 1]._replace(microseconds=1000 + len(listed)))
    assert sorted(listed) == list(range(600))
