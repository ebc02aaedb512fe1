"""ChatAgent, as a graph on the one runtime.

A call enters at chat.py, and turn/handler.py makes it a run of graph.py. That run alternates between
model_step/ and tool_step/ until the model answers or a call waits for approval.
"""
