"""What a client can ask of the control plane, and the guards that an action must pass."""
