"""Read the version of the SDK or the linker that built a Mach-O or PE file."""

from contextlib import suppress

from abisolve.facts.extract.package_contents import Contents, shared_objects
from abisolve.formats.binary.macho import headers as macho
from abisolve.formats.binary.pe import headers as pe
from abisolve.formats.binary.random_access import format_of
from abisolve.model.errors import CorruptError
from abisolve.model.facts import Toolchain
from abisolve.model.package import Package


def extract(contents: Contents) -> Toolchain:
    with suppress(CorruptError), contents.files.open(contents.path) as image:
        if format_of(image) == "pe":
            headers = pe.read_headers(image)
            return Toolchain({headers.machine: headers.linker})
        slices = map(macho.read_headers, sorted(macho.read_slices(image), key=lambda part: part.offset))
        return Toolchain({part.machine: built.sdk[:2] for part in slices if (built := part.build_version())})
    return Toolchain()


def objects(package: Package) -> list[str]:
    """The objects that have this fact: those for macOS and Windows."""
    return [path for path, facts in shared_objects(package).items() if facts.format != "elf"]
