"""Takes what is due from the inboxes, and runs it."""
