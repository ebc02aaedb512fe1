"""What a Runner has accepted runs once, and pays at most once, wherever its process dies."""

import asyncio
import random
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack

import pytest

from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.runs import Runner
from agentcore.types import Command, Reconciled

from . import background_shop
from .background_shop import ORDERS, make_target

pytestmark = pytest.mark.processes


def payments(ledger):
    return Counter(ledger.read_text().split() if ledger.exists() else ())


def orders_in(kind, target, thread):
    if kind == "agent":
        return [message.text for message in target.history(thread) if message.role == "user"]
    log = target.get_state({"configurable": {"thread_id": thread}}).values.get("log", [])
    return [each for each in log if each != "thanked"]


def has_unknown_outcome(saver, thread):
    return any(effect.status == "unknown" for effect in saver.read_effects(thread))


@pytest.mark.parametrize("storage", ["transactions", "plain"])
@pytest.mark.parametrize("kind", ["agent", "graph"])
async def test_a_server_dies_after_each_of_its_writes(tmp_path, kind, storage):
    subprocess.run([sys.executable, background_shop.__file__, "die", kind, storage, tmp_path], check=True)

    reconciled = []

    async def recover(folder):
        with SqliteSaver(folder / "db") as saver:
            target = make_target(kind, saver, folder / "ledger")
            async with Runner(target) as runner:
                runs = (await runner.aruns("t"))[::-1]
                stored = [run.id for run in runs]
                for run in runs:
                    output = await runner.aresult(run, timeout=60)
                    if kind == "graph" and "__interrupt__" in output:
                        assert saver.read_thread("t").unknown_effects
                        verdict = Command(resume=Reconciled(done=run.id in payments(folder / "ledger")))
                        await runner.aresult(await runner.astart(verdict, thread="t"))
                        reconciled.append(folder)
            assert set(stored) >= {order for order in ORDERS if (folder / f"accepted-{order}").exists()}
            assert orders_in(kind, target, "t") == stored
            is_unknown = bool(stored) and has_unknown_outcome(saver, "t")
            paid = payments(folder / "ledger")
            assert set(paid.values()) <= {1}
            assert is_unknown or sorted(paid) == stored
            return is_unknown or folder in reconciled

    outcomes = await asyncio.gather(*map(recover, tmp_path.iterdir()))
    assert len(outcomes) > 8
    assert set(outcomes) == {False, True}


@pytest.fixture(params=["sqlite", "postgres"])
def spec(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:{tmp_path / 'shop.db'}"
    return f"postgres:{request.getfixturevalue('postgres_url')}"


def test_servers_share_the_work_while_they_are_killed(spec, tmp_path):
    ledger = tmp_path / "ledger"
    chance = random.Random(19)
    with ExitStack() as stack:

        def start_server():
            command = [sys.executable, background_shop.__file__, "serve", "agent", spec, ledger]
            server = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            stack.callback(server.kill)
            server.stdout.readline()
            return server

        agent = stack.enter_context(make_target("agent", spec, ledger))
        client = stack.enter_context(Runner(agent, serve=False))
        servers = [start_server(), start_server()]
        runs = []
        for wave in range(3):
            already_paid = len(payments(ledger))
            runs += [client.start(f"{wave}-{n}", thread=f"{wave}-{n % 10}") for n in range(30)]
            while len(payments(ledger)) < already_paid + 5:
                time.sleep(0.005)
            servers.pop(chance.randrange(2)).kill()
            servers.append(start_server())
        for run in runs:
            client.result(run, timeout=120)

        paid = payments(ledger)
        assert set(paid.values()) == {1}
        for wave in range(3):
            for number in range(10):
                thread = f"{wave}-{number}"
                orders = [f"{wave}-{n}" for n in range(number, 30, 10)]
                assert orders_in("agent", agent, thread) == orders
                assert agent.unknown(thread) or all(order in paid for order in orders)


async def test_a_run_survives_the_loss_of_its_servers_connections(postgres_url, tmp_path):
    import psycopg

    ledger = tmp_path / "ledger"
    with make_target("agent", f"postgres:{postgres_url}", ledger, delay=0.05) as agent:
        async with Runner(agent) as runner, Runner(agent) as other:
            runs = [await runner.astart(str(n), thread=f"t{n % 3}") for n in range(9)]
            while not payments(ledger):
                await asyncio.sleep(0.005)
            with psycopg.connect(postgres_url, autocommit=True) as connection:
                connection.execute(
                    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                    "WHERE datname = current_database() AND pid <> pg_backend_pid()"
                )
            for run in runs:
                assert (await other.aresult(run, timeout=120)).text == "It is done."
    assert payments(ledger) == Counter(map(str, range(9)))
