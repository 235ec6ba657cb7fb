"""The analysis, applied to the files of a repository, with its results kept in the cache."""
