"""The journal: each thread as an append-only, hash-chained log. docs/journal.md describes the format."""
