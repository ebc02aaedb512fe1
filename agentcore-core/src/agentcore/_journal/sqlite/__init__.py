"""What the stored formats share when they live in a SQLite file."""
