"""From a request to a lock or an install plan. The search itself is in resolve/.

This package reads the request, gives the search its files and verdicts, and runs it as often as a strategy needs.
Start at strategy.py.
"""
