"""The conda packages of a solve: the channels, their records, py-rattler's solver, and the environment that results."""
