"""OAuth, against an authorization server on loopback."""

import asyncio
import json
import logging
import os
import shutil
import socket
import sqlite3
import sys
import time
import webbrowser
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import httpx2
import pytest
from mcp.client.oauth import (
    BrowserAuth,
    ClientCredentialsAuth,
    FileOAuthStore,
    InMemoryOAuthStore,
    OAuthApp,
)
from mcp.shared.auth import OAuthClientInformationFull

from agentcore import FromContext, OutcomeUnknownError, ToolCall, ToolContext, ToolError
from agentcore.testing import MockModel
from agentcore_mcp import _sign_in, mcp_servers, mcp_tools

FIXTURE = Path(__file__).parent / "fixtures" / "oauth-1.sqlite3"


@pytest.fixture(scope="module")
def site(host, load):
    site = SimpleNamespace(authority=load("authority").Authority(), drops_calls=False)

    def make_app(origin):
        app = site.authority.guard(load("box_office").box_office, origin)

        async def dropping(scope, receive, send):
            """While `drops_calls` is set, a call with a good token runs, and its answer is never sent."""

            async def send_only_refusals(message):
                if message.get("status") == 200:
                    send.__self__.transport.abort()  # That is uvicorn's connection.
                await send(message)

            is_dropped = site.drops_calls and scope.get("path") == "/mcp"
            await app(scope, receive, send_only_refusals if is_dropped else send)

        return dropping

    site.origin = host(make_app)
    site.url = f"{site.origin}/mcp"
    return site


