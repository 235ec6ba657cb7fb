"""Read the GPU kernels that an object holds: NVIDIA's fat binaries and AMD's bundles. Start at `architectures.py`."""
