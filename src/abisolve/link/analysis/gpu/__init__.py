"""The checks about GPUs.

mismatched_builds.py and first_use.py compare packages with each other, and run whenever links are judged. runnable.py
compares a package with one GPU and its driver, and runs only if those are known.
"""
