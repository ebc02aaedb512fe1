"""Turns values and states into bytes, and back."""
