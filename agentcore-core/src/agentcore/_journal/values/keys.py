"""The keys of a state that no schema declares. Stored threads have them under these names."""

ROOT = "__root__"
"""The only key of a schema that has no fields."""
KNOWLEDGE = "__knowledge__"
"""The hidden key that holds a graph's records and triples."""
PREVIOUS_KEY = "__previous__"
"""The key in which an entrypoint keeps what it saves for its next run."""
