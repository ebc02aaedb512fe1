"""What every page shares. It knows nothing of threads."""
