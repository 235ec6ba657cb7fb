"""Read what dyld needs of a Mach-O file, thin or universal. `reader.read_object` is the entry point."""
