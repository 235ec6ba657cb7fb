"""Read a PE file's DLLs, exports and imports."""

from collections.abc import Iterable

from abisolve.formats.binary.pe.export_table import read_exports
from abisolve.formats.binary.pe.headers import CLR_HEADER, EXECUTABLE, EXPORTS, Headers, read_headers
from abisolve.formats.binary.pe.import_tables import read_delayed, read_imports
from abisolve.formats.binary.pe.memory import Memory
from abisolve.formats.binary.random_access import Image
from abisolve.formats.binary.symbol_names import check_expansion, module_names
from abisolve.model.errors import CorruptError
from abisolve.model.facts import SharedObject
from abisolve.model.symbols import NEED_SHIFT, PLACED, SymbolTable

_IL_ONLY, _NEEDS_32_BITS = 1, 2  # flags of a .NET assembly


def read_object(image: Image) -> SharedObject:
    """Read one DLL or executable. One that any machine can load is x86_64, with the others in `other_slices`."""
    headers = read_headers(image)
    memory = Memory(image, headers)
    runtime_flags = _runtime_flags(memory, headers)
    try:
        delayed = _spellings(read_delayed(memory, headers))
    except CorruptError:
        delayed = {}  # the loader does not look at this table, so a file loads even if a packer damaged it
    defined = read_exports(memory, headers.directories[EXPORTS])
    # The loader ignores the import table of an assembly that has no native code.
    imports = [] if runtime_flags & _IL_ONLY else read_imports(memory, headers)
    needed = _spellings(entry.library for entry in imports)
    marks = {name: PLACED | position << NEED_SHIFT for position, name in enumerate(needed)}
    exports = SymbolTable.of(dict.fromkeys(defined.names, 0))
    found = SharedObject(
        machine=headers.machine,
        soname=None,
        needed=tuple(needed.values()),
        rpath=(),
        runpath=None,
        version_definitions=(),
        version_needs=(),
        has_version_table=False,
        executable_stack=False,
        modules=module_names(exports),
        exports=exports,
        imports=SymbolTable.of_pairs(
            (symbol, mark) for entry in imports for mark in [marks[entry.library.lower()]] for symbol in entry.symbols
        ),
        format="pe",
        forwards=defined.forwards,
        ordinals=defined.ordinals,
        delayed=tuple(spelling for name, spelling in delayed.items() if name not in needed),
    )
    check_expansion(found, image.size)
    is_any_cpu = headers.machine == "i686" and runtime_flags & (_IL_ONLY | _NEEDS_32_BITS) == _IL_ONLY
    has_code = bool(imports) or any(section.flags & EXECUTABLE for section in headers.sections)
    if is_any_cpu or not has_code:
        others = tuple(found._replace(machine=machine) for machine in ("aarch64", "i686"))
        return found._replace(machine="x86_64", other_slices=others)
    return found


def _runtime_flags(memory: Memory, headers: Headers) -> int:
    address = headers.directories[CLR_HEADER].address
    return int.from_bytes(memory.read(address + 16, 4, ".NET header"), "little") if address else 0


def _spellings(libraries: Iterable[str]) -> dict[str, str]:
    """Each DLL's first spelling, by its name in lower case."""
    spellings: dict[str, str] = {}
    for library in libraries:
        spellings.setdefault(library.lower(), library)
    return spellings
