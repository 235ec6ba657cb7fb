"""Trials: install packages into a throw-away environment, import and load them, and move versions until that works.

This is the only package that runs the code of wheels. Start at `search.mend` and `bench.open_bench`.
"""
