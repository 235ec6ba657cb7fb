"""The solve under `--prebuilt`: which wheels of the publishers are tried, and beside which torch."""
