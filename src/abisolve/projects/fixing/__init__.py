"""The steps of `fix`: plan the bounds that a project needs, apply them through its manager, and judge the new lock.

operations/fix.py repeats them until the lock links.
"""
