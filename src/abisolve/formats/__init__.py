"""The files that users write and keep."""
