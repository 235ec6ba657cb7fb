"""The C API that one Cython module exports. In doubt a name is included, so that one that is absent is certain."""

import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from typing import NamedTuple

from abisolve.facts.extract.cython.detection import Startup
from abisolve.facts.extract.cython.string_table import NAME, RUNS_ON, function_names, read_table
from abisolve.facts.extract.package_contents import Contents
from abisolve.formats.binary.machine_code import read_code
from abisolve.formats.binary.machine_code.code_reader import MachineCode
from abisolve.formats.binary.mapped_object import MappedObject
from abisolve.model.errors import CorruptError
from abisolve.model.object_names import module_path
from abisolve.util.grouping import grouped

_API = "__pyx_capi__"
_STAR_IMPORT = "from-import-*"
_HEADER_BYTES = 16  # of every Python object
_TEXT = re.compile(rb"[ -~]++(\0?)")
_MAX_SIGNATURE = 1 << 16
_MAX_STRING_BYTES = 16 << 20


class CythonExports(NamedTuple):
    """The types, C functions and C variables of one module."""

    is_absent: bool = False  # the package has no such module
    sizes: Mapping[str, int] = {}  # of the types whose size is certain
    names: frozenset[str] = frozenset()  # all that could be those of functions; some end in RUNS_ON
    declarations: frozenset[str] = frozenset()  # texts that could end in a function's signature
    words: frozenset[str] = frozenset()  # texts from a string table, any part of which could be a name
    has_all_functions: bool = False  # it exports no function or variable that these fields do not allow for
    has_all_types: bool = False  # nor any such type
    is_elsewhere: bool = False  # it would lie in a namespace package, and only another distribution can have it
    endings: frozenset[str] = frozenset()  # texts any end of which could be a name or a signature

    def may_name(self, name: str) -> bool:
        """Whether it may have a type or a variable of a name."""
        if not name.isascii() or name in self.names:
            return True
        return any(name in word for word in self.words) or self._ends_in(name)

    def may_export(self, name: str) -> bool:
        """Whether it may export a function."""
        text = name.removesuffix(RUNS_ON)
        if name in self.names or self._ends_in(name) or (self.endings and text != name):
            return True
        for known in self.names:
            if known.endswith(RUNS_ON) and (known.startswith(name) if text == name else known[0] == name[0]):
                return True
            if text != name and text.startswith(known):
                return True
        return False

    def may_declare(self, signature: str) -> bool:
        """Whether some function of it may have a signature."""
        if not (signature.isascii() and signature.endswith(")")):
            return True
        if signature in self.declarations or self._ends_in(signature):
            return True
        return bool(self.words) and any(text.endswith(signature) for text in self.declarations)

    def _ends_in(self, text: str) -> bool:
        return any(ending.endswith(text) for ending in self.endings)


def extract(contents: Contents) -> CythonExports:
    """Read the module at a path. For a path without a suffix, which is no object, say whether it is absent."""
    if contents.path not in contents.package.listing.objects:
        return _absence(contents)
    with suppress(CorruptError), contents.files.open(contents.path) as image:
        module = module_path(contents.path).replace("/", ".")
        return reduce(_merge_slices, (_read(code, module) for code in read_code(image)))
    return CythonExports()


def _merge_slices(one: CythonExports, other: CythonExports) -> CythonExports:
    """What a universal module may export on either of two machines. A fact holds for every target."""
    return CythonExports(
        sizes={name: max(size, other.sizes[name]) for name, size in one.sizes.items() if name in other.sizes},
        names=one.names | other.names,
        declarations=one.declarations | other.declarations,
        words=one.words | other.words,
        has_all_functions=one.has_all_functions and other.has_all_functions,
        has_all_types=one.has_all_types and other.has_all_types,
        endings=one.endings | other.endings,
    )


