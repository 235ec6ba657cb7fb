"""The search for files whose versions agree and that link with each other. It does no I/O.

Start at resolver.py. It takes pip's answer (pip_order.py) if that links. Otherwise it records the faults as conflicts
(learning.py), and searches again without them (complete_search.py).
"""
