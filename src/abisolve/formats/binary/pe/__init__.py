"""Read what the Windows loader needs of a PE file. Start at `dynamic_tables.py`."""