def _absence(contents: Contents) -> CythonExports:
    """Whether the package has no file that could stand for a module, and if so whether another package could."""
    paths, parts = contents.files.file_sizes(), contents.path.split("/")
    folders = ["/".join(parts[:count]) for count in range(1, len(parts) + 1)]
    if any(f"{folder}.py" in paths for folder in folders):
        return CythonExports()
    # A package can keep one folder for each CUDA version, and put the right one on its `__path__`.
    if any(_has_in_order(module_path(path).removesuffix(".py").split("/"), parts) for path in paths):
        return CythonExports()
    is_regular = any(f"{folder}/__init__.py" in paths for folder in folders)
    return CythonExports(is_absent=is_regular, is_elsewhere=not is_regular)


def _has_in_order(parts: Sequence[str], wanted: Sequence[str]) -> bool:
    rest = iter(parts)
    return all(part in rest for part in wanted)


def _read(code: MachineCode, module: str) -> CythonExports:
    mapped = code.mapped
    addresses = {address for span in mapped.code() for _, address in code.addresses_in(span)}
    texts, room = {}, _MAX_STRING_BYTES
    for address in addresses.union(mapped.pointers.values()):
        if text := mapped.string(address, _MAX_SIGNATURE):
            texts[address], room = text, room - len(text)
            if room < 0:
                return CythonExports()
    strings = {text for text in texts.values() if text.isprintable()}
    sizes = grouped(_types(mapped, texts, module))
    certain = {name: found[0] for name, found in sizes.items() if len(set(found)) == 1}

    names, words = {text for text in strings if NAME.fullmatch(text)}, set()
    declarations = {text for text in strings if text.endswith(")")}
    unseen = set() if code.finds_every_address else _all_strings(mapped)
    # The names and signatures that those end in. A linker keeps `half` as the end of `core.half`.
    endings = {text if text.endswith((")", "]")) else re.split(r"\W", text)[-1] for text in unseen} - {""}
    if "__main__" not in strings:  # its strings are in a table
        if (table := read_table(Startup(code))) is None:
            return CythonExports(sizes=certain)
        has_imports = any("has wrong signature" in text for text in strings | unseen)
        names, words = set(function_names(table, has_imports)), set(re.findall(r"\w+", table, re.ASCII))
        fields = (field[-_MAX_SIGNATURE:] for field in table.split("\0")[:-1] if field.endswith(")"))
        declarations, endings = set(fields), set()
    names |= {match[0] + RUNS_ON for text in strings if not text.isascii() and (match := NAME.match(text))}
    found = CythonExports(False, certain, frozenset(names), frozenset(declarations), frozenset(words))
    found = found._replace(endings=frozenset(endings))
    has_star_import = any(_STAR_IMPORT in text for text in (*texts.values(), *unseen))
    is_closed = not found.may_name("__getattr__") and not has_star_import
    # A module that names the API and makes no capsules has taken over another module's.
    makes_api = "PyCapsule_New" in mapped.imported.values() and bool(declarations)
    return found._replace(has_all_functions=makes_api if found.may_name(_API) else is_closed, has_all_types=is_closed)


def _all_strings(mapped: MappedObject) -> set[str]:
    """Whatever looks like a C string among the constants, whether or not any code is seen to take it."""
    found = (match for _, data in mapped.constants() for match in _TEXT.finditer(data))
    return {match[0][-_MAX_SIGNATURE:-1].decode() for match in found if match[1]}


def _types(mapped: MappedObject, texts: Mapping[int, str], module: str) -> Iterator[tuple[str, int]]:
    """The name and the size of each of a module's types whose instances all have one size."""
    pointers = mapped.pointers
    for place, target in pointers.items():
        owner, _, name = texts.get(target, "").rpartition(".")
        data = mapped.read(place - 24, 48)
        if owner != module or len(data) < 48:
            continue
        count, kind, length, size, item_size, flags = struct.unpack("<QQQ8xIIQ", data)
        is_static = count and not (kind or length or flags or place + 8 in pointers or place - 16 in pointers)
        is_spec = flags and place + 24 in pointers and place + 8 not in pointers and place + 16 not in pointers
        if (is_static or (is_spec and flags >> 10)) and not item_size and _HEADER_BYTES <= size < 1 << 30:
            yield name, size
