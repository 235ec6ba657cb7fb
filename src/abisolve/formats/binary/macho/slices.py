"""The slices of a universal file. Each is a whole Mach-O file for one machine."""

import struct

from abisolve.formats.binary.random_access import Image, read_exactly
from abisolve.model.errors import NotBinaryError, UnloadableError

_ENTRIES = {b"\xca\xfe\xba\xbe": struct.Struct(">IIII4x"), b"\xca\xfe\xba\xbf": struct.Struct(">IIQQ8x")}
_OLDEST_JAVA = 45  # a Java class has the same magic, and its version where the count of slices is
_MACHINES = {0x1000007: "x86_64", 0x100000C: "aarch64", 7: "i686", 12: "arm", 18: "ppc", 0x1000012: "ppc64"}
_SUBTYPE_MASK = 0xFFFFFF
_ARM64E = 2
_SUPPORTED = ("aarch64", "x86_64")


class Slice:
    """An `Image` of one machine's part of a universal file."""

    def __init__(self, whole: Image, offset: int, size: int) -> None:
        self._whole = whole
        self.offset = offset
        self.size = size

    def read(self, offset: int, size: int) -> bytes:
        return self._whole.read(self.offset + offset, max(min(size, self.size - offset), 0))


def machine_name(cpu: int, subtype: int) -> str:
    """A processor as Linux names it. Only Apple's programs can load arm64e code, so that is another machine."""
    name = _MACHINES.get(cpu, f"cpu-{cpu:#x}")
    return "arm64e" if name == "aarch64" and subtype & _SUBTYPE_MASK == _ARM64E else name


def read_slices(image: Image) -> list[Slice]:
    """The slices that a supported target runs, arm64 first, or else the first one. A thin file is its only slice."""
    entry = _ENTRIES.get(image.read(0, min(4, image.size)))
    if not entry:
        return [Slice(image, 0, image.size)]
    count = int.from_bytes(read_exactly(image, 4, 4, "universal header"))
    if count >= _OLDEST_JAVA:
        raise NotBinaryError("it is not a Mach-O file")
    if not count:
        raise UnloadableError("it is a universal file with no slices")
    slices: dict[str, Slice] = {}
    table = entry.iter_unpack(read_exactly(image, 8, count * entry.size, "universal header"))
    # The lowest subtype runs on every processor of its kind: x86_64 comes before x86_64h.
    for cpu, subtype, offset, size in sorted(table, key=lambda fields: fields[1] & _SUBTYPE_MASK):
        # A slice that runs past the end is found to be cut short when it is read.
        slices.setdefault(machine_name(cpu, subtype), Slice(image, offset, max(min(size, image.size - offset), 0)))
    return [slices[machine] for machine in _SUPPORTED if machine in slices] or list(slices.values())[:1]
