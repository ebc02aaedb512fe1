"""The kinds of RunJournal, and what they write and restore. Start at choosing.py."""
