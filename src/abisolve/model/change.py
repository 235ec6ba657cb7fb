"""The one record of a package that is added, removed or replaced."""

from typing import NamedTuple

from abisolve.model.remarks import Remark


class Change(NamedTuple):
    """A package that a new lock or an install adds, removes or replaces."""

    name: str
    before: str | None  # its version; None if the package is new
    after: str | None  # None if it is removed
    reason: Remark
