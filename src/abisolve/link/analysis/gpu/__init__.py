"""Whether packages were built for the same accelerator, and run on a given GPU."""
