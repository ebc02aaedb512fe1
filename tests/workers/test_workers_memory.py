"""The memory plugin's tools, when workers run them."""

import re

from agentcore import ChatAgent, ToolCall
from agentcore.store.memory import InMemoryStore
from agentcore.testing import MockModel
from agentcore_memory import Notes

from .threads import ThreadRuntime


def test_workers_keep_a_large_result_and_save_a_note_once(tmp_path):
    def log() -> str:
        return "Fine. " * 1000 + "The end."

    def read_and_save(request):
        [id] = re.findall(r'the id "(\w+)"', request.messages[-1].text)
        yield ToolCall(id="2", name="read_result", args={"id": id, "start": -8})
        yield ToolCall(id="3", name="save_note", args={"text": "Reads logs."})

    model = MockModel({"^Go": ToolCall(id="1", name="log"), "This is cut": read_and_save, "": "Done."})
    runtime = ThreadRuntime(stutters=True)
    tools = [log, "results:", "memory:"]
    agent = ChatAgent(
        model,
        tools=tools,
        max_tool_output=100,
        checkpointer=f"sqlite:{tmp_path}/chats.db",
        store=InMemoryStore(),
        runtime=runtime,
    )
    runtime.serve(agent.graph)
    reply = agent.chat("Go", thread="t", user="ada")
    runtime.join()
    assert reply.messages[3].text.startswith("The end.\n")
    assert [note.text for note in Notes(agent.store, "ada").all()] == ["Reads logs."]
