"""From tables to facts: what is worked out about one file, and where that is kept."""
