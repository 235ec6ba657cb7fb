"""Trials, for `--verify`: install a solution in a temporary environment, import it, and change versions if that fails.

This is the only package that runs the code of wheels. `runner` does one trial, and `version_search` repeats it.
"""
