"""The release of the tools that built a Mach-O or PE file, which changes how it is loaded."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from abisolve.binary.formats import format_of
from abisolve.binary.macho import headers as macho
from abisolve.binary.macho.slices import read_slices
from abisolve.binary.pe import headers as pe
from abisolve.extract.contents import Contents
from abisolve.model.errors import CorruptError
from abisolve.model.facts import SharedObject
from abisolve.model.package import Package


class Toolchain(NamedTuple):
    """The version of one object's macOS SDK or Windows linker, as a major and a minor number, for each machine."""

    versions: Mapping[str, Sequence[int]] = {}


def extract(contents: Contents) -> Toolchain:
    """Read the object's headers."""
    try:
        with contents.files.open(contents.path) as image:
            if format_of(image) == "pe":
                headers = pe.read_headers(image)
                return Toolchain({headers.machine: headers.linker})
            slices = map(macho.read_headers, sorted(read_slices(image), key=lambda part: part.offset))
            return Toolchain({part.machine: built.sdk[:2] for part in slices if (built := part.build_version())})
    except CorruptError:
        return Toolchain()


def objects(package: Package) -> list[str]:
    """The objects that have this fact: those for macOS and Windows."""
    found = {path: package.object(path) for path in package.listing.objects}
    return [path for path, facts in found.items() if isinstance(facts, SharedObject) and facts.format != "elf"]
