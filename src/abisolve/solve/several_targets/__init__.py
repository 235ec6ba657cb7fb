"""The strategy for a lock of several targets: one version of each project on all of them, wherever one will do."""
