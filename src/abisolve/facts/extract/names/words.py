"""Where a name could come from that no statement of a module binds: the rest of its package, or its machine code."""

import re
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from abisolve.facts.extract.cython.detection import Startup, cython_modules
from abisolve.facts.extract.cython.string_table import read_table
from abisolve.facts.extract.names.needs import is_test
from abisolve.facts.extract.package_contents import Contents
from abisolve.facts.extract.syntax import outline
from abisolve.facts.extract.syntax.imports import module_of
from abisolve.formats.binary.machine_code import read_code
from abisolve.model.errors import CorruptError
from abisolve.model.facts import SharedObject
from abisolve.model.object_names import basename, module_path

_MAX_BINARY_BYTES = 64 << 20
_DEFINED = re.compile(r"\n[ \t]*+(?:def |class |(?=\w++[ \t]*+[=:,]))(\w+)")
_C_STRING = re.compile(r"\b\w++(?=\0)", re.ASCII)
_VENDORED = re.compile(r"\.(?:dy)?libs/")
_CYTHON = re.compile("[Cc]ython")
_MAKES_MODULES = re.compile(
    r"sys\.(?:meta_path|modules(?:\[(?!__name__\]).{0,200}?\] *+=(?!=)|\.(?:update|setdefault)))"
)
# The namespace of a function's caller, or of the module that defines what it is given.
_OTHER_MODULE = r"(?:f_globals|__globals__|__module__[\])])"
_HOLDS_ONE = re.compile(rf"\n[ \t]*+(\w++) = .{{0,200}}?{_OTHER_MODULE}(?:\.__dict__|\))? *+(?=\n)")
_WRITES = re.compile(
    r"setattr\(\s*+([^,\n]{0,200}+),"
    r"|(\b\w++|__module__\])(?:\.__dict__)?(?:\[.{0,200}?\] *+=(?!=)|\.(?:update|setdefault)\()"
)
_SETS_BY_NAME = re.compile(r"""setattr\([^,\n]{0,200}+,\s*+["'](\w++)["']""")
_SETS_ATTRIBUTE = re.compile(r"\.(\w++) = ")
_QUOTED = re.compile(r"""["']([\w.:]++)["']""")


class Words(NamedTuple):
    """The names in a package's code that could become those of a module. They lack leading underscores."""

    quoted: frozenset[str] = frozenset()  # in strings
    defined: frozenset[str] = frozenset()  # the further ones that are bound outside functions
    planted: frozenset[str] = frozenset()  # those that it sets on any object, by `setattr` or outside functions
    writers: frozenset[str] = (
        frozenset()
    )  # the functions, classes and import hooks that may fill a module that has them
    is_known: bool = False
    makes_modules: bool = True  # it may register a module that has no file

    def may_have(self, name: str, *, as_string: bool = False) -> bool:
        word = name.lstrip("_")
        return not self.is_known or word in self.quoted or (not as_string and word in self.defined)


class CompiledName(NamedTuple):
    """Whether an extension module has one name among its strings. It is asked for as `path:name`."""

    is_there: bool | None = None  # None if the module could make names that it does not spell out


def extract_words(contents: Contents) -> Words:
    """Search all the code but the tests."""
    quoted: set[str] = set()
    defined: set[str] = set()
    planted: set[str] = set()
    writers: set[str] = set()
    makes_modules = False

    def note_writer(name: str, definition: str) -> None:
        if _writes_to_another_module(definition):
            writers.add(name)
            planted.update(_QUOTED.findall(definition))  # a module may get the writer under another name

    for path, data in contents.files.read_files(path for path in contents.python_paths() if not is_test(path)):
        code = outline.without_prose(data)
        makes_modules = makes_modules or bool(_MAKES_MODULES.search(code))
        if "meta_path.append" in code or "meta_path.insert" in code:
            writers.add(basename(module_of(path)))
        if re.search(_OTHER_MODULE, code):
            outline.without_bodies(code, note_writer, of_classes=True)
        top = outline.without_bodies(code, lambda *_: None)
        defined.update(_DEFINED.findall(top))
        quoted.update(re.split("[.:]", ".".join(_QUOTED.findall(code))))
        planted.update(_SETS_BY_NAME.findall(code), _SETS_ATTRIBUTE.findall(top))
    strings, names, attributes = (frozenset(word.lstrip("_") for word in some) for some in (quoted, defined, planted))
    return Words(
        strings, names - strings, attributes, frozenset(writers), not contents.oversized_paths(), makes_modules
    )


def _writes_to_another_module(code: str) -> bool:
    if not re.search(_OTHER_MODULE, code):
        return False
    holders = set(_HOLDS_ONE.findall(code))
    targets = (one or other for one, other in _WRITES.findall(code))
    return any(target in holders or re.search(_OTHER_MODULE, target) for target in targets)


def extract_compiled(contents: Contents) -> CompiledName:
    """Search one module for one name."""
    path, _, name = contents.path.rpartition(":")
    text, has_all_names = _strings(contents._replace(path=path))  # type: ignore[arg-type]
    return CompiledName(name in text or (False if has_all_names and name.isascii() else None))


@lru_cache(maxsize=2)
def _strings(contents: Contents) -> tuple[Container[str], bool]:
    """A module's names, or a text that has them among others, and whether it can have no further ones."""
    path, module = contents.path, basename(module_path(contents.path))
    if contents.files.file_sizes()[path] > _MAX_BINARY_BYTES:
        return "", False
    with suppress(CorruptError), contents.files.open(path) as image:
        data = image.read(0, image.size).decode("latin-1")
        if not _CYTHON.search(data):
            # A linker keeps `size` as the end of `get_size`, and Rust joins its strings, so the whole text is searched.
            return data, _stands_alone(contents, data)
        if "from-import-*" in data or f"{module}.__getattr__\0" in data or not cython_modules(contents.package, [path]):
            return data, False
        if "\0__main__\0" in data:
            return frozenset(_C_STRING.findall(data)), True
        if (table := read_table(Startup(read_code(image)[0]))) is not None:
            # These strings lie end to end. Private functions are set apart, so that `_size` does not pass for `size`.
            functions = set(re.findall(rf"{re.escape(module)}\.(\w+)\0", data))
            for function in functions:
                is_whole = function.startswith("_") and table.count(function) == 1
                table = table.replace(function, "\0") if is_whole else table
            # The members of an enum with no name are C strings.
            return _Table(table, frozenset(functions).union(_C_STRING.findall(data))), True
    return "", False


def _stands_alone(contents: Contents, data: str) -> bool:
    """Whether a module makes itself. That of torch, and those of mypyc, leave it to a library of their package."""
    facts = contents.package.object(contents.path)
    if not isinstance(facts, SharedObject) or not ("PyModule_Create" in data or "PyModuleDef_Init" in data):
        return False
    shipped = {basename(path) for path in contents.package.listing.objects if not _VENDORED.search(path)}
    return "__mypyc" not in data and shipped.isdisjoint(map(basename, facts.needed))


@dataclass(frozen=True)
class _Table:
    rest: str
    whole: frozenset[str]

    def __contains__(self, name: object) -> bool:
        return name in self.whole or str(name) in self.rest
