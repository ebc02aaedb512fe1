"""`agentcore evaluate`: the guards of governed actions, checked end to end."""
