"""Text and chat prompt templates."""
