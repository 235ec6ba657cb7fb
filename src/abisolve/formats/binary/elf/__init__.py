"""Read what the dynamic loader needs of an ELF file. `reader.read_object` is the entry point."""
