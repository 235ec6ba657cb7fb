"""From bytes to tables: readers of shared objects, and of the archives that hold them."""
