"""The models, tools and code that a run needs, and whether this process has them."""
