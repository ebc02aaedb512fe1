"""Resources and prompts, over each of the protocol's HTTP transports."""

import sys

import pytest
from starlette.responses import Response

from agentcore import Attachment, ChatAgent, ToolCall, ToolError
from agentcore.testing import MockModel
from agentcore_mcp import PromptInfo, ResourceInfo, mcp_tools

PNG = b"\x89PNG\r\n\x1a\n"


@pytest.fixture(scope="module", params=["newer", "older", "sse"])
def office(request, host, load, older):
    server = load("box_office").box_office()
    is_sse = request.param == "sse"
    app = server.sse_app(sse_path="/mcp") if is_sse else server.streamable_http_app()
    url = host(lambda _: older(app) if request.param == "older" else app) + "/mcp"
    with mcp_tools(url, sse=is_sse, resources=True, prompts=True) as tools:
        yield tools


async def test_a_program_lists_and_reads_resources(office):
    assert office.list_resources() == await office.alist_resources()
    assert office.list_resources() == [
        ResourceInfo("office://hours", "hours", "When we are open.", "text/plain"),
        ResourceInfo("office://plans/{hall}", "plan", "", "image/png", is_template=True),
    ]
    assert await office.aread_resource("office://hours") == ["From ten to six."]
    assert office.read_resource("office://plans/east") == [Attachment.from_bytes(PNG + b"east", name="east")]
    with pytest.raises(ToolError, match="office://cellar"):
        office.read_resource("office://cellar")


async def test_a_prompt_is_messages_that_an_agent_takes(office):
    expected = [PromptInfo("review", "Ask for a review.", {"show": "", "stars": ""}, required=("show",))]
    assert office.list_prompts() == await office.alist_prompts() == expected
    *history, message = await office.aget_prompt("review", {"show": "Cats", "stars": 5})
    model = MockModel(["Superb."])
    await ChatAgent(model).achat(message, history=history)
    first, second = model.requests[0].messages
    assert (first.role, first.text) == ("assistant", "Which show?")
    assert (second.role, second.text, second.parts[-1].data) == ("user", "Give Cats 5 stars.", PNG)
    with pytest.raises(ToolError, match="get_prompt"):
        office.get_prompt("review")


def test_a_model_reads_both_without_approval(office):
    calls = {
        "list_resources": {},
        "read_resource": {"uri": "office://hours"},
        "list_prompts": {},
        "get_prompt": {"name": "review", "arguments": {"show": "Cats"}},
    }
    model = MockModel([*(ToolCall(id=name, name=name, args=args) for name, args in calls.items()), "Done."])
    with ChatAgent(model, tools=[office]) as agent:
        reply = agent.chat("Look around", thread="t")
    resources, hours, prompts, review = (message for message in reply.messages if message.role == "tool")
    assert "office://plans/{hall}" in resources.text
    assert hours.text == "From ten to six."
    assert "Ask for a review." in prompts.text
    assert "user: Give Cats 3 stars." in review.text
    assert review.parts[-1].data == PNG


@pytest.mark.processes
def test_a_server_without_them_lists_none_and_the_model_gets_no_tools_unasked(servers):
    with mcp_tools([sys.executable, "-S", servers / "plain_server.py"]) as tools:
        assert tools.list_resources() == tools.list_prompts() == []
        assert "read_resource" not in tools


def test_a_refused_request_over_sse_fails_at_once_and_the_next_works(host, load):
    app = load("box_office").box_office().sse_app()
    refusals = []

    async def refusing(scope, receive, send):
        await (refusals.pop() if refusals else app)(scope, receive, send)

    with mcp_tools(host(lambda _: refusing) + "/sse", sse=True) as tools:
        whoami = tools.override(safe_to_repeat=False).get("whoami")
        refusals.append(Response(status_code=429))
        with pytest.raises(ToolError, match="HTTP 429"):
            whoami.run({})
        assert whoami.run({})["cookie"] == ""
