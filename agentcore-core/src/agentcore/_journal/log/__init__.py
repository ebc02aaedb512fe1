"""A thread's chained log: its records, its writer and its readers."""
