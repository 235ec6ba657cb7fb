"""Find which objects get loaded, what they lack, and which packages could mend that. It does no I/O.

Start at judge.py. roles.py picks the roots, which are the objects that Python opens. import_plans.py works out what is
imported before each, loads.py opens it on the loader model, and blame.py turns what is unresolved into faults.
evidence/ has the needs that are not symbols, and gpu/ the checks about accelerators.
"""
