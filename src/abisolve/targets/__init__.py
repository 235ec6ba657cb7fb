"""What a lock is for: an interpreter, a platform, and the libraries of a host."""
