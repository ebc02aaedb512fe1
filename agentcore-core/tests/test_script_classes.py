"""A script is `__main__` when it runs, and has its own name when a command loads it."""

import subprocess
import sys

APP = """
import dataclasses, sys
from agentcore.graph import START, StateGraph

@dataclasses.dataclass
class Order:
    by: str

graph = StateGraph(dict).add_node("keep", lambda state: state).add_edge(START, "keep").compile("sqlite:db")

def swap(theirs, ours):
    graph.invoke({"order": Order(ours)}, {"thread_id": ours})
    order = graph.get_state({"thread_id": theirs}).values["order"]
    print(type(order) is Order, order.by)

if __name__ == "__main__":
    swap(*sys.argv[1:])
"""
COMMAND = "import sys; from agentcore.commands import load; load('app:swap')(*sys.argv[1:])"


def test_a_script_and_a_command_that_loads_it_read_each_others_classes(tmp_path):
    def python(*arguments):
        return subprocess.check_output([sys.executable, *arguments], cwd=tmp_path, text=True).strip()

    (tmp_path / "app.py").write_text(APP)
    python("app.py", "script", "script")
    assert python("-c", COMMAND, "script", "command") == "True script"
    assert python("app.py", "command", "script") == "True command"
    assert python("-m", "app", "command", "script") == "True command"
