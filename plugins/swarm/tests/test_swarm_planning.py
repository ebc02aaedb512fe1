"""Korch: classifying an objective, and planning a team for it."""

from agentcore import OutputError, ToolCall
from agentcore.testing import MockModel
from agentcore_swarm import Korch, RunStatus

OBJECTIVE = "Summarize durable agent execution"
HARD = {"kind": "research", "difficulty": "complex"}
LEAD = {"role": "Editor", "goal": "Write it."}


def specialist(role, stage=1, **more):
    return {"role": role, "goal": "Find out.", "stage": stage, **more}


def korch(*plans, agents=None, **collaborators):
    router = {"classifier": MockModel(lambda request: HARD), "architect": MockModel(list(plans))}
    return Korch(router=router, model_gateway=agents or MockModel("Done."), **collaborators)


def test_with_no_settings_it_runs_offline_and_says_so():
    result = Korch().run("Summarize durable agent execution")
    assert (result.status, result.is_mock, result.objective) == (RunStatus.COMPLETED, True, OBJECTIVE)
    assert "mock" in result.final_answer
    assert [each.agent_id for each in result.contributions] == [each.id for each in result.agents]
    assert result.usage.total_tokens > sum(each.usage.total_tokens for each in result.contributions) > 0


def test_a_plan_runs_stage_by_stage_under_ids_made_from_its_roles():
    roles = [specialist("Fact Checker", 2), specialist("Reader"), specialist("reader"), specialist("研究")]
    events = []
    service = korch({"specialists": roles, "lead": LEAD}).on("planned", events.append)
    result = service.run(OBJECTIVE, run_id="r")
    assert [(each.superstep, each.agent_id) for each in result.contributions] == [
        (0, "reader"),
        (0, "reader-2"),
        (0, "agent"),
        (1, "fact-checker"),
        (2, "editor"),
    ]
    assert (events[0].data["difficulty"], events[0].data["agents"]["agent"]) == ("complex", "研究")
    assert service.graph.replay({"configurable": {"thread_id": "r"}}).departure is None


def test_a_plan_fits_the_supersteps():
    result = Korch().run(OBJECTIVE, max_supersteps=1)
    assert (result.status, len(result.agents)) == (RunStatus.COMPLETED, 1)


def test_a_plan_with_an_unknown_tool_is_repaired():
    def look_up(term: str) -> str:
        """Find a term in the glossary."""
        return "It survives crashes."

    def plan(tool):
        return {"specialists": [specialist("reader", tools=[tool])], "lead": {**LEAD, "tools": []}}

    agents = MockModel([ToolCall(id="1", name="look_up", args={"term": "durable"}), "Found.", "Done."])
    result = korch(plan("browse"), plan("look_up"), agents=agents, connectors=[look_up]).run(OBJECTIVE)
    assert [each.tools for each in result.agents] == [("look_up",), ()]
    assert agents.requests[1].messages[-1].text == "It survives crashes."


def test_a_plan_that_never_fits_fails_the_run_and_resume_asks_again():
    too_many = {"specialists": [specialist("reader")] * 6, "lead": LEAD}
    service = korch(*[too_many] * 4, {"specialists": [specialist("reader")], "lead": LEAD})
    result = service.run(OBJECTIVE)
    assert result.status is RunStatus.FAILED and isinstance(result.error, OutputError)
    assert result.reason.startswith("The architect failed with OutputError: ")
    assert service.resume(result.run_id).final_answer == "Done."
