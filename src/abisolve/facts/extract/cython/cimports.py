"""What a package's Cython modules cimport from other packages.

Cython checks each type, C function and C variable as a module starts, and has an error message ready for each. The
arguments of that message are the name and the size or signature that the module expects, so they are traced.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property, partial
from itertools import islice
from typing import Any, NamedTuple

import stdlibs

from abisolve.data.project_names import NUMPY, NUMPY_C_API
from abisolve.facts.extract.cython.detection import Startup, cython_modules
from abisolve.facts.extract.cython.string_table import lists_at, read_table
from abisolve.facts.extract.package_contents import Contents
from abisolve.facts.extract.syntax.imports import module_of
from abisolve.formats.binary.machine_code import read_code
from abisolve.formats.binary.machine_code.code_reader import ADDRESS, NUMBER, Call, MachineCode, Value, returned_by
from abisolve.formats.binary.machine_code.tracing import Tracer
from abisolve.model.errors import CorruptError
from abisolve.model.object_names import module_path
from abisolve.model.package import Package
from abisolve.model.requires_dist import requirements_on

_IMPORT = "PyImport_ImportModule"
_ERRORS = "PyErr_Format", "PyErr_SetString"
_MODULE = re.compile(r"[A-Za-z_]\w*(?:\.\w+)*")
_LEAD = 256  # the most bytes of code between taking a module's name and importing it
_LEAD_CALLS = 8
_MAX_READINGS = 32
_MAX_CIMPORTS = 100_000
_ROW_TYPES = [str, str, str, str, int, str, int]  # of a `Cimport`. A symbol index could hold anything


class Cimport(NamedTuple):
    """One thing that a module takes from another as it starts."""

    path: str  # of the module that takes it
    module: str
    kind: str = "module"  # or `type`, `function` or `variable`
    name: str = ""  # it may end in RUNS_ON
    size: int = 0  # of a type
    signature: str = ""  # of a function or a variable; empty if it could not be read
    reading: int = 0  # where a list of functions can be read in several ways, which of them this is from


class CythonImports(NamedTuple):
    """What a package's modules cimport from outside it and the standard library."""

    rows: Sequence[Sequence[Any]] = ()  # each a `Cimport`


def cimports(package: Package, paths: Sequence[str]) -> list[Cimport]:
    """What these objects cimport. The package is scanned only if one of them is a Cython module."""
    if not (modules := set(cython_modules(package, paths))):
        return []
    rows = [row for row in package.fact(CythonImports).rows if isinstance(row, list | tuple)]
    return [Cimport(*row) for row in rows if list(map(type, row)) == _ROW_TYPES and row[0] in modules]


def extract(contents: Contents) -> CythonImports:
    """Trace the start of each of a package's Cython modules."""
    sizes = contents.files.file_sizes()
    modules = {module_of(module_path(path)) for path in sizes}
    packages = {path.removesuffix("/__init__.py") for path in sizes if path.endswith("/__init__.py")}

    requires_numpy = any(not has_marker for _, has_marker in requirements_on(contents.package.metadata, NUMPY))

    @cache
    def is_third_party(module: str) -> bool:
        stem = module.replace(".", "/")
        if module == NUMPY and requires_numpy:
            return False  # it is there, and NumpyUse tells more of its types than their sizes
        if module in NUMPY_C_API:
            return False  # nearly every module of scipy imports it, and nothing can be cimported from it
        is_internal = stem in modules or stem.rpartition("/")[0] in packages
        return not is_internal and module.partition(".")[0] not in stdlibs.module_names

    found: dict[Cimport, None] = {}
    for path in cython_modules(contents.package):
        # The loader model reports an object that cannot be read.
        with suppress(CorruptError), contents.files.open(path) as image:
            rows = _in_every_slice(path, read_code(image), is_third_party)
            found.update(dict.fromkeys(rows[: _MAX_CIMPORTS - len(found)]))
    return CythonImports(tuple(found))


