"""What the readers of machine code share, whatever the architecture. The code is never run."""
