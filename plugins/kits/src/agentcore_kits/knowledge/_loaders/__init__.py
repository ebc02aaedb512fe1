"""The kit's own loaders. Each runs in the converter's process, and opens nothing that a file points to."""
