from pathlib import Path
from typing import Annotated

import pytest

from agentcore import ChatAgent, FromContext, ToolCall, Toolset
from agentcore.testing import MockModel, ToolsetSuite
from agentcore_sqlite import key_value_tools, query, sqlite_tools


@query("delete from orders where customer_id = :customer and status = :status", write=True)
def cancel(status: str, customer: Annotated[int, FromContext("id")]):
    """Cancel the customer's orders."""


class TestSqliteTools(ToolsetSuite):
    @pytest.fixture
    def toolset(self, store):
        tools = sqlite_tools(store, tables=["products", "products_fts"], queries=[cancel], write=True)
        return Toolset([tools, key_value_tools(store, scope=FromContext("id"))])

    @pytest.fixture
    def request_context(self):
        return {"id": 1}

    @pytest.fixture
    def calls(self):
        return [
            ("sqlite_schema", {}),
            ("sqlite_query", {"sql": "select * from products"}),
            ("sqlite_search", {"words": "tea"}),
            ("sqlite_execute", {"sql": "update products set price = 1"}),
            ("cancel", {"status": "open"}),
            ("kv_set", {"key": "a", "value": "b"}),
            ("kv_get", {"key": "a"}),
            ("kv_list", {}),
            ("kv_delete", {"key": "a"}),
        ]


def test_an_agent_writes_after_approval_and_only_for_its_customer(store, call):
    model = MockModel([ToolCall(id="1", name="cancel", args={"status": "open", "customer": 1}), "Done."])
    everything = sqlite_tools(store)
    with ChatAgent(model, tools=[sqlite_tools(store, queries=[cancel])], checkpointer="memory:") as agent:
        reply = agent.chat("Cancel", thread="t", context={"id": 2})
        assert call(everything, "sqlite_query", sql="select id from orders") == [[1], [2], [3]]
        agent.approve(reply.pending[0], thread="t", context={"id": 2})
    assert call(everything, "sqlite_query", sql="select id from orders") == [[1], [3]]


def test_the_readme_prints_what_it_says(store, run_page, serve_as_openai):
    price = ToolCall(id="1", name="sqlite_query", args={"sql": "select title, price from products limit 1"})
    orders = ToolCall(id="2", name="my_orders", args={"status": "open"})
    model = serve_as_openai(MockModel([price, "Green tea costs 3.50.", orders, "Order 1 is open."]))

    run_page(Path(__file__).parents[1] / "README.md")

    assert model.requests[1].messages[-1].text == '{"columns":["title","price"],"rows":[["green tea",3.5]]}'
    assert model.requests[3].messages[-1].text == '{"columns":["id","day"],"rows":[[1,"2026-01-02"]]}'
