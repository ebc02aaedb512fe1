"""Each user's own headers and session."""

import asyncio
import logging
from pathlib import Path

import pytest
from pydantic import SecretStr
from starlette.responses import Response

from agentcore import (
    ChatAgent,
    FromContext,
    MissingSettingError,
    SettingError,
    ToolCall,
    ToolContext,
    ToolError,
)
from agentcore.errors import ResumeError
from agentcore.testing import MockModel
from agentcore.types import Command
from agentcore_mcp import mcp_tools

PER_USER = {"auth": FromContext("token"), "headers": {"X-Tenant": FromContext("tenant")}}


def user(name):
    return {"token": f"SECRET-0123456789-{name}", "tenant": name}


class Gate:
    """Demands a token, gives each user a cookie, and notes who has used each session."""

    def __init__(self, app):
        self.app = app
        self.owners = {}
        self.ended = set()

    async def __call__(self, scope, receive, send):
        headers = dict(scope.get("headers", ()))
        token = headers.get(b"authorization", b"")
        if session := headers.get(b"mcp-session-id"):
            self.owners.setdefault(session, set()).add(token)
            if scope["method"] == "DELETE":
                self.ended.add(session)

        async def with_cookie(message):
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], (b"set-cookie", b"user=" + token[-3:])]
            await send(message)

        is_refused = scope["type"] == "http" and not token
        await (Response(status_code=401) if is_refused else self.app)(scope, receive, with_cookie)


@pytest.fixture(scope="module")
def box_office(load):
    return load("box_office").box_office


@pytest.fixture(scope="module")
def url(host, box_office):
    return host(lambda _: Gate(box_office().streamable_http_app())) + "/mcp"


@pytest.fixture(scope="module")
def tools(url):
    with mcp_tools(url, **PER_USER, context=user("svc")) as tools:
        yield tools


async def test_many_users_share_no_session_and_few_stay_open(host, box_office, older, eventually):
    gate = Gate(older(box_office().streamable_http_app()))
    names = [f"u{number:02}" for number in range(8)] * 2
    with mcp_tools(host(lambda _: gate) + "/mcp", **PER_USER, context=user("svc"), max_sessions=3) as tools:
        whoami = tools.get("whoami")
        seen = await asyncio.gather(*(whoami.arun({}, ToolContext(user(name))) for name in names))
        for name, headers in zip(names, seen, strict=True):
            assert (headers["token_ends"], headers["x-tenant"], headers["cookie"]) == (
                name,
                name,
                f"user={name}",
            )
        assert {len(tokens) for tokens in gate.owners.values()} == {1}
        await asyncio.to_thread(eventually, lambda: len(gate.owners.keys() - gate.ended) == 3)
        again = await whoami.arun({}, ToolContext(user(names[-1])))
        assert again["mcp-session-id"] == seen[-1]["mcp-session-id"]
    assert gate.ended == gate.owners.keys()


@pytest.mark.parametrize(
    ("token", "failure"),
    [(None, MissingSettingError), (" ", MissingSettingError), ("SECRET\nX-Admin: 1", SettingError)],
)
def test_a_call_without_a_usable_token_does_not_borrow_that_of_the_listing(tools, token, failure):
    with pytest.raises(failure) as caught:
        tools.get("whoami").run({}, ToolContext({"token": token, "tenant": "ada"}))
    assert "SECRET" not in str(caught.value)


def test_a_secret_str_is_sent_as_its_value(tools):
    context = ToolContext({"token": SecretStr("token-of-ada"), "tenant": 7})
    seen = tools.get("whoami").run({}, context)
    assert (seen["token_ends"], seen["x-tenant"]) == ("ada", "7")


def test_a_server_that_lists_only_for_users_says_what_to_give(url):
    with pytest.raises(ToolError, match=r"HTTP 401.*setting context"):
        mcp_tools(url, **PER_USER)


def test_a_token_reaches_no_log_or_checkpoint_even_if_the_server_repeats_it(tools, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    calls = [ToolCall(id=str(fail), name="whoami", args={"fail": fail}) for fail in (False, True)]
    with ChatAgent(
        MockModel([*calls, "Done."]), tools=[tools], checkpointer=f"sqlite:{tmp_path}/c.db"
    ) as agent:
        reply = agent.chat("Who am I?", thread="t", context=user("ada"))
    result, failure = (message.text for message in reply.messages if message.role == "tool")
    assert '"token_ends": "ada"' in result
    assert "Refused" in failure
    stored = b"".join(file.read_bytes() for file in Path(tmp_path).iterdir())
    assert b"Refused" in stored
    assert b"SECRET" not in stored
    ours = [record.getMessage() for record in caplog.records if not record.name.startswith("mcp.server")]
    assert ours
    assert "SECRET" not in "".join(ours)


def test_an_answer_without_the_users_context_is_not_used_up(tools):
    with ChatAgent(MockModel([ToolCall(id="1", name="quote"), "Forty."]), tools=[tools]) as agent:
        [question] = agent.chat("How much?", thread="t", context=user("ada")).interrupts
        answer = Command(resume={question.id: {"count": 2}})
        with pytest.raises(MissingSettingError, match="request's context"):
            agent.chat(answer, thread="t")
        assert agent.chat(answer, thread="t", context=user("ada")).messages[1].text == "40"


def test_resources_are_read_as_a_user_too(tools):
    assert tools.read_resource("office://hours", context=user("ada")) == ["From ten to six."]
    with pytest.raises(MissingSettingError):
        tools.list_resources()


@pytest.mark.parametrize("approve", [False, True])
@pytest.mark.parametrize("names_user", [False, True])
def test_a_call_goes_on_only_for_the_user_who_began_it(url, tmp_path, monkeypatch, approve, names_user):
    monkeypatch.chdir(tmp_path)
    settings = dict(PER_USER)
    ada = user("ada")
    bob = {**user("bob"), "tenant": "ada"}
    ada_later = ada
    if names_user:
        settings["user"] = FromContext("who")
        ada["who"] = "ada"
        bob["who"] = "bob"
        ada_later = {**ada, "token": "SECRET-0123456789-rotated"}
    tools = mcp_tools(url, **settings, context=ada).override(approve=approve)
    model = MockModel([ToolCall(id="1", name="book", args={"show": "Cats"}), "Done."])

    with ChatAgent(model, tools=[tools], checkpointer="sqlite:c.db") as agent:
        reply = agent.chat("Book", thread="t", context=ada)
        if approve:
            with pytest.raises(ResumeError, match="still waits"):
                agent.approve(reply.pending[0], context=bob)
            reply = agent.approve(reply.pending[0], context=ada_later)
        [question] = reply.interrupts
        with pytest.raises(ResumeError, match="still waits"):
            agent.chat(Command(resume={question.id: {"count": 9}}), thread="t", context=bob)
        agent.graph.invoke(None, {"configurable": {"thread_id": "t"}}, context=ada_later)
        assert not Path("deeds.txt").exists()
        agent.chat(Command(resume={question.id: {"count": 2}}), thread="t", context=ada_later)

    assert Path("deeds.txt").read_text() == "booked 2\n"
    assert not any(b"SECRET" in file.read_bytes() for file in tmp_path.iterdir())


def test_a_fixed_user_cannot_stand_for_the_tokens_of_many(url):
    with pytest.raises(SettingError, match="user must be a FromContext"):
        mcp_tools(url, auth=FromContext("token"), user="ada")
