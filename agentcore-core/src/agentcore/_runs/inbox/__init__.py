"""A thread's inbox: its waiting runs and its schedules, in a log beside its journal."""
