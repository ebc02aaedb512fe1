"""A change is shown before it is made, and never lands on a file that has changed since it was read."""

import asyncio
from dataclasses import replace

import pytest

from agentcore import ToolContext, tool
from agentcore_workspace import Workspace

READ = ("read_file", {"path": "src/app.py"})
EDIT = ("edit_file", {"path": "src/app.py", "old_text": "two", "new_text": "2"})
WRITE = ("write_file", {"path": "src/app.py", "content": "one\n2\n"})
changes = pytest.mark.parametrize("change", [EDIT, WRITE], ids=["edit", "write"])


@pytest.fixture
def restarted(project, tmp_path, puppet):
    """Makes an agent that shares only its database with those before it."""
    return lambda: puppet(Workspace(project).files(), checkpointer=f"sqlite:{tmp_path}/chats.db")


@changes
def test_an_approval_has_the_diff_and_outlasts_a_restart(project, restarted, change):
    restarted().turn(READ)
    restarted().turn(change)
    agent = restarted().agent
    [approval] = agent.pending("t")
    assert approval.preview.endswith("--- a/src/app.py\n+++ b/src/app.py\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n")
    assert (project / "src/app.py").read_text() == "one\ntwo\n"
    asyncio.run(agent.aapprove(approval))
    assert (project / "src/app.py").read_text() == "one\n2\n"


@changes
def test_nobody_is_asked_about_a_file_that_is_unread_or_has_changed(project, restarted, change):
    restarted().turn(READ, thread="other")
    assert "you have not read it" in restarted().turn(change).text
    restarted().turn(READ)
    (project / "src/app.py").write_text("ONE\ntwo\n")
    assert "has changed since you read it" in restarted().turn(change).text
    assert restarted().turn(READ, change).pending


@changes
def test_a_file_that_changes_while_its_diff_is_shown_is_left_alone(project, restarted, change):
    [approval] = restarted().turn(READ, change).pending
    (project / "src/app.py").write_text("mine\ntwo\n")
    assert "has changed since you read it" in restarted().agent.approve(approval).text
    assert (project / "src/app.py").read_text() == "mine\ntwo\n"


def test_that_holds_for_a_call_that_is_set_aside_although_the_model_reads_again(project, restarted):
    restarted().turn(READ, WRITE, may_approve=False)
    [approval] = restarted().agent.pending("t")
    (project / "src/app.py").write_text("mine\n")
    restarted().turn(READ, may_approve=False)
    assert "has changed since it was shown" in restarted().agent.approve(approval).text
    assert (project / "src/app.py").read_text() == "mine\n"


def test_the_diff_of_a_long_file_has_its_own_line_numbers(project, restarted):
    (project / "src/app.py").write_bytes(b"x\r\n" * 100_000 + b"two\r\n" + b"x\r\n" * 100_000)
    [approval] = restarted().turn(READ, EDIT).pending
    assert approval.preview.endswith("@@ -99998,7 +99998,7 @@\n x\n x\n x\n-two\n+2\n x\n x\n x\n")


def test_a_new_file_does_not_replace_one_that_has_appeared(project, restarted):
    [approval] = restarted().turn(("write_file", {"path": "new.txt", "content": "a\n"})).pending
    assert approval.preview.endswith("--- /dev/null\n+++ b/new.txt\n@@ -0,0 +1 @@\n+a\n")
    (project / "new.txt").write_text("mine")
    assert "you have not read it" in restarted().agent.approve(approval).text
    assert (project / "new.txt").read_text() == "mine"


def test_a_file_that_was_deleted_comes_back_only_once_the_model_knows(project, files):
    files.turn(READ)
    (project / "src/app.py").unlink()
    assert "has changed" in files.turn(WRITE).text
    assert files.turn(READ, WRITE).text == "Wrote src/app.py."


def test_an_inner_agents_edit_is_news_to_the_outer_one_and_is_undone_with_its_turn(
    project, workspace, puppet
):
    inner = puppet(workspace.files(approve=False), name="editor", checkpointer=None)
    inner.calls = [READ, EDIT]
    outer = puppet(workspace.files(approve=False), inner.agent.as_tool())
    notes = ("write_file", {"path": "notes.txt", "content": "a"})
    assert "has changed" in outer.turn(READ, notes, ("editor", {"request": "Edit"}), WRITE).text
    assert workspace.undo("t").restored == ("notes.txt", "src/app.py")


def test_a_tool_that_calls_the_file_tools_has_the_same_guards(project, workspace, puppet):
    async def batch(call: ToolContext) -> str:
        again = ("edit_file", {"path": "src/app.py", "old_text": "one", "new_text": "1"})
        results = [await call.call_tools([each]) for each in (EDIT, READ, EDIT, again)]
        return "|".join(str(result) for [result] in results)

    files = puppet(replace(tool(batch, safe_to_repeat=True), callees=list(workspace.files())))
    [first] = files.turn(("batch", {})).pending
    [second] = files.agent.approve(first).pending
    assert second.preview.endswith("-one\n+1\n 2\n")
    refusal, _, *edits = files.agent.approve(second).text.split("|")
    assert "you have not read it" in refusal
    assert edits == ["Edited src/app.py."] * 2
    assert (project / "src/app.py").read_text() == "1\n2\n"
