"""What a running task can do: effects, questions and staged writes."""
