"""Judge an installed environment, and solve on top of it."""
