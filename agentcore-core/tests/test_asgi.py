"""The guard, flags, token and runner that the servers share."""

import argparse
import os
import socket
import subprocess
import sys

import httpx
import pytest

from agentcore import SettingError, asgi


async def echo(scope, receive, send):
    body = (await receive())["body"]
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": body})


async def ask(headers=None, content=b"", method="POST", **settings):
    transport = httpx.ASGITransport(asgi.Guard(echo, **settings))
    async with httpx.AsyncClient(transport=transport, base_url="http://localhost:8000") as client:
        return await client.request(method, "/", headers=headers, content=content)


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *((host, 200) for host in ["localhost", "127.0.0.1:1", "[::1]:80", "Chat.Example.:443", "[fd00::1]"]),
        *((host, 400) for host in ["other.example", "localhost.other.example", "x@localhost", "", "[::1"]),
    ],
)
async def test_only_loopback_and_the_listed_hosts_are_served(host, status):
    assert (await ask({"host": host}, hosts=["chat.example", "fd00::1"])).status_code == status


async def test_a_star_allows_any_host():
    assert (await ask({"host": "other.example"}, hosts=["*"])).status_code == 200


@pytest.mark.parametrize(
    ("origin", "status"),
    [
        *(
            (site, 200)
            for site in ["http://localhost:8000", "https://localhost:8000", "https://chat.example"]
        ),
        *((site, 403) for site in ["http://localhost:3000", "http://chat.example", "null", "file://"]),
    ],
)
async def test_only_the_servers_own_pages_and_the_listed_sites_may_call(origin, status):
    reply = await ask({"origin": origin}, origins=["https://chat.example:443/"])
    assert reply.status_code == status
    assert ("access-control-allow-origin" in reply.headers) == (origin == "https://chat.example")


async def test_a_second_header_cannot_hide_behind_the_first():
    assert (await ask([("host", "localhost"), ("host", "other.example")])).status_code == 400
    assert (await ask([("origin", "http://localhost:8000"), ("origin", "null")])).status_code == 403


async def test_a_listed_sites_preflight_needs_no_token_but_its_request_does():
    site, settings = {"origin": "https://chat.example"}, {"origins": ["https://chat.example"], "token": "t"}
    asks = {"access-control-request-method": "POST", "access-control-request-headers": "authorization"}
    reply = await ask(site | asks, method="OPTIONS", **settings)
    assert (reply.status_code, reply.headers["access-control-allow-headers"]) == (204, "authorization")
    assert (await ask(site, **settings)).status_code == 401


@pytest.mark.parametrize("given", [b"", b"Bearer", b"Bearer secre", b"Basic secret", b"Bearer s\xe9cret"])
async def test_a_wrong_token_is_refused(given):
    reply = await ask({"authorization": given}, token="secret")
    assert (reply.status_code, reply.json()["error"]["code"]) == (401, "invalid_api_key")
    assert reply.headers["www-authenticate"] == "Bearer"


async def test_the_right_token_is_let_in():
    assert (await ask({"authorization": "bearer secret"}, b"hi", token="secret")).text == "hi"


async def test_the_size_limit_holds_for_declared_and_chunked_bodies():
    sent = []

    async def chunks(count):
        for _ in range(count):
            sent.append(1)
            yield b"12345"

    assert (await ask(content=b"x" * 11, max_body=10)).status_code == 413
    assert (await ask(content=chunks(1000), max_body=10)).status_code == 413
    assert len(sent) == 3
    assert (await ask(content=chunks(2), max_body=10)).text == "1234512345"


async def test_a_websocket_is_guarded_too():
    sent = []

    async def send(event):
        sent.append(event["type"])

    await asgi.Guard(echo, token="t")({"type": "websocket", "headers": [(b"host", b"localhost")]}, None, send)
    assert sent == ["websocket.close"]


@pytest.mark.parametrize(
    "settings", [{"token": " "}, {"hosts": ["http://a.example"]}, {"origins": ["a.example"]}, {"max_body": 0}]
)
def test_a_setting_that_could_not_work_is_an_error(settings):
    with pytest.raises(SettingError):
        asgi.Guard(echo, **settings)


def test_the_flags_default_to_loopback_and_become_the_guards_settings():
    parser = argparse.ArgumentParser()
    asgi.add_flags(parser, port=8123, token_variable="SHOP_TOKEN", max_body=5)
    assert (parser.parse_args([]).host, parser.parse_args([]).port) == ("127.0.0.1", 8123)
    flags = parser.parse_args(["--host", "0.0.0.0", "--allow-host", "a", "--allow-origin", "http://b"])
    assert asgi.guard_settings(flags) == {"hosts": ["a"], "origins": ["http://b"], "max_body": 5}
    assert "SHOP_TOKEN" in parser.format_help()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_token_comes_from_the_file_or_the_environment_or_is_made(tmp_path, monkeypatch, capsys, encoding):
    file = tmp_path / "token"
    file.write_bytes("from-file\r\n".encode(encoding))
    file.chmod(0o600)
    monkeypatch.setenv("SHOP_TOKEN", "from-variable")
    assert (asgi.find_token("SHOP_TOKEN", file), asgi.find_token("SHOP_TOKEN")) == (
        "from-file",
        "from-variable",
    )
    assert capsys.readouterr().err == ""
    monkeypatch.setenv("SHOP_TOKEN", "")
    made = asgi.find_token("SHOP_TOKEN")
    assert capsys.readouterr().err.count(made) == 1
    assert made != asgi.find_token("SHOP_TOKEN")


@pytest.mark.skipif(os.name != "posix", reason="It sets POSIX permissions.")
@pytest.mark.parametrize(
    ("text", "mode", "cause"),
    [("hush", 0o644, "chmod 600"), ("\n", 0o600, "empty"), ("hush\nhush", 0o600, "a space")],
)
def test_a_bad_token_file_is_named_and_not_quoted(tmp_path, text, mode, cause):
    file = tmp_path / "token"
    file.write_text(text)
    file.chmod(mode)
    with pytest.raises(SettingError, match=cause) as caught:
        asgi.read_token(file)
    assert "hush" not in str(caught.value).replace(str(file), "")


def test_a_port_that_is_taken_is_a_clear_error():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SettingError, match="Choose another"):
        asgi.run(echo, port=taken.getsockname()[1])


@pytest.mark.processes
def test_port_zero_prints_the_real_address():
    program = (
        "import sys; from agentcore import asgi; assert 'uvicorn' not in sys.modules\n"
        "async def app(*_): pass\n"
        "asgi.run(asgi.Guard(app, token='t'))"
    )
    with subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.PIPE, text=True) as server:
        try:
            address = server.stderr.readline().removeprefix("Serving at ").strip()
            assert address.startswith("http://127.0.0.1:")
            assert httpx.get(address, trust_env=False, timeout=60).status_code == 401
        finally:
            server.terminate()
