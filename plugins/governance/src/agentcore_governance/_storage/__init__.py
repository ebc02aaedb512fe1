"""The database, and one tenant's view of it."""
