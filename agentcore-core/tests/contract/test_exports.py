import subprocess
import sys
from typing import Literal

import pytest

import agentcore
from agentcore import errors
from agentcore.func import entrypoint
from agentcore.graph import START, GraphModels, GraphTools, StateGraph
from agentcore.graph.drawing import Drawing, Edge, Node
from agentcore.types import Command, GraphOutput

HEAVY = {"asyncio", "importlib.metadata", "openai", "pluggy", "pydantic", "sqlite3", "agentcore_prompts"}


def run(program):
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("statement", "needed"),
    [
        ("import agentcore", set()),
        ("from agentcore import Message, Model, Registry, tool", set()),
        ("import agentcore_openai", {"pluggy"}),
    ],
)
def test_importing_loads_nothing_heavy(statement, needed):
    result = run(f"import sys; old = set(sys.modules); {statement}; print(*set(sys.modules) - old)")
    assert result.returncode == 0, result.stderr
    assert HEAVY & set(result.stdout.split()) == needed


def test_the_graph_builder_loads_neither_the_runtime_nor_messages():
    result = run("import sys; from agentcore.graph import StateGraph; print(*sys.modules)")
    loaded = set(result.stdout.split())
    assert "agentcore.graph.state" in loaded
    assert loaded.isdisjoint({*HEAVY, "agentcore._runtime.run", "agentcore._contract.messages"})


def test_every_export_exists_and_no_other():
    assert all(hasattr(agentcore, name) for name in agentcore.__all__)
    assert set(agentcore.__all__) == {
        name for name, module in agentcore._MODULE_OF.items() if module != "agentcore_prompts"
    }
    assert not hasattr(agentcore, "Mesage")


@pytest.mark.parametrize("name", ["AgentCoreError", "OutcomeUnknownError", "ResumeError", "ThreadBusyError"])
def test_the_errors_that_agents_and_graphs_share_are_in_both_modules(name):
    assert getattr(agentcore, name) is getattr(errors, name)


def test_what_a_compiled_graph_gives_has_public_types():
    graph = StateGraph(dict).add_node("a", lambda state: None).add_edge(START, "a").compile()
    drawing = graph.get_graph()
    given = graph.models, graph.tools, drawing, drawing.nodes["a"], drawing.edges[0]
    assert [*map(type, given)] == [GraphModels, GraphTools, Drawing, Node, Edge]


@pytest.mark.parametrize(
    ("cls", "types", "fields"),
    [
        (Command, Literal["a"], {"goto": "a"}),
        (agentcore.Reply, str, {"messages": ()}),
        (agentcore.OutputSchema, int, {"json_schema": {}, "parse": int}),
        (GraphOutput, int, {"value": 1}),
        (entrypoint.final, (int, int), {"value": 1, "save": 2}),
    ],
)
def test_a_generic_value_can_be_made_with_its_type_arguments(cls, types, fields):
    assert cls[types](**fields) == cls(**fields)


def test_templates_come_from_the_prompts_package():
    import agentcore_prompts

    assert agentcore.ChatPromptTemplate is agentcore_prompts.ChatPromptTemplate


def test_a_missing_prompts_package_says_what_to_install():
    result = run(
        "import sys; sys.modules['agentcore_prompts'] = None\n"
        "from agentcore import *\n"
        "from agentcore import PromptTemplate"
    )
    assert "line 3" in result.stderr
    assert "pip install ./agentcore-prompts" in result.stderr
