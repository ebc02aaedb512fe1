import pytest

from agentcore.func import entrypoint, task
from agentcore.graph import StateGraph
from agentcore.prebuilt import create_react_agent


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda: StateGraph(dict, input=dict), "input_schema="),
        (lambda: StateGraph(dict, output=dict), "output_schema="),
        (lambda: StateGraph(dict, config_schema=dict), "context_schema="),
        (lambda: StateGraph(dict).add_node("a", retry=None), "retry_policy="),
        (lambda: entrypoint(config_schema=dict), "context_schema="),
        (lambda: task(retry=None), "retry_policy="),
        (lambda: create_react_agent("mock:", [], config_schema=dict), "context_schema="),
    ],
)
def test_an_old_keyword_names_the_new_one_and_the_plugin(call, advice):
    with pytest.raises(TypeError, match=f"Write {advice}.*agentcore-langgraph"):
        call()


def test_any_other_keyword_is_refused_as_python_does():
    with pytest.raises(TypeError, match=r"unexpected keyword argument 'colour'\.$"):
        StateGraph(dict, colour="red")


@pytest.mark.parametrize(
    "line",
    [
        "from agentcore.constants import Send",
        "from agentcore.errors import NodeInterrupt",
        "from agentcore.graph import MessageGraph",
        "from agentcore.pregel import Pregel",
    ],
)
def test_an_old_import_names_the_plugin(line):
    with pytest.raises(ImportError, match="agentcore-langgraph"):
        exec(line)
