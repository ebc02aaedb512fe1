"""The plain values that graphs take and give. `agentcore.types` exports them."""
