"""What adapters and plugins share. Public modules such as `agentcore.network` export it."""
