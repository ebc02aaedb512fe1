"""Makes `import langgraph` give AgentCore."""
