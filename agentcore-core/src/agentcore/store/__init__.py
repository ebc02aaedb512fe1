"""Long-term memory: documents under namespaces and keys, shared by all threads."""
