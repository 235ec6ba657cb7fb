"""Answers about projects and files: from the store if it has them, and otherwise from the sources."""
