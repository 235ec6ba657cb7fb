"""The files that users keep: requirements, project manifests and locks."""
