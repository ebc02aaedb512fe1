"""The pages, each with the forms on it."""
