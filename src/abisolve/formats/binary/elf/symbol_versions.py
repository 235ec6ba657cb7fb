"""GNU symbol versioning: the nodes that an object defines, and those that it needs."""

from collections.abc import Iterator, Mapping

from abisolve.formats.binary.elf.headers import ElfFile
from abisolve.formats.binary.symbol_names import Strings
from abisolve.model.errors import CorruptError
from abisolve.model.facts import VersionNeed

INDEX_MASK = 0x7FFF
_BASE = 1
_WEAK = 2
_MAX_VERSIONS = 4000


def _chain(elf: ElfFile, address: int, layout: str, what: str) -> Iterator[tuple[int, ...]]:
    """Walk records whose last field is the distance to the next. Yield each with its address first."""
    for _ in range(_MAX_VERSIONS):
        *fields, step = elf.unpack(layout, address, what)
        yield address, *fields
        if not step:
            return
        address += step
    raise CorruptError(f"its {what} has more than {_MAX_VERSIONS} entries")


def read_definitions(elf: ElfFile, tags: Mapping[str, int], strings: Strings) -> dict[int, str]:
    """Version names by index. The base entry, which only repeats the soname, is left out."""
    if "DT_VERDEF" not in tags:
        return {}
    what = "version definition table"
    return {
        index & INDEX_MASK: strings.at(elf.unpack("I", address + first, what)[0])
        for address, _, flags, index, _, _, first in _chain(elf, tags["DT_VERDEF"], "HHHHIII", what)
        if not flags & _BASE
    }


def read_needs(elf: ElfFile, tags: Mapping[str, int], strings: Strings) -> dict[int, VersionNeed]:
    """The version nodes that an object needs, by index."""
    needs: dict[int, VersionNeed] = {}
    if "DT_VERNEED" not in tags:
        return needs
    what = "version need table"
    seen = 0
    for address, _, _, library, first in _chain(elf, tags["DT_VERNEED"], "HHIII", what):
        for _, _, flags, index, name in _chain(elf, address + first, "IHHII", what):
            needs[index & INDEX_MASK] = VersionNeed(strings.at(library), strings.at(name), bool(flags & _WEAK))
            seen += 1
        if seen > _MAX_VERSIONS:
            raise CorruptError(f"its {what} has more than {_MAX_VERSIONS} entries")
    return needs
