"""PDM: its settings and `[tool.pdm]`, pdm.lock, and how `fix` runs it."""
