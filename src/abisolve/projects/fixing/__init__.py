"""From a project whose lock does not link to bounds in its manifest, and a lock that does."""
