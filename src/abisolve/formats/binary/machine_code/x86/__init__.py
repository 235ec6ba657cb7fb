"""Read x86-64 machine code. Start at `x86_code.py`."""
