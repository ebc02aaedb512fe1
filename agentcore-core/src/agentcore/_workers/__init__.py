"""Runs whose tasks are done by workers in other processes. docs/workers.md tells how the parts fit."""
