"""The steps of `fix`, for a project that uv, Poetry, PDM or pixi manages.

`planning` chooses the bounds that the project needs, `relocking` applies them through the manager, and `project`
judges the new lock. operations/fix.py repeats that until the lock links.
"""
