"""Fill a store with the facts of many files."""
