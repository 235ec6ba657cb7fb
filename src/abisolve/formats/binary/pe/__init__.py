"""Read what the Windows loader needs of a PE file. `reader.read_object` is the entry point."""
