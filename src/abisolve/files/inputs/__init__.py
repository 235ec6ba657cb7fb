"""The files in which users say what they want: requirements files and pyproject.toml."""
