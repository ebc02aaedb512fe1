"""The two ways from a client to a control plane: in this process, and over HTTP."""
