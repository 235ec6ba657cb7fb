"""Install for real, and load for real. This is the only part that runs the code of wheels."""
