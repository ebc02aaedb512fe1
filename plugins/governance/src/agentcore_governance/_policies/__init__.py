"""How policies and schemas are checked, and what they say of an action."""
