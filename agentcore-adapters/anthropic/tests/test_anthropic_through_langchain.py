"""langchain-anthropic's real model in a ChatAgent."""

import pytest

import agentcore
from agentcore import Attachment, ChatAgent, Message, Usage
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.langchain import LangchainModel

ChatAnthropic = pytest.importorskip("langchain_anthropic").ChatAnthropic


@pytest.fixture
def chat(claude):
    return ChatAnthropic(model="claude-sonnet-4-6", max_retries=0, max_tokens=4000)


@agentcore.tool(approve=True)
def stock(item: str) -> int:
    """Count an item."""
    return 12


def test_signed_thinking_goes_back_after_a_pause(claude, chat, tmp_path):
    chat.thinking = {"type": "enabled", "budget_tokens": 1024}
    usage = {"input_tokens": 10, "cache_read_input_tokens": 20, "output_tokens": 5}
    usage |= {"cache_creation_input_tokens": 30, "cache_creation": {"ephemeral_5m_input_tokens": 30}}
    # langchain-anthropic reads the counts only where the API repeats them, at the end.
    end = [{"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": usage}]
    claude.says(claude.thinking("Look it up."), "One moment.", claude.call("stock", item="lamp"), then=end)
    claude.says("Twelve.")
    with SqliteSaver(tmp_path / "db") as saver:
        paused = ChatAgent(chat, tools=[stock], checkpointer=saver).chat("Lamps?", thread="t")
    with SqliteSaver(tmp_path / "db") as saver:
        agent = ChatAgent(chat, tools=[stock], checkpointer=saver)
        assert agent.approve(paused.pending[0], thread="t").text == "Twelve."
        assert agent.history("t")[1].reasoning == "Look it up."
        assert [call.cost > 0 for call in saver.read_model_calls("t")] == [True, True]
    thinking, text, call = claude.body["messages"][1]["content"]
    assert thinking["signature"] and (text["text"], call["input"]) == ("One moment.", {"item": "lamp"})
    assert paused.usage == Usage(60, 5, cached_tokens=20, cache_write_tokens=30)


def test_text_that_middleware_has_masked_is_not_kept(claude, chat):
    claude.says(claude.thinking("Hm."), "The card is 4242.")
    assert "4242" not in str(LangchainModel(chat).invoke("Which card?").provider_data)


def test_attachments_and_sources(claude, chat):
    files = [Attachment.from_bytes(b"\x89PNG...."), Attachment.from_bytes(b"%PDF-1\0", name="a.pdf")]
    claude.says(*claude.search(), claude.cited("Snow."))
    reply = LangchainModel(chat).invoke(Message("user", ["See.", *files]), tools=[stock], tool_choice="none")
    assert [block["type"] for block in claude.body["messages"][0]["content"]] == ["text", "image", "document"]
    assert claude.body["tool_choice"] == {"type": "none"}
    assert (reply.text, reply.tool_calls, reply.sources[0].url) == ("Snow.", [], "https://example.com/oslo")


@pytest.mark.parametrize(
    ("arrange", "kind"),
    [
        (lambda claude: claude.fails(401, "invalid x-api-key"), agentcore.AuthenticationError),
        (lambda claude: claude.fails(400, "prompt is too long: 9 > 8"), agentcore.ContextTooLongError),
        (lambda claude: claude.fails(429, "Slow down.", "rate_limit_error"), agentcore.RateLimitError),
        (lambda claude: claude.fails(529, "Overloaded", "overloaded_error"), agentcore.UnavailableError),
        (lambda claude: claude.says(stop="refusal"), agentcore.RefusedError),
        (lambda claude: claude.says("Hel", then=[]), agentcore.CutShortError),
        (lambda claude: claude.says("Hel", then=["tear"]), agentcore.CutShortError),
    ],
)
def test_a_failure_is_one_of_ours(claude, chat, arrange, kind):
    arrange(claude)
    with pytest.raises(kind):
        LangchainModel(chat).invoke("Hi")
