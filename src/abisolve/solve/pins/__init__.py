"""From a solution to a `Lock`: each pin with its hash and marker, the sources to name, and what changed.

`build_lock` in entries.py is the way in. files/lockfile/ turns the result into text.
"""
