"""A thread as a conversation: reading it, and trying a part of it again."""
