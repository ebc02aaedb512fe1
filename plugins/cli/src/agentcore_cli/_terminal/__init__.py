"""The chat as a person at a terminal has it."""
