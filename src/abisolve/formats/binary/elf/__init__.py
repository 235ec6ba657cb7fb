"""Read what the dynamic loader needs of an ELF file. Start at `dynamic_tables.py`."""
