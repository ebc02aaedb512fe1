"""Agents, as graphs on the one runtime."""
