"""Which failures may have got through, as real clients raise them against a real server."""

import asyncio
import socket
import struct
import subprocess
import sys
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from agentcore import CutShortError, ToolError, UnavailableError
from agentcore.errors import is_outcome_unknown
from agentcore.network import decode_transport_error, was_never_sent


class Bank(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        if self.path == "/silence":
            self.rfile.read(1)  # Until the client gives up.
        elif self.path == "/reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            socket.close(self.connection.detach())
        elif self.path != "/hang-up":
            self.send_response(200 if self.path == "/half" else int(self.path[1:]))
            self.send_header("content-length", "100" if self.path == "/half" else "2")
            self.end_headers()
            self.wfile.write(b"{}")

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def bank():
    with ThreadingHTTPServer(("127.0.0.1", 0), Bank) as server:
        server.handle_error = lambda *arguments: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def closed_port():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unheard.getsockname()[1]}"


def with_urllib(url, timeout):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, b"{}", timeout) as response:
        response.read()


def with_httpx(url, timeout):
    httpx.post(url, content="{}", timeout=timeout, trust_env=False, verify=False).raise_for_status()


def with_async_httpx(url, timeout):
    async def post():
        async with httpx.AsyncClient(timeout=timeout, trust_env=False, verify=False) as client:
            (await client.post(url, content="{}")).raise_for_status()

    asyncio.run(post())


def with_requests(url, timeout):
    with pytest.importorskip("requests").Session() as session:
        session.trust_env = False
        session.post(url, "{}", timeout=timeout).raise_for_status()


def with_an_sdk(url, timeout):
    base, _, path = url.rpartition("/")
    with pytest.importorskip("openai").OpenAI(base_url=base, api_key="none", max_retries=0) as client:
        client.post(path, body={}, cast_to=object, options={"timeout": timeout})


clients = pytest.mark.parametrize(
    "post", [with_urllib, with_httpx, with_async_httpx, with_requests, with_an_sdk]
)


def is_unknown_after(work):
    try:
        work()
    except Exception as error:
        return is_outcome_unknown(error)
    pytest.fail("It did not fail.")


@clients
@pytest.mark.parametrize("path", ["silence", "reset", "hang-up", "half", "502", "504"])
def test_a_request_that_may_have_got_through_is_unknown(bank, post, path):
    assert is_unknown_after(lambda: post(f"{bank}/{path}", 0.2 if path == "silence" else 30))


@clients
@pytest.mark.parametrize("path", ["400", "402", "429", "500", "503"])
def test_an_answer_of_the_service_itself_is_a_plain_failure(bank, post, path):
    assert not is_unknown_after(lambda: post(f"{bank}/{path}", 30))


@clients
def test_a_refused_connection_is_a_plain_failure(closed_port, post):
    assert not is_unknown_after(lambda: post(f"{closed_port}/pay", 30))


@pytest.mark.parametrize("post", [with_httpx, with_async_httpx, with_requests])
def test_a_timeout_while_connecting_is_a_plain_failure(post):
    with socket.create_server(("127.0.0.1", 0), backlog=0) as full:
        address = full.getsockname()
        with socket.create_connection(address):  # It fills the queue.
            assert not is_unknown_after(lambda: post(f"http://127.0.0.1:{address[1]}/pay", 0.1))


@clients
def test_a_refused_retry_does_not_undo_the_try_before_it(bank, closed_port, post):
    def pay():
        try:
            post(f"{bank}/reset", 30)
        except Exception:
            post(f"{closed_port}/pay", 30)

    assert is_unknown_after(pay)


@pytest.mark.parametrize("hides_cause", [False, True])
def test_a_cause_counts_even_if_it_is_hidden(hides_cause):
    def pay():
        try:
            raise TimeoutError
        except TimeoutError as error:
            raise ToolError("The bank is down.") from (None if hides_cause else error)

    assert is_unknown_after(pay)


@pytest.mark.skipif(sys.version_info < (3, 11), reason="Exception groups came with Python 3.11.")
def test_a_member_of_a_group_counts():
    group = ExceptionGroup  # noqa: F821
    assert is_outcome_unknown(group("Some failed.", [KeyError(), ConnectionResetError()]))
    assert not is_outcome_unknown(group("Some failed.", [KeyError()]))


def test_a_protocol_error_of_the_clients_own_is_unknown():
    """Over HTTP/2, it can come after the request was sent."""
    assert is_outcome_unknown(httpx.LocalProtocolError("The stream is closed."))


def test_a_command_that_timed_out_is_unknown():
    assert is_unknown_after(lambda: subprocess.run([sys.executable, "-c", "while True: pass"], timeout=0.01))


def test_an_error_that_the_caller_was_already_handling_is_no_cause():
    try:
        raise TimeoutError
    except TimeoutError:
        assert not is_unknown_after(lambda: {}["order"])


def test_a_models_timeout_has_changed_nothing():
    error = UnavailableError("No answer.")
    error.__cause__ = TimeoutError()
    assert not is_outcome_unknown(error)


def test_a_ring_of_causes_ends():
    first, second = KeyError(), KeyError()
    first.__cause__, second.__cause__ = second, first

    assert not is_outcome_unknown(first)


def httpx_error(url, timeout=30, **options):
    with pytest.raises(httpx.HTTPError) as raised:
        httpx.post(
            url, content="{}", timeout=timeout, trust_env=False, verify=False, **options
        ).raise_for_status()
    return raised.value


def test_a_refused_connection_or_tunnel_was_never_sent(bank, closed_port):
    assert was_never_sent(httpx_error(closed_port))
    tunnel = httpx_error(closed_port.replace("http:", "https:"), proxy=bank)
    assert isinstance(tunnel, httpx.ProxyError) and was_never_sent(tunnel)


@pytest.mark.parametrize("path", ["/reset", "/hang-up", "/half", "/502"])
def test_a_request_that_the_server_has_read_was_sent(bank, path):
    assert not was_never_sent(httpx_error(bank + path))


def test_a_local_protocol_error_does_not_show_that_nothing_was_sent():
    assert not was_never_sent(httpx.LocalProtocolError("Invalid input in state CLOSED"))


def test_an_error_that_only_wraps_a_refusal_may_follow_other_requests(closed_port):
    wrapper = ToolError("The second request failed.")
    wrapper.__cause__ = httpx_error(closed_port)
    assert not was_never_sent(wrapper)


def test_a_transports_failure_becomes_the_models_error(bank, closed_port):
    refused = decode_transport_error(httpx_error(closed_port), "Acme", address="ACME_URL")
    assert (type(refused), refused.retryable) == (UnavailableError, True)
    assert str(refused).startswith("Acme cannot be reached, or hung up (Connection refused).")
    assert str(refused).endswith("and ACME_URL.")

    silent = decode_transport_error(httpx_error(f"{bank}/silence", 0.05), "Acme")
    assert (type(silent), silent.retryable) == (UnavailableError, False)

    torn = decode_transport_error(httpx_error(f"{bank}/half"), "Acme", is_midway=True)
    assert (type(torn), torn.retryable) == (CutShortError, True)

    assert decode_transport_error(httpx_error(f"{bank}/502"), "Acme") is None
