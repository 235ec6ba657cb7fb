"""Python's names as symbols: what a package takes from other distributions as it is imported must be there.

lookup.py looks one name up. imports.py follows the imports from the roots, and makes faults of what is absent.
"""
