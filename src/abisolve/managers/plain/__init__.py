"""The files that no manager locks: requirements files for pip, and conda's environment.yml."""
