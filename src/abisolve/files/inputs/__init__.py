"""What users give abisolve to read: requirements files, pyproject.toml, environment.yml, and the text of errors."""
