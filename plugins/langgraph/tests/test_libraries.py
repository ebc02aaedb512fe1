"""The same programs on LangGraph itself and on AgentCore, each engine in a process of its own."""

import ast
import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [
    pytest.mark.processes,
    pytest.mark.skipif(sys.version_info < (3, 11), reason="langchain and LangGraph need Python 3.11"),
]

SCRIPT = Path(__file__).with_name("unchanged_programs.py")
PROGRAMS = [
    node.name
    for node in ast.parse(SCRIPT.read_text()).body
    if isinstance(node, ast.FunctionDef) and node.decorator_list
]


def outcomes_of(folder, *launcher):
    ended = subprocess.run([sys.executable, *launcher, SCRIPT, folder], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return json.loads(ended.stdout), ended.stderr


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    outcomes, _ = outcomes_of(tmp_path_factory.mktemp("langgraph"))
    assert outcomes["engine"] == "langgraph"
    return outcomes


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    outcomes, warnings = outcomes_of(tmp_path_factory.mktemp("agentcore"), "-m", "agentcore_langgraph")
    assert (outcomes["engine"], warnings) == ("agentcore_langgraph", "")
    return outcomes


def result_of(outcome):
    assert "error" not in outcome, outcome["error"]
    return outcome["result"]


@pytest.mark.parametrize("calls", ["sync", "async"])
@pytest.mark.parametrize("program", PROGRAMS)
def test_a_program_gives_what_it_does_on_langgraph(ours, theirs, program, calls):
    assert result_of(ours[f"{program} {calls}"]) == result_of(theirs[f"{program} {calls}"])


@pytest.mark.parametrize("agent", ["create_agent", "create_deep_agent", "delegating_agent"])
def test_an_agent_that_is_killed_inside_a_payment_pays_once_where_langgraph_pays_twice(ours, theirs, agent):
    on_agentcore = result_of(ours[f"killed {agent}"])
    on_langgraph = result_of(theirs[f"killed {agent}"])
    assert (on_agentcore["payments"], on_agentcore["asked"]) == (1, ["pay"])
    assert (on_langgraph["payments"], on_langgraph["asked"]) == (2, [])
    assert on_agentcore["state"] == on_langgraph["state"]


def test_a_subagent_that_has_paid_is_not_started_afresh_by_a_retry(ours, theirs):
    assert result_of(ours["retried_after_a_payment"]) == [17]
    assert result_of(theirs["retried_after_a_payment"]) == [17, 17]


def test_a_subagent_whose_tool_asks_shows_its_state(ours):
    assert result_of(ours["question_of_a_subagents_tool"]) == [["tools"], ["tools"]]
