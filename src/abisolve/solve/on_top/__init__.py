"""Solve on top of an installed environment: plan the fewest changes, and check them before they are made."""
