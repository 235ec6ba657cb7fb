"""Compiling sdists, folders and repositories against a solution, and solving again with the wheels."""
