"""Read what dyld needs of a Mach-O file, thin or universal. Start at `dynamic_tables.py`."""
