"""The names that a model reads and writes."""

import pytest

from agentcore import ChatAgent, Message, Tool, ToolCall, ToolDefinitionError, Toolset
from agentcore.prebuilt import ToolNode

MANY = Toolset(Tool(print, name=name) for name in [*(f"report_{n}" for n in range(199)), "crm_find_order"])


@pytest.mark.parametrize("mistyped", ["crm_find_ordr", "find_order", "functions.CRM_FindOrder"])
def test_a_mistyped_tool_gets_the_nearest_names_and_not_all(model, mistyped):
    from_agent = ChatAgent(model.calls((mistyped, {})).says("OK"), tools=MANY).chat("Go").messages[1]
    [from_node] = ToolNode(MANY).invoke([Message("assistant", tool_calls=[ToolCall(id="1", name=mistyped)])])
    with pytest.raises(ToolDefinitionError) as from_toolset:
        MANY.only(mistyped)
    for text in (from_agent.text, from_node.content, str(from_toolset.value)):
        assert "Of the 200 tools, the nearest are: crm_find_order, " in text
        assert text.count("report_") == 4
