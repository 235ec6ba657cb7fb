"""The files that a solve can choose from, and the facts of each: from the cache, a symbol index or the file itself."""
