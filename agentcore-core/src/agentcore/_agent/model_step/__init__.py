"""The step in which the model is asked. node.py is the graph's node, and model_caller.py makes the call."""
