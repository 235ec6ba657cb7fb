"""Real parts for tests: compiled objects, wheels, an index on loopback, and the real loader."""
