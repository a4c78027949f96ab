"""Results on standard output: text, JSON or CSV."""
