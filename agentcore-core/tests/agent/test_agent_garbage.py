"""With many chats in a process, the garbage collector's passes are a fifth of the work."""

import subprocess
import sys

import pytest

# In a process of its own, where no other test's OS threads make garbage.
SCRIPT = """
import gc
from agentcore import ChatAgent

agent = ChatAgent("mock:")
for _ in range(2):
    agent.chat("Hi", thread="t")
gc.collect()
gc.disable()
agent.chat("Hi", thread="t")
print(gc.collect())
"""


@pytest.mark.processes
def test_a_turn_on_a_thread_leaves_no_cycles():
    assert subprocess.check_output([sys.executable, "-c", SCRIPT], text=True) == "0\n"
