"""Runs that outlive their caller. docs/architecture.md has the model."""
