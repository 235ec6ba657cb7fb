"""What is known about a package file and the shared objects in it.

Readers produce these values, the store keeps them, and the loader model consumes them.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeGuard

from abisolve.model.symbols import SymbolTable

PREFIX = "../../../"  # from site-packages to the root of its environment
MAX_SOURCE_BYTES = 8 << 20  # a larger Python file is not read
MAX_WRAPPER_BYTES = 64 << 10  # a package with more Python code is a library, not a wrapper of its executables
BinaryFormat = Literal["elf", "macho", "pe"]
# Raise a format's number whenever its reader's output changes. Objects that another version read are then read again.
READER_VERSIONS: dict[BinaryFormat, int] = {"elf": 1, "macho": 1, "pe": 1}
# How each format's shared objects are named. A framework's library has no suffix, and is named after its folder.
_OBJECT_NAMES: dict[BinaryFormat, re.Pattern[str]] = {
    "elf": re.compile(r"[^/]\.so(?:[.-]\d[^/]*)?$"),
    "macho": re.compile(r"[^/]\.(?:so|dylib)(?:[.-]\d[^/]*)?$|(?:^|/)([^/]+)\.framework/(?:Versions/[^/]+/)?\1$"),
    "pe": re.compile(r"[^/]\.(?:pyd|dll)$", re.IGNORECASE),
}
_MAY_BE_OBJECT = re.compile(r"\.(?:so|dylib|framework/|(?i:pyd|dll))")
_TEXT_SUFFIXES = (".py", ".pyi", ".pyc", ".pth", ".json", ".dist-info/entry_points.txt")
_MIN_PROGRAM_BYTES = 8 << 10
_NOT_A_PROGRAM = re.compile(r"\.[A-Za-z][\w+-]*$|(?:^|/)[A-Z][A-Z\d_.-]*$|\.dist-info/")
_COMPANION = re.compile(r"[.-](?:py[ci]?|txt|json|debug|dbg|hmac|sig|chk|sha\d+|md5|a|la|gz|xz|zst)$")


def is_object_name(path: str, binary_format: BinaryFormat | None = None) -> bool:
    """Whether a file is named as a shared object of this format is, or of any. `libx.so.6-gdb.py` is not."""
    if not _MAY_BE_OBJECT.search(path) or _COMPANION.search(path) or ".dSYM/" in path:
        return False
    patterns = [_OBJECT_NAMES[binary_format]] if binary_format else _OBJECT_NAMES.values()
    return any(pattern.search(path) for pattern in patterns)


def is_program_name(path: str) -> bool:
    """Whether a file is named as an executable is: with .exe or with no suffix, and not in capitals as LICENSE is."""
    # Outside such a folder, a .bin is far more often a model's weights.
    name = path.removesuffix(".bin") if "/bin/" in path else path
    return path.endswith(".exe") or (not _NOT_A_PROGRAM.search(name) and not is_object_name(path))


def possible_programs(sizes: Mapping[str, int]) -> list[str]:
    """The files whose names and sizes could be those of compiled executables, the largest first."""
    paths = [path for path, size in sizes.items() if size >= _MIN_PROGRAM_BYTES and is_program_name(path)]
    # Those of Windows matter only in a wrapper. pip and setuptools carry theirs to every system.
    if sum(size for path, size in sizes.items() if is_python_source(path)) > MAX_WRAPPER_BYTES:
        paths = [path for path in paths if not path.endswith(".exe")]
    return sorted(paths, key=lambda path: (-sizes[path], path))


def may_be_read(path: str) -> bool:
    """Whether a package's file could be the source of a fact. The others, such as data and headers, never are."""
    is_text = path.endswith(_TEXT_SUFFIXES) and "__pycache__/" not in path
    return is_text or bool(_MAY_BE_OBJECT.search(path)) or is_program_name(path)


def is_python_source(path: str) -> bool:
    """Whether a file is Python code in site-packages."""
    return path.endswith(".py") and not path.startswith("../")


class VersionNeed(NamedTuple):
    """A version node, such as `GLIBC_2.28`, that an object needs from one library."""

    library: str
    version: str
    weak: bool


