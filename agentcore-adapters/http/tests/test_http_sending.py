import gzip
import logging
import socket
import threading

import pytest

from agentcore import OutcomeUnknownError, ToolContext, ToolError
from agentcore_http import Api

KEY = "s3cret/key+1"
AT_ONCE = {"retry-after": "0"}


def thing(): ...


def endpoint(server, method, **settings):
    return getattr(Api(server.url, **settings), method)("/thing")(thing)


def hang_up(handler):
    pass


def stay_silent(handler):
    handler.rfile.read(1)  # Until the client leaves.


def drip(handler):
    handler.reply(200, "", {"content-length": 10**9})
    while True:
        handler.wfile.write(b" ")
        threading.Event().wait(0.01)


def test_a_safe_request_is_retried_within_its_limit(server, call):
    server.replies += [hang_up, (503, "", AT_ONCE), (200, "7")]
    assert call(endpoint(server, "get")) == 7
    server.replies += [(429, "", AT_ONCE)] * 2
    with pytest.raises(ToolError, match="HTTP 429"):
        call(endpoint(server, "get", max_retries=1))
    assert len(server.seen) == 5


def test_a_wait_past_the_deadline_is_told_and_not_waited(server, call):
    server.replies.append((429, "", {"retry-after": "3600"}))
    with pytest.raises(ToolError, match="Try again in 3600 s"):
        call(endpoint(server, "get"))


@pytest.mark.parametrize("method", ["post", "put", "patch", "delete"])
@pytest.mark.parametrize(
    ("reply", "error"),
    [(hang_up, OutcomeUnknownError), ((504,), OutcomeUnknownError), ((503, "", AT_ONCE), ToolError)],
)
def test_an_unsafe_request_is_sent_once(server, call, method, reply, error):
    server.replies.append(reply)
    with pytest.raises(error):
        call(endpoint(server, method))
    assert len(server.seen) == 1


def test_a_request_that_never_left_has_simply_failed(call):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(ToolError, match="not sent"):
            call(Api(f"http://127.0.0.1:{closed.getsockname()[1]}").post("/")(thing))


@pytest.mark.parametrize(
    ("method", "reply", "error"), [("get", drip, ToolError), ("post", stay_silent, OutcomeUnknownError)]
)
def test_the_timeout_covers_the_whole_call(server, call, method, reply, error):
    call(endpoint(server, "get"))  # The first call reads the certificates.
    server.replies.append(reply)
    for timeout in (0.8, 20):  # On a busy machine, the first may pass before the request is sent.
        with pytest.raises((ToolError, OutcomeUnknownError), match=f"within {timeout} s") as caught:
            call(endpoint(server, method, timeout=timeout))
        if caught.type is error:
            break
    assert caught.type is error


def test_a_success_whose_body_breaks_off_is_still_a_success(server, call):
    server.replies.append((201, '{"id"', {"content-length": 99}))
    assert call(endpoint(server, "post")) == '{"id"\n[HTTP 201 Created, but the reply broke off.]'


async def test_cancelling_ends_the_request(server):
    class CancelledOnArrival(ToolContext):
        is_cancelled = property(lambda _: bool(server.seen))

    server.replies.append(stay_silent)
    tool = endpoint(server, "post", timeout=3600)
    with pytest.raises(OutcomeUnknownError, match="cancelled"):
        await tool.arun({}, CancelledOnArrival())
    with pytest.raises(ToolError, match="not sent"):
        await tool.arun({}, CancelledOnArrival())


def test_unsafe_requests_carry_the_calls_idempotency_key(server):
    context = ToolContext(idempotency_key="call-1")
    endpoint(server, "post").run({}, context)
    endpoint(server, "put", idempotency_header="X-Once").run({}, context)
    endpoint(server, "post", idempotency_header=None).run({}, context)
    endpoint(server, "get").run({}, context)
    keys = [(request.headers["idempotency-key"], request.headers["x-once"]) for request in server.seen]
    assert keys == [("call-1", None), (None, "call-1"), (None, None), (None, None)]


