import os
import re
import signal
import subprocess
import sys
import time

import httpx
import pytest
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.testclient import TestClient

from agentcore import SettingError, default_registry
from agentcore_console import create_app


def test_every_route_needs_a_session(shop, stranger):
    visitor = stranger(agent=shop.agent)
    routes = [route for route in visitor.app.app.routes if route.path not in ("/sign-in", "/static")]

    assert len(routes) >= 10
    for route in routes:
        if "GET" in route.methods:
            assert visitor.get(route.path).url.path == "/sign-in"
        else:
            assert visitor.post(route.path).status_code == 403


def test_a_wrong_token_keeps_the_name(stranger):
    assert 'value="ada"' in stranger().post("/sign-in", data={"token": "wrong", "name": "ada"}).text


def test_an_unknown_address_gets_a_page_with_the_menu(console):
    visitor = console()
    assert visitor.get("/nowhere").status_code == 404
    assert re.search("Threads Inbox .* The console has no page at this address", visitor.read("/nowhere"))


def test_the_token_gets_a_cookie_that_scripts_and_other_sites_cannot_use(stranger):
    visitor = stranger()
    for wrong in ({}, {"token": ""}, {"token": "öpen-sesame"}):
        assert visitor.post("/sign-in", data=wrong).status_code == 401 and not visitor.cookies

    for wanted, reached in [("/thread?id=a", "/thread?id=a"), ("//example.com", "/")]:
        answer = visitor.post(
            "/sign-in", params={"next": wanted}, data={"token": "open-sesame"}, follow_redirects=False
        )
        assert answer.headers["location"] == reached
    cookie = answer.headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=strict" in cookie and "sesame" not in cookie


def test_a_session_ends_on_signing_out_or_after_twelve_hours(console, monkeypatch):
    leaving, staying = console(), console()
    leaving.submit("/sign-out", {})
    assert (leaving.get("/").url.path, staying.get("/").url.path) == ("/sign-in", "/")

    later = time.time() + 12 * 3600 + 1
    monkeypatch.setattr("time.time", lambda: later)
    assert staying.get("/").url.path == "/sign-in"


def test_forms_need_their_key_and_requests_our_host_origin_and_size(shop, console):
    shop.agent.chat("refund 17", thread="t")
    visitor = console(agent=shop.agent, max_body=2000)
    form = {**visitor.forms("/inbox", "/decide")[0], "action": "approve"}

    assert visitor.post("/decide", data={**form, "_key": "stale"}).status_code == 403
    assert visitor.post("/decide", data=form, headers={"origin": "http://127.0.0.1:1"}).status_code == 403
    assert visitor.post("/decide", data=form, headers={"host": "shop.example"}).status_code == 400
    assert visitor.post("/decide", data={**form, "reason": "x" * 2000}).status_code == 413
    assert not shop.refunds
    assert visitor.get("/").headers["content-security-policy"].startswith("default-src 'none'")


def test_it_can_be_mounted_under_a_path(shop):
    shop.agent.chat("refund 17", thread="t")
    app = Starlette(routes=[Mount("/ops", create_app(checkpointer=shop.saver, token="t"))])
    visitor = TestClient(app, base_url="http://localhost")

    page = visitor.post("/ops/sign-in", params={"next": "/inbox"}, data={"token": "t"})
    links = re.findall(r'(?:href|src|action)="(/.*?)"', page.text)
    assert page.url.path == "/ops/inbox" and all(link.startswith("/ops/") for link in links)
    assert visitor.get("/ops/static/styles/base.css").status_code == 200


def test_a_mistyped_database_is_not_made_and_an_empty_token_is_refused(shop, tmp_path):
    with pytest.raises(SettingError, match=r"no threads at .*typo\.db"):
        default_registry.commands.require("console")(["--db", str(tmp_path / "typo.db")])
    assert not (tmp_path / "typo.db").exists()
    with pytest.raises(SettingError, match="token is empty"):
        create_app(checkpointer=shop.saver, token=" ")


@pytest.mark.processes
def test_the_command_serves_on_loopback_and_lets_its_runs_end_after_ctrl_c(shop, tmp_path):
    shop.agent.chat("Hello", thread="greeting")
    (tmp_path / "desk.py").write_text(
        "from agentcore import ChatAgent\nfrom agentcore.testing import MockModel\n"
        "agent = ChatAgent(MockModel('Bye', delay=1.2))"
    )
    command = [
        sys.executable,
        "-m",
        "agentcore_cli",
        "console",
        "desk:agent",
        "--db",
        shop.path,
        "--port",
        "0",
    ]
    environment = {**os.environ, "AGENTCORE_CONSOLE_TOKEN": ""}
    with subprocess.Popen(
        command, cwd=tmp_path, env=environment, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            token, _, address = (server.stderr.readline().split()[-1] for _ in range(3))
            with httpx.Client(base_url=address, follow_redirects=True, trust_env=False) as client:
                assert "greeting" in client.post("/sign-in", data={"token": token}).text
                key = re.search('name="_key" value="(.+?)"', client.get("/inbox").text)[1]
                sent = client.post("/chat", data={"_key": key, "thread": "greeting", "text": "Goodbye"})
                assert sent.status_code == 200
        finally:
            server.send_signal(signal.SIGINT)
    assert address.startswith("http://127.0.0.1:")
    assert shop.agent.history("greeting")[-1].text == "Bye"
