"""The knowledge graph and the intelligence records, as a node sees them."""
