"""The user's own scripts and notebooks, whose imports are constraints under `--code`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from abisolve.model.remarks import Remark


@dataclass(frozen=True)
class UserCode:
    """The Python sources that `--code` names. It is false if there are none."""

    # By the path that the user is shown: relative, with forward slashes. Each is UTF-8, with LF and no coding line.
    sources: Mapping[str, bytes] = field(default_factory=dict, compare=False, repr=False)
    digest: str = ""  # of all that is said here of the files
    notices: tuple[Remark, ...] = ()  # on what was passed over
    named: frozenset[str] = frozenset()  # the files that were not only found in a folder, and the modules they import
    auxiliary: frozenset[str] = frozenset()  # the others that are run with more packages: setup.py, tests and docs
    # By file, the user's modules that its imports find before those of any package.
    shadows: Mapping[str, frozenset[str]] = field(default_factory=dict, compare=False, repr=False)
    nearby: frozenset[str] = frozenset()  # every name that may be a module of the user's, through `sys.path`

    def __bool__(self) -> bool:
        return bool(self.sources)
