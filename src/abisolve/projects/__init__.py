"""The steps of `fix`, for a project that a manager such as uv locks, or that has only a file for pip or conda.

`planning` chooses the bounds that the project needs, `relocking` applies them through the manager, and `project`
judges the new lock. operations/fix.py repeats that until the lock links.
"""
