"""Credentials, clients and connections, on each platform. Every address is the test's own, on loopback."""

import asyncio
import json
import sys

import anthropic
import pytest
from google.auth.exceptions import RefreshError
from google.oauth2.credentials import Credentials

import agentcore
from agentcore import Attachment, Message, MissingSettingError, SettingError

ON_BEDROCK = "global.anthropic.claude-haiku-4-5-20251001-v1:0"
ELSEWHERE = "http://127.0.0.1:9"


@pytest.fixture
def clouds(claude, monkeypatch):
    """An environment in which each cloud is the scripted Claude."""
    variables = {
        "ANTHROPIC_BEDROCK_BASE_URL": claude.url,
        "ANTHROPIC_FOUNDRY_BASE_URL": f"{claude.url}/anthropic/v1/messages",
        "ANTHROPIC_FOUNDRY_API_KEY": "key-of-foundry",
        "ANTHROPIC_VERTEX_BASE_URL": f"{claude.url}/v1",
        "AWS_ACCESS_KEY_ID": "AKIDTEST",
        "AWS_REGION": "eu-west-1",
        "AWS_SECRET_ACCESS_KEY": "secret-of-aws",
        "AWS_SESSION_TOKEN": "session-of-aws",
        "GOOGLE_CLOUD_PROJECT": "acme",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


def test_the_environments_credentials_go_only_to_its_address(claude, build, invoke, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "token-of-the-environment")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Team: of-the-environment")
    claude.says("Hi").says("Hi").says("Hi")
    invoke(build(base_url=f"{claude.url}/v1/"))
    monkeypatch.setenv("ANTHROPIC_BASE_URL", ELSEWHERE)
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Team: of-the-environment\nauthorization: Basic abc")
    invoke(build(base_url=claude.url))
    invoke(build(base_url=claude.url, api_key="its-own-key", headers={"anthropic-beta": "b"}))

    home, keyless, own = claude.requests
    assert (home.path, home.headers["x-team"]) == ("/v1/messages", "of-the-environment")
    assert [request.headers["authorization"] for request in claude.requests] == [
        f"Bearer {key}" for key in (claude.key, "none", "its-own-key")
    ]
    assert "environment" not in f"{keyless.headers} {own.headers}"
    assert own.headers["anthropic-beta"] == "b"


def test_an_error_never_holds_the_key(claude, build):
    claude.fails(401, f"Bad key {claude.key}, or {claude.key[:20]}...", "authentication_error")
    model = build()
    with pytest.raises(agentcore.AuthenticationError, match="Check ANTHROPIC_API_KEY") as caught:
        model.invoke("Hi")
    assert claude.key[:20] not in f"{caught.value} {model!r}"
    assert caught.value.__suppress_context__


def test_no_redirect_is_followed(claude, build, invoke):
    claude.answers(307, "", headers={"location": f"{claude.url}/moved"})
    with pytest.raises(agentcore.ModelError, match="redirect"):
        invoke(build())
    assert len(claude.requests) == 1


@pytest.mark.parametrize(
    ("prefix", "settings", "words"),
    [
        ("anthropic", {"name": " "}, "Name the model"),
        ("anthropic", {"base_url": "localhost"}, "base_url must be a URL"),
        ("anthropic", {"api_key": "a b"}, "Copy the key again"),
        ("anthropic", {"headers": {"a": "b\nc: d"}}, "line break"),
        ("anthropic", {"cache": "2h"}, "cache"),
        ("anthropic", {"client": object()}, r"client=\(Anthropic"),
        ("anthropic", {"client": object(), "api_key": "k"}, "Set them there"),
        ("bedrock", {"name": "amazon.nova-pro-v1:0"}, "only Claude"),
        ("bedrock", {}, "needs a region"),
        ("bedrock", {"region": "example.com/"}, "letters, digits and hyphens"),
        ("bedrock", {"profile": "nobody"}, "nobody"),
        ("foundry", {}, "needs an address"),
        ("foundry", {"resource": "acme"}, "needs a key"),
        ("vertex", {"name": "gemini-3-flash"}, "gemini:MODEL"),
        ("vertex", {}, "needs a project"),
    ],
)
def test_a_bad_setting_is_named(build, prefix, settings, words):
    with pytest.raises(SettingError, match=words):
        build(prefix=prefix, **settings)


def test_anthropic_itself_needs_a_key(build, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    with pytest.raises(MissingSettingError, match="set ANTHROPIC_API_KEY"):
        build()


def test_calls_share_a_connection(claude, build):
    async def ask_twice():
        await model.ainvoke("Hi")
        await model.ainvoke("Hi")

    model = build()
    for _ in range(6):
        claude.says("Hi")
    model.invoke("Hi")
    model.invoke("Hi")
    asyncio.run(ask_twice())
    asyncio.run(ask_twice())  # Another loop needs a connection of its own.
    ports = [request.port for request in claude.requests]
    assert ports[::2] == ports[1::2]


def test_leaving_a_stream_closes_its_connection(claude, build):
    claude.says("Hi", then=["wait"])
    model = build()
    stream = model.stream("Hi")
    next(stream)
    stream.close()
    assert claude.client_left.wait(20)


async def test_a_cancel_closes_the_connection(claude, build):
    async def listen():
        async for _ in model.astream("Hi"):
            has_begun.set()

    claude.says("Hi", then=["wait"])
    model = build()
    has_begun = asyncio.Event()
    task = asyncio.create_task(listen())
    await has_begun.wait()
    task.cancel()
    assert await asyncio.to_thread(claude.client_left.wait, 20)


def test_a_silence_ends_at_the_timeout(claude, build, invoke):
    claude.says(then=["wait"])
    with pytest.raises(agentcore.UnavailableError, match="in time") as caught:
        invoke(build(timeout=0.05))
    assert not caught.value.retryable


def test_a_callers_client_is_used_without_its_retries_and_left_open(claude, build, invoke):
    claude.fails(529, "Overloaded", "overloaded_error").says("Hi")
    with anthropic.Anthropic(api_key="its-own-key") as client:
        model = build(client=client)
        with pytest.raises(agentcore.UnavailableError):
            invoke(model)
        assert (invoke(model).text, client.is_closed()) == ("Hi", False)
    assert claude.requests[-1].headers["authorization"] == "Bearer its-own-key"


def test_bedrock_gets_signed_requests_and_streams_in_frames(claude, clouds, build, invoke):
    claude.says(claude.thinking("Hm"), claude.call("pay", amount=1)).says("Paid.")
    model = build(ON_BEDROCK, "bedrock", reasoning_effort="low")
    reply = invoke(model)
    assert invoke(model, ["Hi", reply, Message("tool", "Done", tool_call_id="toolu_1")]).text == "Paid."

    request = claude.requests[-1]
    assert request.path == f"/model/{ON_BEDROCK}/invoke-with-response-stream"
    assert "Credential=AKIDTEST/" in request.headers["authorization"]
    assert "/eu-west-1/bedrock/" in request.headers["authorization"]
    _, sent_back, results = request.body["messages"]
    assert sent_back["content"][0]["thinking"] == "Hm"
    assert results["content"][-1]["cache_control"] == {"type": "ephemeral"}


def test_bedrock_takes_a_key_or_a_profile(claude, clouds, build, tmp_path, monkeypatch):
    monkeypatch.delenv("AWS_REGION")
    (tmp_path / "aws-config").write_text(
        "[profile shop]\nregion = us-west-2\naws_access_key_id = AKIDSHOP\naws_secret_access_key = secret\n"
    )
    claude.says("Hi").says("Hi")
    build(ON_BEDROCK, "bedrock", region="us-east-1", api_key="key-of-bedrock").invoke("Hi")
    build(ON_BEDROCK, "bedrock", profile="shop").invoke("Hi")
    by_key, by_profile = (request.headers["authorization"] for request in claude.requests)
    assert by_key == "Bearer key-of-bedrock"
    assert "Credential=AKIDSHOP/" in by_profile
    assert "/us-west-2/" in by_profile


def test_an_empty_key_does_not_displace_the_credentials_of_aws(clouds, build, monkeypatch):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "")
    with pytest.raises(SettingError, match="Unset AWS_BEARER_TOKEN_BEDROCK"):
        build(ON_BEDROCK, "bedrock")


def test_bedrocks_errors_are_in_their_families(claude, clouds, build):
    model = build(ON_BEDROCK, "bedrock")
    claude.says(then=[{"type": "error", "error": {"type": "throttlingException", "message": "Slow down."}}])
    with pytest.raises(agentcore.RateLimitError, match=r"Amazon Bedrock.*Slow down"):
        model.invoke("Hi")
    claude.answers(400, json.dumps({"message": "Input is too long for requested model."}))
    with pytest.raises(agentcore.ContextTooLongError):
        model.invoke("Hi")
    claude.answers(403, json.dumps({"message": "Bad signature of x-amz-security-token:session-of-aws"}))
    with pytest.raises(agentcore.AuthenticationError, match=r"Bad signature.*AWS credentials") as caught:
        model.invoke("Hi")
    assert "session-of-aws" not in str(caught.value)


def test_what_a_cloud_lacks_is_not_sent(clouds, build):
    model = build(ON_BEDROCK, "bedrock")
    with pytest.raises(agentcore.UnsupportedError, match="web search"):
        model.invoke("Hi", search=True)
    with pytest.raises(agentcore.UnsupportedError, match="by its link"):
        model.invoke(Message("user", [Attachment.from_url("https://example.com/a.png")]))


def test_vertex_gets_the_token_and_the_model_in_its_path(claude, clouds, build, invoke):
    claude.says("Hi")
    model = build("claude-haiku-4-5@20251001", "vertex", credentials=Credentials("token-of-google"))
    assert invoke(model, temperature=0).text == "Hi"
    [request] = claude.requests
    models = "/v1/projects/acme/locations/global/publishers/anthropic/models"
    assert request.path == f"{models}/claude-haiku-4-5@20251001:streamRawPredict"
    assert request.headers["authorization"] == "Bearer token-of-google"


def test_credentials_that_cannot_be_renewed_are_an_authentication_error(clouds, build, invoke):
    class Revoked(Credentials):
        def refresh(self, request):
            raise RefreshError("invalid_grant for refresh-secret")

    with pytest.raises(agentcore.AuthenticationError, match="Google Cloud credentials") as caught:
        invoke(build(prefix="vertex", credentials=Revoked(None)))
    assert "refresh-secret" not in str(caught.value)


def test_foundry_gets_its_own_key_and_not_anthropics(claude, clouds, build, invoke):
    claude.says("Hi")
    assert invoke(build(prefix="foundry")).text == "Hi"
    [request] = claude.requests
    assert (request.path, request.headers["x-api-key"]) == ("/anthropic/v1/messages", "key-of-foundry")
    assert claude.key not in str(request.headers)


@pytest.mark.parametrize("prefix", ["bedrock", "foundry", "vertex"])
def test_a_clouds_credentials_are_withheld_from_another_address(clouds, build, monkeypatch, prefix):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "key-of-bedrock")
    with pytest.raises(MissingSettingError, match="not meant for this address"):
        build(prefix=prefix, base_url=ELSEWHERE)


@pytest.mark.parametrize(
    ("prefix", "module"), [("bedrock", "boto3"), ("vertex", "google.auth.transport.requests")]
)
def test_a_missing_extra_is_named(clouds, build, monkeypatch, prefix, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(agentcore.PluginError, match=rf"anthropic\[{prefix}\]"):
        build(prefix=prefix)
