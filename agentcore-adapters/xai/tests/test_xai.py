"""Grok, through the real SDK, in both APIs."""

from pathlib import Path

import httpx
import pytest

import agentcore
from agentcore import Attachment, Message, Reasoning, Source, ToolCall, Usage, default_registry
from agentcore.testing import ModelSuite
from agentcore_xai import XAIModel

KEY = "xai-0123456789abcdef"


@pytest.fixture(autouse=True)
def environment(provider, monkeypatch):
    monkeypatch.setenv("XAI_BASE_URL", provider.base_url)
    monkeypatch.setenv("XAI_API_KEY", KEY)


@pytest.fixture(params=["chat", "responses"])
def model(request):
    return default_registry.models.build("xai:grok", api=request.param)


class TestGrok(ModelSuite):
    @pytest.fixture
    def arrange(self, provider):
        return provider.replies

    @pytest.fixture
    def decode_last_request(self, provider):
        return provider.decode_last_request


def test_responses_and_search_are_the_default_only_at_xais_address(monkeypatch):
    assert (XAIModel("grok").api, XAIModel("grok").capabilities.search) == ("chat", False)
    monkeypatch.delenv("XAI_BASE_URL")
    model = XAIModel("grok")  # Built, never called.
    assert repr(model) == "<XAIModel 'xai:grok' at api.x.ai>"
    assert (model.api, model.capabilities.search) == ("responses", True)
    monkeypatch.delenv("XAI_API_KEY")
    with pytest.raises(agentcore.MissingSettingError, match="XAI_API_KEY"):
        XAIModel("grok")


def test_it_gets_its_own_key_and_nothing_of_openais(provider, model, invoke, monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "secret")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: secret")
    provider.replies("ok")
    invoke(model)
    assert provider.headers[0]["authorization"] == f"Bearer {KEY}"
    assert "secret" not in provider.headers[0].values()


@pytest.mark.parametrize(
    ("status", "text", "kind"),
    [
        (400, f"Incorrect API key provided: {KEY}.", agentcore.AuthenticationError),
        (429, "Your team has either used all available credits or reached its limit.", agentcore.QuotaError),
        (403, "You have run out of credits or need a Grok subscription.", agentcore.QuotaError),
        (400, "This model's maximum prompt length is 131072 but...", agentcore.ContextTooLongError),
        (403, "Content violates usage guidelines.", agentcore.RefusedError),
        (429, "Too many requests for team.", agentcore.RateLimitError),
        (500, "Internal error.", agentcore.UnavailableError),
    ],
)
def test_its_errors_are_told_apart_by_their_words(provider, invoke, status, text, kind):
    provider.answers(httpx.Response(status, json={"code": "Some status", "error": text}))
    with pytest.raises(agentcore.ModelError, match=text[:12]) as caught:
        invoke(XAIModel("grok", api="responses", max_retries=0))
    assert type(caught.value) is kind
    assert KEY not in str(caught.value)


def test_reasoning_counts_as_output_though_chat_completions_leaves_it_out(provider):
    details = {"completion_tokens_details": {"reasoning_tokens": 90}}
    usage = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 102, **details}
    provider.sends({"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}], "usage": usage})
    assert XAIModel("grok").invoke("Hi").usage == Usage(10, 92, reasoning_tokens=90)


def test_its_encrypted_reasoning_goes_back(provider, invoke):
    model = XAIModel("grok", api="responses")
    provider.replies(Reasoning("hm"), ToolCall(id="a", name="look")).replies("ok")
    reply = invoke(model)
    invoke(model, ["Hi", reply, Message("tool", "Rain", tool_call_id="a")])
    assert list(reply.provider_data) == ["xai"]
    assert provider.requests[1]["input"][1]["encrypted_content"] == "sealed-1"


def test_an_image_past_its_limit_is_not_sent():
    image = Attachment.from_bytes(bytes(20 * 2**20 + 1), "image/png")
    with pytest.raises(agentcore.UnsupportedError, match="20 MiB"):
        XAIModel("grok").invoke(Message("user", image))


def test_an_earlier_image_past_its_limit_becomes_a_note(provider, model):
    provider.replies("ok")
    model.invoke([Message("user", Attachment.from_bytes(b"\x89PNG" + bytes(20 * 2**20))), "And?"])
    assert "cannot read this image/png" in str(provider.requests)


def test_the_manuals_example_runs(run_page, provider, capsys):
    provider.replies("Rain.", Source("https://example.com/oslo"))
    run_page(Path(__file__).parent.parent / "README.md")
    assert capsys.readouterr().out == "Rain. ['https://example.com/oslo']\n"
    assert provider.requests[0]["tools"] == [{"type": "web_search"}]


def test_a_gif_from_a_tool_is_left_out(provider, model):
    provider.refuses(lambda body: "data:image/gif" in str(body) and (400, "Not a valid JPG, PNG or WebP."))
    provider.replies("ok")
    calling = Message("assistant", tool_calls=[ToolCall(id="a", name="look")])
    model.invoke([calling, Message("tool", Attachment.from_bytes(b"GIF89a"), tool_call_id="a")])
    assert "cannot read this image/gif" in str(provider.requests)


def test_only_a_users_message_keeps_its_name(provider):
    def judges_names(body):
        has_other = any("name" in each and each["role"] != "user" for each in body["messages"])
        return has_other and (400, "Only messages of role 'user' can have a name.")

    provider.refuses(judges_names).replies("ok")
    XAIModel("grok").invoke([Message("assistant", "Hi", name="billing"), Message("user", "Hi", name="ann")])
    assert provider.requests[0]["messages"][1]["name"] == "ann"
