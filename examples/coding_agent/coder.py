"""A coding agent that fixes a failing test. Kill it at any time, and run it again: it goes on from there.

    python coder.py                 # with a scripted model, which needs no key
    python coder.py openai:MODEL

It works on a copy of project/, in coder-work/ under the current folder. Delete that to start over.
"""

import argparse
import getpass
import shutil
import sys
from pathlib import Path

from scripted_coder import scripted_model

from agentcore import ChatAgent, InnerEvent, Model, ToolCall, ToolProgress
from agentcore_skills import skills
from agentcore_workspace import Workspace

HERE = Path(__file__).parent
WORK = Path("coder-work")


def make_coder(model: str | Model, project: Workspace) -> ChatAgent:
    """Make an agent that plans, edits and runs commands, and has another read the code for it."""
    files = project.files()
    investigator = ChatAgent(
        model,
        name="investigator",
        description="Reads the project's code, and finds the cause of a failure.",
        prompt="Find the cause of the failure. Answer with the file, and what is wrong in it.",
        tools=[files.only("grep_files", "read_file")],
    )
    return ChatAgent(
        model,
        name="coder",
        prompt="You maintain a small Python project.",
        tools=[
            skills(HERE / "skills"),
            "plan:",
            investigator.as_tool(),
            files,
            project.shell(read_only=[sys.prefix]),  # The sandbox sees this Python, and cannot change it.
        ],
        checkpointer=f"sqlite:{WORK}/chats.db",
        sinks=[show],
    )


def show(event: object) -> None:
    """Print each call, and each change of the plan."""
    match event:
        case ToolCall(name=name):
            print(f"> {name}")
        case InnerEvent(agent=agent, event=ToolCall(name=name)):
            print(f"  {agent} > {name}")
        case ToolProgress(message=plan):
            print(plan)


def open_project() -> Workspace:
    """Open the copy of the project, which the first run makes."""
    copy = WORK / "project"
    if not copy.exists():  # A kill must not leave half of a copy under that name.
        shutil.copytree(HERE / "project", WORK / "copying", dirs_exist_ok=True).rename(copy)
    return Workspace(copy, records=WORK / "records")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("model", nargs="?", help="a model's spec, such as openai:MODEL")
    model = parser.parse_args().model or scripted_model()

    with make_coder(model, open_project()) as coder:
        # Sent again under the same id, the message continues its turn.
        reply = coder.chat("A test fails. Please fix it.", thread="work", request_id="fix")
        while reply.pending:
            approval = reply.pending[0]
            print(approval.name, approval.args, approval.preview, sep="\n")
            if input("Approve? [y/N] ").strip().lower() in ("y", "yes"):
                reply = coder.approve(approval, by=getpass.getuser())
            else:
                reply = coder.reject(approval, by=getpass.getuser())
    print(reply.text)


if __name__ == "__main__":
    main()