@pytest.mark.parametrize(
    "reply",
    [
        (200, "a" * 10**6, {"content-length": 10**12}),
        (200, gzip.compress(b"a" * 10**7), {"content-encoding": "gzip"}),
    ],
    ids=["endless", "compressed"],
)
def test_a_reply_is_cut_at_its_cap(server, call, reply):
    server.replies.append(reply)
    assert (
        call(endpoint(server, "get", max_bytes=5))
        == "aaaaa\n[HTTP 200 OK, but the reply was cut at 5 bytes.]"
    )


@pytest.mark.parametrize(
    ("reply", "result"),
    [
        ((204,), "HTTP 204 No Content"),
        ((200, gzip.compress(b"[1]"), {"content-encoding": "gzip"}), [1]),
        ((200, b"caf\xe9", {"content-type": "text/plain; charset=latin-1"}), "café"),
        ((200, b"\xef\xbb\xbf[1]", {"content-type": "text/json; charset=nonsense"}), [1]),
        ((200, b"\x89PNG\0", {"content-type": "image/png"}), "<5 bytes of image/png>"),
    ],
)
def test_any_reply_becomes_text(server, call, reply, result):
    server.replies.append(reply)
    assert call(endpoint(server, "get")) == result


@pytest.mark.parametrize(("method", "status"), [("get", 302), ("post", 307)])
def test_a_redirect_is_followed_at_home_and_nowhere_else(server, other, call, method, status):
    tool = endpoint(server, method, auth=("me", "pw"), query={"key": "k"})
    server.replies += [
        (status, "", {"location": "/new?key=k"}),
        (status, "", {"location": f"{other.url}/x?key=k"}),
    ]
    with pytest.raises(ToolError, match=r"another origin.*/x$"):
        call(tool)
    assert [(request.target, request.headers["authorization"]) for request in server.seen] == [
        ("/thing?key=k", "Basic bWU6cHc="),
        ("/new?key=k", "Basic bWU6cHc="),
    ]
    assert other.seen == []


def test_a_redirect_after_a_write_is_its_answer(server, call):
    server.replies.append((303, "", {"location": "/things/7"}))
    assert "/things/7 was not followed" in call(endpoint(server, "post"))
    assert len(server.seen) == 1


def test_redirects_end(server, call):
    server.replies += [(302, "", {"location": "/thing"})] * 9
    with pytest.raises(ToolError, match="more than 5"):
        call(endpoint(server, "get"))


def test_no_cookie_outlives_its_call(server, call):
    server.replies.append((200, "", {"set-cookie": "user=ada"}))
    tool = endpoint(server, "get")
    call(tool)
    call(tool)
    assert server.seen[1].headers["cookie"] is None


@pytest.mark.parametrize(
    "settings", [{"auth": KEY}, {"headers": {"X-Api-Key": KEY}}, {"query": {"key": KEY}}]
)
def test_keys_reach_no_result_error_or_log(server, call, caplog, settings):
    def echo(status):
        return lambda handler: handler.reply(status, f"{handler.path} {handler.headers}")

    caplog.set_level(logging.DEBUG)
    server.replies += [echo(200), echo(401), (200, f"is {KEY}")]
    tool = endpoint(server, "get", **settings)
    result = call(tool)
    with pytest.raises(ToolError, match="hidden") as raised:
        call(tool)
    cut = call(endpoint(server, "get", max_bytes=12, **settings))
    assert "[hidden]" in result
    assert "s3cret" not in f"{result} {raised.value} {cut} {caplog.text} {tool!r} {tool.function!r}"


def test_the_environments_proxy_is_used(server, other, call, monkeypatch):
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("http_proxy", other.url)
    call(endpoint(server, "get"))
    assert [request.target for request in other.seen] == [f"{server.url}/thing"]
