"""What clients are told when the server or its database goes away."""

import asyncio

import pytest

from agentcore.errors import JournalError
from agentcore.testing import Delay, MockModel
from agentcore_serve import Caller, create_app
from agentcore_serve._command import _announce_database

PAGE_MESSAGE = {"id": "m", "role": "user", "content": "Hi", "parts": [{"type": "text", "text": "Hi"}]}
RUN = {"assistant_id": "shop", "input": {"messages": ["Hi"]}, "if_not_exists": "create"}


@pytest.mark.parametrize(
    ("path", "body", "is_repeatable"),
    [
        ("api/chat", {"id": "t", "trigger": "submit-message", "messages": [PAGE_MESSAGE]}, False),
        ("ag-ui", {"threadId": "t", "runId": "r", "messages": [PAGE_MESSAGE]}, False),
        ("threads/t/runs/wait", RUN, False),
        ("v1/chat/completions", {"thread": "t", "messages": [{"role": "user", "content": "Hi"}]}, True),
    ],
)
async def test_a_drain_advises_a_resend_only_where_that_is_safe(
    serve, shop, until, path, body, is_repeatable
):
    model = MockModel([["Well", Delay(600)]])
    app = create_app(shop.agent(model=model), identify=lambda request: Caller("ada"), drain_seconds=0)
    served = await serve(app=app)
    sending = asyncio.create_task(served.post(f"{served.url}/{path}", **body))
    await until(lambda: model.requests)
    await app.drain()

    text = (await sending).text
    assert ("goes on" in text, "again" in text) == (True, is_repeatable)


async def test_a_database_that_is_away_gives_503(serve, shop, monkeypatch):
    def fail(*args, **options):
        raise JournalError("The database is away.")

    served = await serve()
    await served.say("Hi", thread="t")
    with monkeypatch.context() as patch:
        patch.setattr(shop.saver, "get_thread", fail)
        chat = await served.post("chat/completions", thread="t", messages=[{"role": "user", "content": "?"}])
        for response in (chat, await served.get("threads/t")):
            assert (response.status_code, response.headers["x-should-retry"]) == (503, "true")
            assert response.json()["error"]["code"] == "database_unavailable"


async def test_a_stopped_reply_is_marked_as_incomplete(serve, shop, until):
    served = await serve(shop.agent(model=MockModel([["Well", Delay(600)]])))
    async with await served.chat("Hi", thread="t", stream=True) as chunks:
        await anext(chunks)
    await served.post(f"{served.url}/api/chat/t/stop")

    async def has_stopped():
        return await served.statuses() == ["stopped"]

    await until(has_stopped)
    assert (await served.get("threads/t")).json()["messages"] == [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": "Well", "status": "incomplete"},
    ]


@pytest.mark.parametrize(
    "spec",
    [
        "postgresql://ada:s3cret@db.example/chats",
        "postgresql://db.example/chats?password=s3cret",
        "postgres:host=db.example password=s3cret",
    ],
)
def test_the_banner_names_a_database_without_its_password(shop, capsys, spec):
    _announce_database(spec, {"shop": shop.agent(checkpointer=None)})
    banner = capsys.readouterr().err
    assert ("db.example" in banner, "s3cret" in banner) == (True, False)
