"""What adapters share around their HTTP library."""

import asyncio
import ssl
from contextlib import asynccontextmanager

import pytest

from agentcore import SettingError
from agentcore.network import (
    PerLoop,
    check_key,
    hide_secrets,
    origin_of,
    retry_after,
    shared_ssl_context,
    system_reason,
)


def test_an_origin_has_no_password_path_or_usual_port():
    assert origin_of("HTTPS://ada:secret@Example.com:443/v1?key=1") == ("https", "example.com")
    assert origin_of("http://[::1]:443").address == "[::1]:443"


@pytest.mark.parametrize(
    "url", ["", "example.com", "ftp://a", "http://", "http://a:b", "http://a/\n", "http://["]
)
def test_what_is_no_whole_url_has_no_origin(url):
    assert origin_of(url) is None


def test_a_key_is_trimmed_and_a_bad_one_is_not_quoted():
    assert [check_key(key, "api_key") for key in (" sk-1\n", " ", None)] == ["sk-1", None, None]
    with pytest.raises(SettingError, match=r"^MY_KEY holds a space") as caught:
        check_key("sk-1 2", "MY_KEY")
    assert "sk-1" not in str(caught.value)


def test_a_secret_is_hidden_in_each_spelling():
    assert hide_secrets(r"ab/c+12 ab%2Fc%2B12 ab\/c+12 no", ["Bearer ab/c+12", "no"]) == "*** *** *** no"
    assert hide_secrets("a sk-12345", "sk-12345", mask="?") == "a ?"
    assert hide_secrets("a sk-12", ["sk-12345"], is_cut=True) == "a "


def test_the_systems_reason_is_found_behind_a_librarys_error():
    error = ValueError("sk-1")
    assert system_reason(error) is None
    error.__cause__ = OSError(111, "Connection refused")
    error.__cause__.__cause__ = error
    assert system_reason(error) == "Connection refused"


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("1.5", 1.5),
        ("Wed, 21 Oct 2015 07:28:00 GMT", 0),
        ("soon", None),
        (f"1 Oct {'9' * 30} 07:28 GMT", None),
    ],
)
def test_retry_after_is_seconds_or_a_date(text, seconds):
    assert retry_after({"Retry-After": text}) == seconds


def test_each_loop_has_one_client_until_it_ends():
    open_clients = set()

    @asynccontextmanager
    async def connect():
        await asyncio.sleep(0)
        open_clients.add(client := object())
        try:
            yield client
        finally:
            open_clients.remove(client)

    clients = PerLoop(connect)

    async def use():
        first, second = await asyncio.gather(clients.get(), clients.get())
        assert first is second and open_clients == {first}
        return first

    assert asyncio.run(use()) is not asyncio.run(use())
    assert not open_clients


def test_an_ssl_context_is_shared_until_the_certificates_change(monkeypatch, tmp_path):
    def make():
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    first = shared_ssl_context(make)
    assert shared_ssl_context(make) is first
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    assert shared_ssl_context(make) is not first
