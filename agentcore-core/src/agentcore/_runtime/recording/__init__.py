"""Whether and how a run is recorded. Start at journal.py."""
