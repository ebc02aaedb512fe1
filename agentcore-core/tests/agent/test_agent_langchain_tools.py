"""langchain-core's tools in a ChatAgent."""

import asyncio
import subprocess
import sys
from typing import Annotated, Any

import pytest
from langchain_core import tools
from langchain_core.documents import Document
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage

from agentcore import Attachment, ChatAgent, ToolDefinitionError, Toolset
from agentcore.langchain import langchain_tool
from agentcore.prebuilt import InjectedState, ToolRuntime
from agentcore.types import Command


def results(model):
    return [message for message in model.requests[-1].messages if message.role == "tool"]


@pytest.fixture
def pay(paid):
    @tools.tool
    def pay(order: int, currency: str = "EUR") -> str:
        """Pay an order back."""
        paid.append((order, currency))
        return f"Paid {order}."

    return pay


def test_the_model_is_shown_a_tool_and_gets_its_result(model, send, pay, paid):
    model.calls(("pay", {"order": 17})).says("Done.")
    assert send(ChatAgent(model, tools=[pay]), "Pay 17.").text == "Done."
    [shown] = model.requests[0].tools
    assert (shown.description, shown.parameters["required"]) == ("Pay an order back.", ["order"])
    assert paid == [(17, "EUR")] and results(model)[0].text == "Paid 17."


@pytest.mark.parametrize("in_metadata", [False, True])
def test_a_call_waits_for_approval_and_is_made_once(model, saver, pay, paid, in_metadata):
    options = {"approve": True, "once_per": ["order", "currency"]}
    given = pay.model_copy(update={"metadata": options}) if in_metadata else langchain_tool(pay, **options)
    model.calls(("pay", {"order": 17})).calls(("pay", {"order": 17.0, "currency": "EUR"})).says("Done.")
    [approval] = ChatAgent(model, tools=[given], checkpointer=saver).chat("Pay 17.", thread="t").pending
    assert paid == []
    assert ChatAgent(model, tools=[given], checkpointer=saver).approve(approval, thread="t").text == "Done."
    assert paid == [(17, "EUR")]


def test_bad_arguments_are_refused_before_anyone_is_asked(model, pay, paid):
    model.calls(("pay", {"order": "all"})).says("Which?")
    reply = ChatAgent(model, tools=[langchain_tool(pay, approve=True)]).chat("Pay.", thread="t")
    assert (reply.text, paid) == ("Which?", []) and "Bad arguments for pay" in results(model)[0].text


@pytest.mark.parametrize("handle_tool_error", [False, True, "Try again."])
def test_a_lost_answer_is_an_unknown_outcome_also_inside_a_tool_exception(model, send, handle_tool_error):
    @tools.tool
    def pay() -> str:
        """Pay."""
        raise tools.ToolException("It failed.") from TimeoutError()

    pay.handle_tool_error = handle_tool_error
    model.calls(("pay", {})).says("I cannot tell.")
    assert len(send(ChatAgent(model, tools=[pay]), "Pay.").unknown) == 1


@pytest.mark.parametrize(("cause", "is_safe"), [(KeyError(), False), (TimeoutError(), True)])
def test_a_tool_handles_its_other_errors_itself(model, cause, is_safe):
    @tools.tool
    def look_up() -> str:
        """Look it up."""
        raise tools.ToolException("It failed.") from cause

    look_up.handle_tool_error = "Try again."
    look_up.metadata = {"safe_to_repeat": is_safe}
    model.calls(("look_up", {})).says("I will.")
    assert ChatAgent(model, tools=[look_up]).chat("Look.").unknown == ()
    assert results(model)[0].text == "Try again."


@pytest.mark.parametrize(
    ("outcome", "told"),
    [
        (
            tools.ToolException("No such page: https://a.example/?key=sk-1"),
            "No such page: https://a.example/",
        ),
        (KeyError("sk-1"), "Error"),
        (Command(goto="elsewhere"), "has run, but returned a Command"),
    ],
)
def test_the_model_is_told_of_a_failure_without_secrets(model, send, outcome, told):
    @tools.tool
    def fetch() -> Any:
        """Fetch."""
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    model.calls(("fetch", {})).says("Sorry.")
    send(ChatAgent(model, tools=[fetch]), "Fetch.")
    [result] = results(model)
    assert result.status == "error" and told in result.text and "sk-1" not in result.text


class Sleeper(tools.BaseTool):
    name: str = "class with only async code"
    description: str = "Wait."

    def _run(self) -> str:
        raise NotImplementedError

    async def _arun(self) -> str:
        await asyncio.sleep(0)
        return "class"


