"""Keep facts by the hash of their file: in the user's cache, and in published symbol indexes."""
