"""The caller's side of a run: starting it, steering it, and where it is stored."""
