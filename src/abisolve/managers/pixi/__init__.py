"""pixi: pixi.toml and `[tool.pixi]`, pixi.lock, and how `fix` runs it."""