class SharedObject(NamedTuple):
    """Everything that a dynamic loader reads from one ELF, Mach-O or PE file. What a format lacks is left empty."""

    machine: str  # as Linux names it, in every format: `x86_64`, `aarch64`, `i686`
    soname: str | None  # for Mach-O, the install name. A DLL has none: it is known by its file name
    needed: tuple[str, ...]  # as the file spells them, such as `libm.so.6`, `@rpath/libc10.dylib` or `KERNEL32.dll`
    rpath: tuple[str, ...]
    runpath: tuple[str, ...] | None  # an empty RUNPATH still switches RPATH off
    version_definitions: tuple[str, ...]
    version_needs: tuple[VersionNeed, ...]
    has_version_table: bool
    executable_stack: bool
    modules: tuple[str, ...]  # the Python modules that it has an init function for
    exports: SymbolTable  # without the underscore that Mach-O puts first, so that names are the same as in ELF
    imports: SymbolTable
    format: BinaryFormat = "elf"
    weak_needed: tuple[str, ...] = ()  # Mach-O: those of `needed` that may be absent
    reexported: tuple[str, ...] = ()  # Mach-O: those of `needed` whose exports count as this object's
    # The exports that stand for another library's, each with that library and the symbol's name there.
    forwards: Mapping[str, Sequence[str]] = {}
    ordinals: Sequence[Sequence[int]] = ()  # PE: the first and the last of each run of ordinals that it exports
    delayed: tuple[str, ...] = ()  # PE: the DLLs that are loaded at the first call. They are not among `needed`
    has_flat_namespace: bool = False  # Mach-O: no import names its library, not even one from the system's
    minimum_os: str = ""  # Mach-O: the version of macOS that it was built for, such as `14.0`
    other_slices: tuple["SharedObject", ...] = ()  # Mach-O: a universal file's code for other machines
    kernel_bytes: int | None = None  # the size of its sections of GPU kernels, if that is known
    reader_version: int = 1  # what `READER_VERSIONS` had for its format when it was read

    def for_machine(self, machine: str) -> "SharedObject":
        """The slice for a machine. With none, the object itself."""
        return next((other for other in self.other_slices if other.machine == machine), self)

    def exports_any(self, symbols: frozenset[str]) -> bool:
        """Whether it defines any of these symbols."""
        # An object that imports them all cannot define them, so its exports, which may be huge, are not searched.
        is_possible = bool(self.imports.without(symbols))
        return is_possible and self.exports.without_defaults(self.exports.without(symbols)) != symbols


# What is wrong with an unreadable file. A `not-elf` one is no binary of any format: wheels use those as placeholders,
# linker scripts and flattened symlinks. The loader refuses an `unloadable` one. Of any other, such as one beyond our
# limits, nothing is known.
Damage = Literal["not-elf", "unloadable", "unknown"]
NOT_A_BINARY = "it is not an ELF, Mach-O or PE file"  # the reason of every `not-elf` file


class Unreadable(NamedTuple):
    """A file that is named as a shared object and cannot be read as one."""

    reason: str
    damage: Damage = "unknown"


ObjectFacts = SharedObject | Unreadable


def is_current(facts: ObjectFacts | None) -> TypeGuard[ObjectFacts]:
    """Whether there are stored facts of an object, and today's reader would give the same."""
    if isinstance(facts, SharedObject):
        return facts.reader_version == READER_VERSIONS.get(facts.format)
    return facts is not None


class Toolchain(NamedTuple):
    """The version of one object's macOS SDK or Windows linker, as a major and a minor number, for each machine."""

    versions: Mapping[str, Sequence[int]] = {}


class Metadata(NamedTuple):
    """The fields of a package's core metadata that a solve uses."""

    name: str
    version: str
    requires_python: str | None
    requires: tuple[str, ...]
    extras: tuple[str, ...]


class Listing(NamedTuple):
    """What a package installs. Paths are relative to site-packages."""

    objects: Mapping[str, str]  # path -> a fingerprint, equal for two copies of one file
    directories: frozenset[str] = frozenset()
    has_python: bool = False  # whether any Python file is more than an empty __init__.py
    links: Mapping[str, str] = {}  # symbolic ones, as `objects`; only conda packages have them
    is_conda: bool = False
    is_source: bool = False  # of an sdist: only Python files are listed, and a build may add others
    # These two tell without a request that most packages need no search for executables or for `ctypes` calls.
    may_have_programs: bool = False
    python_bytes: int = 0
    has_all_formats: bool = True  # always so. facts/store/migration.py looks for this key in a stored listing


class Links(NamedTuple):
    """The target of each symbolic link in a conda package, by the link's path."""

    targets: Mapping[str, str]


class CondaInfo(NamedTuple):
    """What a conda package's `info` folder says besides its list of files."""

    depends: tuple[str, ...]
    distributions: tuple[str, ...]  # the Python projects in it, each as `name-version`


class FileFacts(NamedTuple):
    """All that is known of one package file, as it passes between a cache and a symbol index."""

    sha256: str
    filename: str
    ending: str | None  # a digest of its size and last bytes, by which it is known where no hash is given
    records: Mapping[str, Mapping[str, Any]]  # each kind of fact by its class's name, as JSON values
    objects: Mapping[str, ObjectFacts]
