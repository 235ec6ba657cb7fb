"""A Python environment on disk: read what is installed there, build wheels for it, and install them."""

WORKSPACE_PREFIX = ".abisolve-"  # starts the name of the hidden folder in which an install is prepared
