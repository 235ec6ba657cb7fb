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
from abisolve.formats.binary.machine_code import read_code
from abisolve.model.errors import CorruptError
from abisolve.model.object_names import basename, module_path

_MAX_BINARY_BYTES = 64 << 20
_DEFINED = re.compile(r"\n[ \t]*+(?:def |class |(?=\w++[ \t]*+[=:,]))(\w+)")
_C_STRING = re.compile(r"\b\w++(?=\0)", re.ASCII)
_MAKES_MODULES = re.compile(r"sys\.(?:meta_path|modules(?:\[(?!__name__\]).*\] *=(?!=)|\.(?:update|setdefault)))")
_HOLDS_GLOBALS = re.compile(r"\n[ \t]*+(\w++) = .*\.f_globals *\n")
_QUOTED = re.compile(r"""["']([\w.:]++)["']""")


class Words(NamedTuple):
    """The names that a package's code defines outside functions, or has as strings. They lack leading underscores."""

    words: frozenset[str] = frozenset()
    is_known: bool = False
    makes_modules: bool = True  # it may register a module that has no file
    writes_to_callers: bool = True  # one of its functions may bind names in the module that calls it

    def may_have(self, name: str) -> bool:
        return not self.is_known or name.lstrip("_") in self.words


class CompiledName(NamedTuple):
    """Whether an extension module has one name among its strings. It is asked for as `path:name`."""

    is_there: bool | None = None  # None if the module could make names that it does not spell out


def extract_words(contents: Contents) -> Words:
    """Search all the code but the tests."""
    found: set[str] = set()
    makes_modules = writes_to_callers = False
    for _, data in contents.files.read_files(path for path in contents.python_paths() if not is_test(path)):
        code = outline.without_prose(data)
        makes_modules = makes_modules or bool(_MAKES_MODULES.search(code))
        writes_to_callers = writes_to_callers or ("f_globals" in code and _writes_to_a_frame(code))
        found.update(_DEFINED.findall(outline.without_bodies(code, lambda *_: None)))
        found.update(re.split("[.:]", ".".join(_QUOTED.findall(code))))
    return Words(
        frozenset(word.lstrip("_") for word in found), not contents.oversized_paths(), makes_modules, writes_to_callers
    )


def _writes_to_a_frame(code: str) -> bool:
    holders = "|".join({"f_globals", *_HOLDS_GLOBALS.findall(code)})
    return bool(re.search(rf"\b(?:{holders})(?:\[.*\] *=(?!=)|\.(?:update|setdefault)\()", code))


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
        if "_cython_" not in data:
            return data, True  # a linker keeps `size` as the end of `get_size`, and Rust joins its strings
        is_open = "from-import-*" in data or f"{module}.__getattr__\0" in data
        if is_open or not cython_modules(contents.package, [path]):
            return data, False
        if "\0__main__\0" in data:
            return frozenset(_C_STRING.findall(data)), True
        if (table := read_table(Startup(read_code(image)[0]))) is not None:
            # These strings lie end to end. Private functions are set apart, so that `_size` does not pass for `size`.
            functions = set(re.findall(rf"{re.escape(module)}\.(\w+)\0", data))
            for function in functions:
                is_whole = function.startswith("_") and table.count(function) == 1
                table = table.replace(function, "\0") if is_whole else table
            return _Table(table, frozenset(functions)), True
    return "", False


@dataclass(frozen=True)
class _Table:
    rest: str
    functions: frozenset[str]

    def __contains__(self, name: object) -> bool:
        return name in self.functions or str(name) in self.rest
