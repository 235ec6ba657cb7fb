"""What abisolve knows of particular projects, libraries and GPUs. None of it says which versions work together."""
