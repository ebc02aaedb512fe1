import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from agentcore import ToolCall
from agentcore.testing import MockModel, MockServer

PAGE = Path(__file__).parents[3] / "docs/recipes/move-from-langgraph.md"
LOSE_A_PAYMENT = '''
from agentcore.types import Command, Reconciled


def pay() -> str:
    """Pay."""
    print("Paying")
    raise ConnectionResetError


with SqliteSaver.from_conn_string("threads.db") as saver:
    agent = create_agent("openai:gpt-5.4-mini", [pay], checkpointer=saver)
    try:
        agent.invoke({"messages": [("user", "Pay")]}, config)
    except ConnectionResetError:
        [question] = agent.invoke(None, config)["__interrupt__"]
        verdict = Command(resume={question.id: Reconciled(done=True, result="R-1")})
        print(agent.invoke(verdict, config)["messages"][-2].text)
'''


@pytest.mark.processes
@pytest.mark.skipif(sys.version_info < (3, 11), reason="langchain needs Python 3.11")
def test_the_pages_program_runs_and_recovers(tmp_path):
    blocks = re.findall(
        r'^```python title="app.py"\n(.*?)^```', PAGE.read_text(encoding="utf-8"), re.M | re.S
    )
    (tmp_path / "app.py").write_text("\n".join([*blocks, LOSE_A_PAYMENT]))
    refund = ToolCall(id="1", name="refund", args={"order": 17})
    model = MockModel([refund, "It is refunded.", ToolCall(id="2", name="pay", args={}), "It is paid."])
    with MockServer(model) as server:
        ended = subprocess.run(
            [sys.executable, "-m", "agentcore_langgraph", "app.py"],
            cwd=tmp_path,
            env={**os.environ, "OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "any"},
            capture_output=True,
            text=True,
        )
    assert (ended.stdout, ended.stderr) == ("It is refunded.\nPaying\nR-1\n", "")