@pytest.fixture(autouse=True)
def authority(site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setattr(webbrowser, "open", lambda url: httpx2.get(url, follow_redirects=True))
    site.authority.__init__()
    site.drops_calls = False
    return site.authority


@pytest.fixture
def terminal(monkeypatch):
    def attend(is_attended=True):
        monkeypatch.setattr(os, "isatty", lambda descriptor: is_attended)

    return attend


def who(tools, context=None, name="whoami"):
    return tools.get(name).run({}, ToolContext(context))["token_ends"]


def test_one_sign_in_on_a_terminal_serves_later_programs_and_is_refreshed(site, authority, terminal, caplog):
    caplog.set_level(logging.DEBUG)
    terminal(False)
    with pytest.raises(ToolError, match=r"HTTP 401.*on a terminal"):
        mcp_tools(site.url)
    assert not Path("state").exists()
    terminal()
    with mcp_tools(site.url) as tools:
        assert who(tools) == "ada"
    terminal(False)
    with mcp_tools(site.url) as tools:
        authority.access.clear()
        assert tools.get("tip").run({}) == "Tipped."
        with pytest.raises(ToolError, match=r"'authorization': '(Bearer )?\*\*\*'"):
            tools.get("whoami").run({"fail": True})
    assert authority.grants == ["code", "refresh"]
    assert Path("deeds.txt").read_text() == "tipped\n"
    assert Path("state/agentcore/mcp/oauth.sqlite3").stat().st_mode & 0o077 == 0
    ours = [record.getMessage() for record in caplog.records if not record.name.startswith("mcp.server")]
    assert "SECRET" not in "".join(ours)


def test_the_time_in_the_browser_is_not_the_servers(site, monkeypatch):
    def dawdle(url):
        time.sleep(max(deadline - time.monotonic(), 0))
        httpx2.get(url, follow_redirects=True)

    monkeypatch.setattr(webbrowser, "open", dawdle)
    deadline = time.monotonic() + 2.2
    with mcp_tools(site.url, auth=BrowserAuth("Tests"), connect_timeout=2) as tools:
        assert who(tools) == "ada"


def test_a_sign_in_that_is_denied_is_explained(site, authority):
    authority.visitor = None
    with pytest.raises(ToolError, match="access_denied"):
        mcp_tools(site.url, auth=BrowserAuth("Tests"))


def test_the_application_chooses_the_store(site, authority):
    for _ in range(2):
        store = FileOAuthStore("tokens", encryption_key="k" * 32)
        with mcp_tools(site.url, auth=BrowserAuth("Tests", store=store)) as tools:
            assert who(tools) == "ada"
    assert authority.grants == ["code"]
    assert not Path("state").exists()


def test_a_file_may_name_a_registered_client(site, authority, terminal):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    authority.clients["ours"] = OAuthClientInformationFull(
        client_id="ours",
        redirect_uris=[f"http://localhost:{port}/callback"],
        token_endpoint_auth_method="none",
    )
    entry = {"type": "http", "url": site.url, "oauth": {"clientId": "ours", "callbackPort": port}}
    Path(".mcp.json").write_text(json.dumps({"mcpServers": {"office": entry}}))
    terminal()
    with mcp_servers() as tools:
        assert who(tools, name="office__whoami") == "ada"
    assert list(authority.clients) == ["ours"]


def robot(site, secret="SECRET-of-the-robot"):
    return ClientCredentialsAuth(
        site.url, issuer=site.origin, client_id="robot", client_secret=secret, scopes=[]
    )


def test_a_service_signs_in_with_client_credentials(site, authority):
    with mcp_tools(site.url, auth=robot(site)) as tools:
        authority.access.clear()
        assert who(tools) == "bot"
    assert authority.grants == ["client", "client"]
    with pytest.raises(ToolError, match="invalid_client") as caught:
        mcp_tools(site.url, auth=robot(site, "SECRET-but-wrong"))
    assert "but-wrong" not in str(caught.value)


def test_a_call_that_is_lost_after_a_refresh_is_unknown_and_not_refused(site, authority):
    with mcp_tools(site.url, auth=robot(site)) as tools:
        authority.access.clear()
        site.drops_calls = True
        with pytest.raises(OutcomeUnknownError):
            tools.get("tip").run({})
    assert Path("deeds.txt").read_text() == "tipped\n"


def test_each_user_of_an_application_has_their_own_tokens(site, authority):
    app = OAuthApp("Tests", store=InMemoryOAuthStore(), redirect_uri="https://app.example/{issuer_hash}")

    async def sign_in(name):
        authority.visitor = name
        request = await app.auth(site.url, user_id=name).start_authorization(session_id=name)
        await app.finish_authorization(
            httpx2.get(request.url).headers["location"], user_id=name, session_id=name
        )

    for name in ("ada", "bob"):
        asyncio.run(sign_in(name))
    with mcp_tools(site.url, auth=app, user=FromContext("user"), context={"user": "ada"}) as tools:
        assert [who(tools, {"user": name}) for name in ("bob", "ada")] == ["bob", "ada"]
        with pytest.raises(ToolError, match="requires authorization"):
            who(tools, {"user": "eve"})
        authority.access.clear()
        authority.refresh.clear()
        with pytest.raises(ToolError, match="HTTP 401"):  # It was refused, so its outcome is known.
            tools.get("tip").run({}, ToolContext({"user": "bob"}))


async def test_a_token_file_of_format_1_opens():
    Path("state/agentcore/mcp").mkdir(parents=True)
    file = shutil.copy(FIXTURE, "state/agentcore/mcp/oauth.sqlite3")
    with closing(sqlite3.connect(file)) as database:
        assert {
            json.loads(value)["version"] for [value] in database.execute("SELECT value FROM entries")
        } == {1}
    tokens = await _sign_in.personal_sign_in(
        "http://127.0.0.1:48123/mcp", _sign_in.OAuthClient()
    ).get_tokens()
    assert (tokens.access_token[-4:], tokens.refresh_token[-4:]) == ("-ada", "-ada")


@pytest.mark.processes
def test_the_manuals_examples_run(run_page, site, authority, monkeypatch, serve_as_openai):
    order = ToolCall(id="1", name="order", args={"item": "tea", "count": 5})
    quote = ToolCall(id="2", name="quote")
    replies = [order, "Five teas are on their way.", quote, "That makes 40.", "At ten.", "Superb."]
    model = serve_as_openai(MockModel(replies))
    monkeypatch.setenv("OFFICE_URL", site.url)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent))
    for name, subject in (("SERVICE_TOKEN", "svc"), ("ADAS_TOKEN", "ada")):
        monkeypatch.setenv(name, authority.issue("app", subject, "given").access_token)
    page = run_page(Path(__file__).parents[1] / "README.md")
    assert model.requests[1].messages[-1].text == "Ordered 5 of tea."
    assert page.reply.messages[1].text == "40"
    assert authority.grants == ["given", "given", "code"]
