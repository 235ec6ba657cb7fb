"""Find which objects get loaded, what they lack, and which packages could mend that. It does no I/O.

Start at judge.py. roles.py picks the roots, which are the objects that Python opens. planning.py and imports.py prepare
the process, loads.py opens each root in it, and blame.py turns what is unresolved into faults.
"""
