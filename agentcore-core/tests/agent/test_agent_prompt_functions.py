"""A prompt that is a function of the context."""

import asyncio

import pytest

from agentcore import ChatAgent, PromptFile, Registry, SettingError, Toolset

BRIEF = PromptFile.from_text("---\nsettings:\n  max_tokens: 3\n---\nYou know: {fact}\n")


async def in_language(user):
    await asyncio.sleep(0)
    return f"Answer in {user['language']}."


@pytest.mark.parametrize("prompt", [in_language, lambda user: in_language(user)])
def test_it_may_be_async(model, send, prompt):
    send(ChatAgent(model.says("Hoi"), prompt=prompt), "Hi", thread="t", context={"language": "Dutch"})
    assert model.heard == [("system", "Answer in Dutch."), ("user", "Hi")]


async def test_it_runs_on_the_callers_loop_through_a_handoff_and_an_approval(model, refund, paid):
    loops = []

    async def prompt(context):
        loops.append(asyncio.get_running_loop())
        return "Be brief."

    model.calls(("transfer_to_billing", {})).calls(("refund", {"order": 1})).says("Done.")
    billing = ChatAgent(model, name="billing", prompt=prompt, tools=[refund])
    agent = ChatAgent(model, prompt=prompt, handoffs=[billing])
    reply = await agent.achat("Refund 1", thread="t")
    await agent.aapprove(reply.pending[0])
    assert paid == [1]
    assert loops == [asyncio.get_running_loop()] * 3


def test_an_async_one_that_lacks_its_context_says_so(model, send):
    with pytest.raises(SettingError, match=r"prompt function raised TypeError\. Pass context="):
        send(ChatAgent(model, prompt=in_language), "Hi")


def test_a_file_that_it_returns_brings_its_settings():
    agent = ChatAgent("mock:", prompt=lambda fact: BRIEF.partial(fact=fact) if fact else "You know nothing.")
    brief = ChatAgent("mock:", prompt=BRIEF.partial(fact="tea")).chat("Hi")
    assert brief.message.status == "incomplete"
    assert agent.chat("Hi", context="tea").text == brief.text
    assert agent.variant(name="other").chat("Hi", context="tea").text == brief.text
    assert agent.chat("Hi", context="").message.status != "incomplete"
    assert agent.variant(settings={"max_tokens": 99}).chat("Hi", context="tea").message.status != "incomplete"


def test_a_file_that_it_returns_brings_its_tools(model, refund):
    registry = Registry()
    registry.tools.add("shop", lambda _: Toolset([refund]))
    file = PromptFile.from_text("---\ntools: ['shop:']\n---\nHelp.\n")

    def look_up() -> str:
        return "Found."

    ChatAgent(model.says("OK"), prompt=lambda _: file, tools=[look_up], registry=registry).chat("Hi")
    assert [tool.name for tool in model.requests[0].tools] == ["refund", "look_up"]


def test_reading_the_model_or_the_tools_does_not_call_it(model, refund):
    agent = ChatAgent(model, prompt=lambda user: user["language"], tools=[refund])
    assert agent.model is model
    assert list(agent.tools) == [refund]
