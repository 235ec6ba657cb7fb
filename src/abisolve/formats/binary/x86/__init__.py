"""x86-64 machine code, read for the constants that it passes to other functions. It is never run."""
