"""What a turn spends: its budget, its account, and the check before each model call."""