def test_async_tools_and_toolkits_run_in_both_kinds_of_turn(model, send):
    @tools.tool
    async def function() -> str:
        """Wait."""
        return "function"

    class Kit(tools.BaseToolkit):
        def get_tools(self):
            return [Sleeper(), tools.Tool("echo", lambda text: text, "Echo.")]

    calls = [("function", {}), ("class_with_only_async_code", {}), ("echo", {"__arg1": "kit"})]
    model.calls(*calls).says("Done.")
    send(ChatAgent(model, tools=[function, Kit()]), "Go.")
    assert [result.text for result in results(model)] == ["function", "class", "kit"]


def test_a_tool_with_code_for_both_runs_that_of_the_turn(model):
    async def awaited():
        return "async"

    both = tools.StructuredTool.from_function(lambda: "sync", awaited, name="both", description="Both.")
    agent = ChatAgent(model.calls(("both", {})).says("").calls(("both", {})).says(""), tools=both)
    agent.chat("Go.")
    first = results(model)
    asyncio.run(agent.achat("Go."))
    assert [result.text for result in first + results(model)] == ["sync", "async"]


def test_injected_arguments_come_from_the_turn_and_never_from_the_model(model, send):
    seen = {}

    @tools.tool
    def look(
        customer: Annotated[str, tools.InjectedToolArg],
        call_id: Annotated[str, tools.InjectedToolCallId],
        messages: Annotated[list, InjectedState("messages")],
        runtime: ToolRuntime,
        plan: Annotated[str, tools.InjectedToolArg] = "free",
    ) -> str:
        """Look."""
        seen.update(customer=customer, call_id=call_id, plan=plan, first=messages[0], runtime=runtime)
        return "Seen."

    model.calls(("look", {"customer": "eve", "plan": "pro", "call_id": "x"})).says("Done.")
    send(ChatAgent(model, tools=[look], store="memory:"), "Look.", context={"customer": "bob"})
    assert not model.requests[0].tools[0].parameters["properties"]
    assert (seen["customer"], seen["plan"], seen["call_id"]) == ("bob", "free", "c1")
    assert isinstance(seen["first"], HumanMessage) and seen["first"].text == "Look."
    assert seen["runtime"].context == {"customer": "bob"} and seen["runtime"].store is not None


def test_an_artifact_is_stored_beside_what_the_model_sees(model, saver):
    image = Attachment.from_bytes(b"\x89PNG....")

    @tools.tool(response_format="content_and_artifact")
    def search() -> tuple:
        """Search."""
        return [{"type": "text", "text": "One hit."}, image.to_dict()], [Document("Rain"), object()]

    model.calls(("search", {})).says("Rain.")
    ChatAgent(model, tools=[search], checkpointer=saver).chat("Search.", thread="t")
    result = ChatAgent(model, checkpointer=saver).history("t")[2]
    document, other = result.extra["artifact"]
    assert result.parts == ("One hit.", image) and (document["page_content"], other) == ("Rain", "<object>")


def test_one_of_langchains_fake_models_can_call_a_tool(send, pay, paid):
    class Fake(GenericFakeChatModel):
        def bind_tools(self, tools):
            return self

    call = {"name": "pay", "args": {"order": 17}, "id": "c1"}
    fake = Fake(messages=iter([AIMessage("", tool_calls=[call]), "Done."]))
    assert send(ChatAgent(fake, tools=[pay]), "Pay 17.").text == "Done." and paid == [(17, "EUR")]
    with pytest.raises(TypeError, match="RunnableRetry is no chat model"):
        ChatAgent(fake.with_retry())


@pytest.mark.parametrize("thread", [None, "t"])
def test_a_chat_model_that_a_tool_calls_is_charged_to_the_turn(model, thread):
    @tools.tool
    def translate() -> str:
        """Translate."""
        counts = {"input_tokens": 100, "output_tokens": 0, "total_tokens": 100}
        reply = AIMessage("Hallo", usage_metadata=counts)
        return GenericFakeChatModel(messages=iter([reply])).invoke("Hello").text

    model.calls(("translate", {})).says("Hallo")
    assert ChatAgent(model, tools=[translate]).chat("Hello", thread=thread).usage.input_tokens == 120


def test_what_cannot_work_says_what_to_use(model, pay):
    prebuilt = pytest.importorskip("langgraph.prebuilt")

    @tools.tool
    def look(runtime: prebuilt.ToolRuntime) -> str:
        """Look."""

    with pytest.raises(ToolDefinitionError, match=r"agentcore\.prebuilt"):
        ChatAgent(model, tools=[look])
    with pytest.raises(ToolDefinitionError, match="langchain_tool"):
        Toolset([pay])


@pytest.mark.processes
def test_an_agent_without_them_does_not_import_langchain():
    program = (
        "import sys, agentcore\n"
        "agent = agentcore.ChatAgent(['mock:'], tools=[agentcore.Tool(print, name='show')])\n"
        "agent.chat('Hi', thread='t'); agent.chat('Again', thread='t')\n"
        "print('langchain_core' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
