"""Facts at rest, by file hash."""
