"""Read wheels, conda packages and sdists, fetching as few of their bytes as possible."""
