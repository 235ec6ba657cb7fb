"""Plumbing that knows nothing of packages: text files, compression, child processes, lists in words."""
