"""The agents that the console runs, and where each of their threads stands."""
