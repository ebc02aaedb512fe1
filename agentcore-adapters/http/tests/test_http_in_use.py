from pathlib import Path

import pytest

from agentcore import ChatAgent, FromContext, ToolCall, ToolContext
from agentcore.testing import MockModel, ToolsetSuite
from agentcore_http import Api, openapi_tools


class TestOpenApiTools(ToolsetSuite):
    @pytest.fixture
    def toolset(self, shop):
        return openapi_tools(f"{shop}/openapi.json", auth=FromContext("token"))

    @pytest.fixture
    def request_context(self):
        return {"token": "t0ken"}

    @pytest.fixture
    def calls(self):
        return [
            ("get_order", {"order_id": "7"}),
            ("refund_order", {"order_id": 7, "customer_id": 1, "amount": 2}),
        ]


def test_an_agent_pays_after_approval_with_the_contexts_key(server, tmp_path):
    @Api(server.url, auth=FromContext("token")).post("/refunds")
    def refund(amount: int): ...

    model = MockModel([ToolCall(id="1", name="refund", args={"amount": 5}), "Done."])
    context = {"token": "s3cret-token"}
    server.replies.append((200, "Paid, s3cret-token."))
    with ChatAgent(model, tools=[refund], checkpointer=f"sqlite:{tmp_path / 'chats.db'}") as agent:
        reply = agent.chat("Refund me", thread="t", context=context)
        assert server.seen == []
        assert agent.approve(reply.pending[0], thread="t", context=context).text == "Done."
    [request] = server.seen
    assert request.headers["authorization"] == "Bearer s3cret-token"
    assert request.headers["idempotency-key"]
    assert model.requests[-1].messages[-1].content == "Paid, [hidden]."
    assert not any(b"s3cret" in file.read_bytes() for file in tmp_path.iterdir() if file.is_file())


def test_the_readme_runs(shop, run_page, monkeypatch, serve_as_openai):
    monkeypatch.setenv("SHOP_URL", shop)
    monkeypatch.setenv("ADAS_TOKEN", "ada-token")
    listing = ToolCall(id="1", name="list_orders", args={"status": ["open"]})
    model = serve_as_openai(MockModel([listing, "Order 17 is open."]))

    page = run_page(Path(__file__).parents[1] / "README.md")

    assert model.requests[-1].messages[-1].text == '{"customer":1,"status":["open"]}'
    assert page.refund.needs_approval
    refunded = page.refund.run({"order_id": 17, "amount": 3.5}, ToolContext(page.ada))
    assert refunded.startswith('{"order":17,"token_length":9,"customer_id":1,"amount":3.5')
