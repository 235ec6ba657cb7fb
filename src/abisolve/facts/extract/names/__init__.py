"""Facts about Python names: those that a package takes from others, and those that each of its modules has.

A name is written as in an entry point: `a.b` is a module, and `a.b:c.d` is `c.d` looked up in that module.
"""
