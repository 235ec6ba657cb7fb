"""What Cython modules take from one another at import, which no table of symbols shows."""
