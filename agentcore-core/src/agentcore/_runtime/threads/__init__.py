"""Works on a stored thread from outside a run: reading, editing and replaying it."""
