"""Models and toolsets that keep the rules pass the suites."""

from collections import deque
from typing import Annotated

import pytest

from agentcore import FromContext, Toolset, default_registry, tool
from agentcore.testing import MockModel, ModelSuite, ToolsetSuite


class TestTheMockSpec(ModelSuite):
    @pytest.fixture
    def model(self):
        return default_registry.models.build("mock:")


class TestAnArrangedMock(ModelSuite):
    @pytest.fixture
    def replies(self):
        return deque()

    @pytest.fixture
    def model(self, replies):
        return MockModel(lambda request: replies.popleft())

    @pytest.fixture
    def arrange(self, replies):
        return lambda *chunks: replies.append(chunks)


class TestFunctions(ToolsetSuite):
    @pytest.fixture
    def toolset(self):
        @tool(safe_to_repeat=True)
        async def orders(customer: Annotated[int, FromContext("customer")], limit: int) -> list[int]:
            """List the customer's orders."""
            return [customer] * limit

        return Toolset([orders])

    @pytest.fixture
    def calls(self):
        return [("orders", {"limit": 2})]

    @pytest.fixture
    def request_context(self):
        return {"customer": 7}
