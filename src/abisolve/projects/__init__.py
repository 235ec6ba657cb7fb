"""Projects that uv, Poetry, PDM or pixi manages, and `fix`."""
