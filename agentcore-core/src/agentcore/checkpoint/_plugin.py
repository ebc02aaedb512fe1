"""Checkpointers."""
