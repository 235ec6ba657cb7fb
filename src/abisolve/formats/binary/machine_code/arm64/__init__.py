"""Read arm64 machine code. Start at `arm64_code.py`."""
