"""The public modules and names that Python's standard library has dropped since 3.7, and not brought back."""

from collections.abc import Mapping
from itertools import accumulate

from abisolve.data.standard_library_table import TABLE

# The first minor version of Python 3 that lacks each. A name that went together with its module is not listed.
DROPPED: Mapping[str, int] = {
    name if module == "-" else f"{module}.{name}": int(version.removeprefix("3."))
    for version, module, *names in map(str.split, TABLE.splitlines())
    for name in names
}
PYTHON_MINORS = range(6, max(DROPPED.values()) + 1)  # of the versions of Python 3 that abisolve has tables for


def dropped_in(dotted: str) -> tuple[str, int] | None:
    """The part of a dotted name that was dropped first, and the minor version that dropped it.

    `distutils.version.LooseVersion` gives `("distutils", 12)`. `cgi.escape` went in 3.8, before `cgi` itself did.
    """
    prefixes = accumulate(dotted.split("."), "{}.{}".format)
    return min(((name, DROPPED[name]) for name in prefixes if name in DROPPED), key=lambda drop: drop[1], default=None)
