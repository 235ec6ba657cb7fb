"""An environment on disk: its distributions, their faults, and the changes that mend them."""

WORKSPACE_PREFIX = ".abisolve-"  # starts the name of the hidden folder in which an install is prepared
