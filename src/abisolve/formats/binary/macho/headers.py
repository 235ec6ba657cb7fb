"""The structure of a Mach-O file: its slices, and each slice's header, load commands and segments."""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from abisolve.formats.binary.random_access import Image, read_exactly
from abisolve.formats.binary.symbol_names import decoded
from abisolve.formats.size_limits import check_size
from abisolve.model.errors import NotBinaryError, UnloadableError

LC_SEGMENT, LC_SYMTAB, LC_DYSYMTAB, LC_SEGMENT_64, LC_FUNCTION_STARTS = 0x1, 0x2, 0xB, 0x19, 0x26
LC_LOAD_DYLIB, LC_LOAD_WEAK_DYLIB, LC_REEXPORT_DYLIB, LC_LOAD_UPWARD_DYLIB = 0xC, 0x80000018, 0x8000001F, 0x80000023
LC_ID_DYLIB, LC_RPATH, LC_VERSION_MIN_MACOSX, LC_BUILD_VERSION = 0xD, 0x8000001C, 0x24, 0x32
LC_DYLD_INFO, LC_DYLD_INFO_ONLY, LC_DYLD_EXPORTS_TRIE, LC_DYLD_CHAINED_FIXUPS = 0x22, 0x80000022, 0x80000033, 0x80000034

# The byte order, and whether addresses have 64 bits.
_LAYOUTS = {
    b"\xcf\xfa\xed\xfe": ("<", True),
    b"\xce\xfa\xed\xfe": ("<", False),
    b"\xfe\xed\xfa\xcf": (">", True),
    b"\xfe\xed\xfa\xce": (">", False),
}
_LOADABLE_TYPES = (2, 6, 8)  # MH_EXECUTE, MH_DYLIB, MH_BUNDLE
_TYPE_NAMES = {1: "MH_OBJECT", 4: "MH_CORE", 7: "MH_DYLINKER", 9: "MH_DYLIB_STUB", 10: "MH_DSYM", 11: "MH_KEXT_BUNDLE"}
_TWO_LEVEL = 0x80
_MACOS = 1
_MAX_COMMAND_BYTES = 1 << 20

_SLICE_ENTRIES = {b"\xca\xfe\xba\xbe": struct.Struct(">IIII4x"), b"\xca\xfe\xba\xbf": struct.Struct(">IIQQ8x")}
_OLDEST_JAVA = 45  # a Java class has the same magic, and its version where the count of slices is
_MACHINES = {0x1000007: "x86_64", 0x100000C: "aarch64", 7: "i686", 12: "arm", 18: "ppc", 0x1000012: "ppc64"}
_SUBTYPE_MASK = 0xFFFFFF
_ARM64E = 2
_SUPPORTED = ("aarch64", "x86_64")


class Command(NamedTuple):
    """One load command. `data` is the whole of it, from its kind on."""

    kind: int
    data: bytes
    order: str

    def unpack(self, layout: str, offset: int = 8) -> tuple[Any, ...]:
        """The fields of a `struct` layout: by default, those after its kind and its size."""
        if offset + struct.calcsize(self.order + layout) > len(self.data):
            raise UnloadableError(f"its load command {self.kind:#x} is too short")
        return struct.unpack_from(self.order + layout, self.data, offset)

    def path(self) -> str:
        """The path in a command that names a library or a folder."""
        name, terminator, _ = self.data[self.unpack("I")[0] :].partition(b"\0")
        if not terminator:
            raise UnloadableError(f"a path lies outside its load command {self.kind:#x}")
        return decoded(name)


class Section(NamedTuple):
    """A part of a segment, such as `__text` or `__got`."""

    name: str
    address: int
    size: int
    offset: int
    flags: int  # the lowest byte is its type
    first_indirect: int  # of pointers and stubs: where their entries start in the indirect symbol table


class Segment(NamedTuple):
    """A part of the file that dyld maps, such as `__TEXT`. `size` counts only the bytes that are in the file."""

    name: str
    address: int
    offset: int
    size: int
    protection: int  # 1 to read, 2 to write, 4 to execute
    sections: tuple[Section, ...]


class BuildVersion(NamedTuple):
    """The versions of macOS that a file was built for, each as three numbers."""

    minimum: tuple[int, ...]
    sdk: tuple[int, ...]  # zeros if the linker was not told


