"""The parts of `agentcore.chat_completions`: requests, replies and failures."""
