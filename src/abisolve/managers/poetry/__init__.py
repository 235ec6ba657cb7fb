"""Poetry: `[tool.poetry]`, poetry.lock, and how `fix` runs it."""
