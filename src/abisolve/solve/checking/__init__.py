"""Check packages that were chosen already, with no solve: the pins of a lock, or an installed environment."""
