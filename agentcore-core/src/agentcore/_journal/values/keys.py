"""The keys of a state that no schema declares. Stored threads have them under these names."""

ROOT = "__root__"
"""The only key of a schema that has no fields."""
KNOWLEDGE = "__knowledge__"
"""The hidden key that holds a graph's records and triples."""
