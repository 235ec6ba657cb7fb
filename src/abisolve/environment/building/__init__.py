"""Building the metadata or the wheel of an sdist, a folder or a repository. This runs the package's code."""
