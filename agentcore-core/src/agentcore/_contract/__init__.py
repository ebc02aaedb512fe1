"""What plugins and the core agree on: messages, models, tools and the registry. It knows no graphs."""
