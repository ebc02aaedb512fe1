"""What an app serves, where it keeps it, its lifespan and its health."""

import asyncio
import os
import stat

import openai
import pytest
from starlette.applications import Starlette
from starlette.testclient import TestClient

from agentcore import ChatAgent, SettingError
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.errors import JournalError
from agentcore.graph import START, StateGraph
from agentcore.runs import Runner
from agentcore.testing import MockModel
from agentcore_serve import create_app

HI = {"messages": [{"role": "user", "content": "Hi"}], "thread": "t"}


def graph():
    return StateGraph(dict).add_node("work", lambda state: state).add_edge(START, "work").compile()


async def test_the_model_picks_among_agents(serve):
    served = await serve({"flow": graph(), "a": ChatAgent(MockModel("A.")), "b": ChatAgent(MockModel("B."))})
    assert [model.id async for model in served.client.models.list()] == ["a", "b"]
    assert [await served.say("Hi", model=name, thread=name) for name in "ab"] == ["A.", "B."]
    assert (await served.get("threads/b")).json()["agent"] == "b"
    for name in ("other", "flow"):
        with pytest.raises(openai.NotFoundError, match="this server has 'a', 'b'"):
            await served.say("Hi", model=name)
    with pytest.raises(openai.ConflictError, match="another agent's"):
        await served.say("Hi", model="a", thread="b")


async def test_threads_of_one_name_on_two_checkpointers_are_told_apart(serve, shop):
    served = await serve([shop.agent(), shop.agent(name="bank", checkpointer=InMemorySaver())])
    await served.say("refund 1", thread="t")
    *_, route = (await served.say("refund 2", thread="t", model="bank")).splitlines()
    listed = (await served.get("approvals")).json()["data"]
    assert [approval["agent"] for approval in listed] == ["shop", "bank"]
    await served.post(route.split()[1].removeprefix("/v1/"), approved=True)
    assert shop.effects == ["refund 2"]


def test_what_cannot_be_served_is_refused(shop):
    for given, settings, message in [
        ([], {}, "nothing to serve"),
        (["shop"], {}, "this is a str"),
        ([shop.agent(), shop.agent()], {}, "are called 'shop'"),
        ({"a": shop.agent(), "b": shop.agent()}, {}, "each would take the other's threads"),
        (shop.agent(), {"context_for": str}, "give it to the ChatAgent"),
        (shop.agent(), {"max_streams_per_user": -1}, "max_streams_per_user"),
        (shop.agent(), {"drain_seconds": -1}, "drain_seconds"),
    ]:
        with pytest.raises(SettingError, match=message):
            create_app(given, token="ada", **settings)


async def test_db_keeps_the_threads_of_an_agent_without_a_checkpointer(serve, shop, tmp_path):
    for text in "ab":
        await (await serve(shop.agent(checkpointer=None), db=tmp_path / "chats.db")).say(text, thread="t")
    assert len(shop.heard) == 3
    assert os.name != "posix" or stat.S_IMODE((tmp_path / "chats.db").stat().st_mode) == 0o600


@pytest.mark.parametrize("has_db", [False, True])
def test_an_app_can_be_started_again_and_works_without_a_lifespan(shop, tmp_path, has_db):
    app = create_app(shop.agent(checkpointer=None), token="ada", db=tmp_path / "chats.db" if has_db else None)
    client = TestClient(app, "http://localhost/v1", headers={"x-api-key": "ada"})

    def say(text):
        body = {"messages": [{"role": "user", "content": text}], "thread": "t"}
        client.post("chat/completions", json=body).raise_for_status()

    say("a")
    for text in "bc":
        with client:
            say(text)
    say("d")
    assert [text for role, text in shop.heard if role == "user"] == list("abcd")


@pytest.mark.parametrize("has_lifespan", [True, False])
async def test_a_mounted_app_takes_up_stored_runs(serve, shop, until, has_lifespan):
    async with Runner(shop.agent(), serve=False) as elsewhere:
        await elsewhere.astart("pay 1", thread="serve/default/t")
    app = create_app(shop.agent(), token="ada")
    host = Starlette(lifespan=app.lifespan if has_lifespan else None)
    host.mount("/agent", app)
    served = await serve(app=host, path="/agent/v1")
    if not has_lifespan:
        await served.get("models")
    await until(lambda: shop.effects == ["pay 1"])
    assert (await served.http.get(f"{served.url}/agent/ok", headers={"authorization": ""})).status_code == 200
    await app.drain()


@pytest.mark.parametrize("path", ["/health", "/ok"])
async def test_health_needs_no_token_and_fails_while_the_database_is_away(serve, shop, path):
    class Unsteady(InMemorySaver):
        is_away = False

        def get_thread(self, thread):
            if self.is_away:
                raise JournalError("Cannot reach db.internal.")
            return super().get_thread(thread)

    shop.saver = Unsteady()
    served = await serve(identify=None, token="secret")
    for is_away in (False, True, False):
        shop.saver.is_away = is_away
        reply = await served.http.get(served.url + path, headers={"host": "pod.example"})
        assert (reply.status_code, reply.json()) == (503 if is_away else 200, {"ok": not is_away})


async def test_a_page_may_send_the_token_as_an_api_key(serve):
    origin = {"origin": "https://chat.example"}
    served = await serve(identify=None, token="secret", origins=[origin["origin"]])
    asked = {"access-control-request-method": "DELETE", "access-control-request-headers": "x-api-key"}
    allowed = (await served.http.options("models", headers=origin | asked)).headers
    assert (allowed["access-control-allow-methods"], allowed["access-control-allow-headers"]) == (
        *asked.values(),
    )
    for url in ("models", f"{served.url}/ok"):
        reply = await served.http.get(url, headers=origin | {"x-api-key": "secret"})
        assert (reply.status_code, reply.headers["access-control-allow-origin"]) == (200, origin["origin"])


async def test_a_draining_app_refuses_new_runs_and_ends_those_under_way(serve, shop):
    app = create_app(shop.agent(), token="ada")
    served = await serve(app=app)
    asking = asyncio.create_task(served.say("wire 1", stream=True))
    await shop.started.wait()
    draining = asyncio.create_task(app.drain())

    assert (await served.http.get(f"{served.url}/health")).status_code == 503
    refused = await served.post("chat/completions", **HI)
    assert (refused.status_code, refused.headers["x-should-retry"]) == (503, "true")
    shop.released.set()
    assert await asking == "Heard: Wired 1."
    await draining
