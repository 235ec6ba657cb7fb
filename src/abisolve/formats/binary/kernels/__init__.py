"""The GPU kernels that an object carries in a section of its own."""
