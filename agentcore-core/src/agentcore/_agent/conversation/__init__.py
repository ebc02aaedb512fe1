"""A conversation's messages: what they record, and how much of them a model is shown."""
