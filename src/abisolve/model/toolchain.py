"""The release of the tools that built a Mach-O or PE file, which changes how it is loaded."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Toolchain(NamedTuple):
    """The version of one object's macOS SDK or Windows linker, as a major and a minor number, for each machine."""

    versions: Mapping[str, Sequence[int]] = {}
