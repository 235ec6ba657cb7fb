"""uv: its settings and `[tool.uv]`, uv.lock, how `fix` runs it, and the environments that it makes."""