def _in_every_slice(path: str, slices: Sequence[MachineCode], is_wanted: Callable[[str], bool]) -> list[Cimport]:
    """What a module cimports on each machine that it has code for. A fact holds for every target."""
    first, *others = (islice(_Reader(path, code).cimports(is_wanted), _MAX_CIMPORTS) for code in slices)
    rows = list(first)
    for other in others if rows else ():
        rows = list(filter(set(other).__contains__, rows))
    return rows


class _Reader:
    def __init__(self, path: str, code: MachineCode) -> None:
        self._path, self._code = path, code
        self._startup, self._tracer = Startup(code), Tracer(code)

    def cimports(self, is_wanted: Callable[[str], bool]) -> Iterator[Cimport]:
        has_numpy = False
        for address, module in self._import_sites():
            if module == NUMPY and not has_numpy:
                # The first of NumPy's fifteen types shows that it is needed.
                has_numpy = is_wanted(module) and any(self._cimports_at(address, module))
                yield from [Cimport(self._path, module)] * has_numpy
            elif module != NUMPY and is_wanted(module):
                yield from self._cimports_at(address, module)

    def _import_sites(self) -> Iterator[tuple[int, str]]:
        """The places where the starting code may take the name of a module that it is about to import."""
        for function in self._startup.functions:
            leads = (range(max(end - _LEAD, function.start), end) for end in self._code.calls_of(_IMPORT, function))
            arguments = (pair for lead in leads for pair in self._code.first_arguments_in(lead))
            for address, target in dict.fromkeys(arguments):
                if (name := self._code.mapped.string(target)) and _MODULE.fullmatch(name):
                    yield address, name

    def _cimports_at(self, address: int, module: str) -> Iterator[Cimport]:
        """What the code from an address takes from a module, if it soon imports that."""
        calls = self._tracer.calls(address, partial(self._is_module, module), lambda call: call.function in _ERRORS)
        if any(self._imports(module, call) for call in islice(calls, _LEAD_CALLS)):
            for call in calls:
                yield from self._in_message(module, call) if call.function == "PyErr_Format" else ()

    def _imports(self, module: str, call: Call | None) -> bool:
        return call is not None and call.function == _IMPORT and self._string(call.arguments[0]) == module

    def _is_module(self, module: str, value: Value) -> bool:
        return self._imports(module, returned_by(value))

    def _in_message(self, module: str, call: Call) -> Iterator[Cimport]:
        """What the arguments of an error message say is taken from a module."""
        message, values = self._string(call.arguments[1]), call.arguments[2:]
        if "size changed" in message:
            name, size = self._string(values[1]), values[2]
            if self._string(values[0]) == module and name and size.base is NUMBER and size.offset > 0:
                yield Cimport(self._path, module, "type", name, size=size.offset)
        elif "has wrong signature" in message:
            owner, wanted, signature = values[1:] if message.startswith("C %") else values[:3]
            if (asked := returned_by(owner)) and self._is_module(module, asked.arguments[0]):
                is_function = message.startswith("C function") or self._string(values[0]) == "function"
                # MSVC takes that word once for all modules. Only functions are read from a list, by their signatures.
                is_function |= message.startswith("C %") and ADDRESS not in (values[0].base, wanted.base)
                kind = "function" if is_function else "variable"
                yield Cimport(self._path, module)
                for number, reading in enumerate(self._readings(wanted, signature, is_function)):
                    for name, text in reading:
                        if name:
                            yield Cimport(self._path, module, kind, name, signature=text, reading=number)

    def _readings(self, name: Value, signature: Value, is_function: bool) -> list[list[tuple[str, str]]]:
        """The names and signatures that two arguments may stand for: one of each or, from Cython 3.2 on, a list."""
        if name.base is ADDRESS:
            return [[(self._string(name), self._string(signature))]]
        if not is_function or name.base is not signature.base or self._table is None:
            return []
        readings = list(islice(lists_at(self._table, name.offset - signature.offset), _MAX_READINGS))
        return readings if len(readings) < _MAX_READINGS else []

    @cached_property
    def _table(self) -> str | None:
        return read_table(self._startup)

    def _string(self, value: Value) -> str:
        return (self._code.mapped.string(value.offset) or "") if value.base is ADDRESS else ""