class Headers(NamedTuple):
    """What the start of a thin file says."""

    machine: str
    order: str
    is_64_bit: bool
    has_flat_namespace: bool
    commands: list[Command]
    segments: list[Segment]

    def commands_of(self, *kinds: int) -> list[Command]:
        return [command for command in self.commands if command.kind in kinds]

    def first(self, *kinds: int) -> Command | None:
        """The first command of any of these kinds."""
        return next(iter(self.commands_of(*kinds)), None)

    def build_version(self) -> BuildVersion | None:
        """The versions of macOS that it names, if it names any."""
        builds = [command.unpack("III") for command in self.commands_of(LC_BUILD_VERSION)]
        builds += [(_MACOS, *command.unpack("II")) for command in self.commands_of(LC_VERSION_MIN_MACOSX)]
        for platform, *versions in builds:
            if platform == _MACOS:
                return BuildVersion(*((version >> 16, version >> 8 & 0xFF, version & 0xFF) for version in versions))
        return None


def read_headers(image: Image) -> Headers:
    """The headers of a thin file, or of one slice. Raise UnloadableError where dyld would refuse them."""
    header = read_exactly(image, 0, 28, "Mach-O header")
    if header[:4] not in _LAYOUTS:
        raise UnloadableError("its slice is not a Mach-O file")  # a universal static library, as a rule
    order, is_64_bit = _LAYOUTS[header[:4]]
    cpu, subtype, file_type, count, size, flags = struct.unpack(order + "4x6I", header)
    if file_type not in _LOADABLE_TYPES:
        kind = _TYPE_NAMES.get(file_type, file_type)
        raise UnloadableError(f"it is a Mach-O file of type {kind}, which cannot be loaded")
    if size <= image.size:  # else it is cut short, which `read_exactly` reports
        check_size(size, _MAX_COMMAND_BYTES, "its load commands are")
    table = read_exactly(image, 32 if is_64_bit else 28, size, "list of load commands")
    commands = list(_commands(table, count, order))
    segments = [_segment(command) for command in commands if command.kind in (LC_SEGMENT, LC_SEGMENT_64)]
    if any(segment.size and segment.offset + segment.size > image.size for segment in segments):
        raise UnloadableError("it is cut short: a loaded segment lies beyond the end of the file")
    return Headers(_machine_name(cpu, subtype), order, is_64_bit, not flags & _TWO_LEVEL, commands, segments)


def _commands(data: bytes, count: int, order: str) -> Iterator[Command]:
    at = 0
    for _ in range(count):
        kind, size = struct.unpack_from(order + "II", data, at) if at + 8 <= len(data) else (0, 0)
        if size < 8 or at + size > len(data):
            raise UnloadableError("its load commands do not fit the size that its header gives")
        yield Command(kind, data[at : at + size], order)
        at += size


def _segment(command: Command) -> Segment:
    is_64_bit = command.kind == LC_SEGMENT_64
    layout, section_layout = (
        ("16sQ8xQQ4xII4x", "16s16xQQI12xII8x") if is_64_bit else ("16sI4xII4xII4x", "16s16x3I12x2I4x")
    )
    name, address, offset, size, protection, count = command.unpack(layout)
    start, step = 8 + struct.calcsize("<" + layout), struct.calcsize("<" + section_layout)
    rows = (command.unpack(section_layout, start + step * number) for number in range(count))
    sections = tuple(Section(_padded_name(row[0]), *row[1:]) for row in rows)
    return Segment(_padded_name(name), address, offset, size, protection, sections)


def _padded_name(field: bytes) -> str:
    return decoded(field.partition(b"\0")[0])


class Slice:
    """An `Image` of one machine's part of a universal file."""

    def __init__(self, whole: Image, offset: int, size: int) -> None:
        self._whole, self.offset, self.size = whole, offset, size

    def read(self, offset: int, size: int) -> bytes:
        return self._whole.read(self.offset + offset, max(min(size, self.size - offset), 0))


def _machine_name(cpu: int, subtype: int) -> str:
    """A processor as Linux names it. Only Apple's programs can load arm64e code, so that is another machine."""
    name = _MACHINES.get(cpu, f"cpu-{cpu:#x}")
    return "arm64e" if name == "aarch64" and subtype & _SUBTYPE_MASK == _ARM64E else name


def read_slices(image: Image) -> list[Slice]:
    """The slices that a supported target runs, arm64 first, or else the first one. A thin file is its only slice."""
    entry = _SLICE_ENTRIES.get(image.read(0, min(4, image.size)))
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
        slices.setdefault(_machine_name(cpu, subtype), Slice(image, offset, max(min(size, image.size - offset), 0)))
    return [slices[machine] for machine in _SUPPORTED if machine in slices] or list(slices.values())[:1]
