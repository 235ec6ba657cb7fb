"""The compiled executables in a package, and the libraries that they need."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from abisolve.facts.extract.package_contents import Contents
from abisolve.formats.binary.shared_object import read_object
from abisolve.model.errors import CorruptError
from abisolve.model.facts import possible_programs
from abisolve.model.package import Package

MAX_PROGRAMS = 8  # each costs a request or two


class Programs(NamedTuple):
    """A package's largest dynamically linked executables. A static one needs nothing."""

    # Those of Linux, by their paths.
    machines: Mapping[str, str] = {}
    needs: Mapping[str, Mapping[str, Sequence[str]]] = {}  # each library, with the version nodes needed of it
    # Those of macOS and Windows, once for each machine: the format, the machine, and the libraries that must be there.
    others: Sequence[tuple[str, str, Sequence[str]]] = ()


def applies(package: Package) -> bool:
    return package.listing.may_have_programs and not package.listing.is_conda


def extract(contents: Contents) -> Programs:
    """Read the largest files that are named as executables are."""
    machines, needs, others = {}, {}, []
    for path in possible_programs(contents.files.file_sizes())[:MAX_PROGRAMS]:
        try:
            with contents.files.open(path) as image:
                facts = read_object(image)
        except CorruptError:
            continue  # data, a script or a static executable
        if facts.format == "elf":
            machines[path] = facts.machine
            needs[path] = {
                soname: [need.version for need in facts.version_needs if need.library == soname and not need.weak]
                for soname in facts.needed
            }
        else:
            for part in (facts, *facts.other_slices):
                required = [name for name in part.needed if name not in part.weak_needed]
                others.append((part.format, part.machine, required))
    return Programs(machines, needs, others)
