"""The index of threads: what is derived from journals so that they can be searched, filtered and summed."""
