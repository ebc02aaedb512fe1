"""The graph of every swarm, and what its nodes do."""
