"""PostgreSQL as a checkpointer and a store."""
