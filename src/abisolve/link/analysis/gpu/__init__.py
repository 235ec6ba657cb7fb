"""The checks about GPUs.

mismatched_builds.py compares packages with each other, whenever links are judged. runnable.py compares a package with
one GPU and its driver, if those are known.
"""
