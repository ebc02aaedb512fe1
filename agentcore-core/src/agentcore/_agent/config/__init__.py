"""What an agent is made with: specs, prompts and functions of the context."""
