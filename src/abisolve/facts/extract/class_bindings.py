"""Which registry of C++ types a pybind11 or nanobind module uses, and which base classes it looks for there.

A class is found by its `type_info` object. It is named by that object's symbol, or as MSVC names it.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import reduce
from typing import NamedTuple

from abisolve.facts.extract.package_contents import Contents
from abisolve.formats.binary.machine_code import has_readable_code, read_code
from abisolve.formats.binary.machine_code.code_reader import MachineCode
from abisolve.formats.binary.mapped_object import MappedObject
from abisolve.model.errors import CorruptError
from abisolve.model.facts import SharedObject
from abisolve.model.package import Package

# The parts of the C API with which pybind11 and nanobind set up their registries.
_API_IMPORTS = (
    frozenset({"PyCapsule_New", "PyInstanceMethod_New"}),
    frozenset({"PyCapsule_New", "PyInterpreterState_GetDict"}),
)
_PYBIND11_TAG = re.compile(rb"__pybind11_internals_(v\w{1,200}?)__\0")
_NANOBIND_KEY = b"__nb_internals_%s_%s__\0"
_NANOBIND_TAG = re.compile(rb"\0((?:v\d+|nanobind)(?:_dev\d+)?_(?:gcc|clang|system|msvc|mingw)\w{0,200})(?=\0)")
_MAX_FUNCTIONS = 256
_MAX_WRAPPER_BYTES = 64

_SYMBOL_PREFIX = "_ZTI"
_COMMON_SCOPES = ("pybind11", "nanobind", "std", "__gnu_cxx", "__cxxabiv1")
_MSVC_NAME = re.compile(r"\.\?A[UV]((?:\w+@)+)@")  # `.?AVShape@shapes@@`
_MAX_NAME = 256
_POINTER_BYTES = 8


class _Library(NamedTuple):
    """How to find the function of a binding library that looks a base class up."""

    message: str  # the error message in that function
    max_bytes: int  # a longer function has the look-up inlined, and uses many classes for other purposes
    lead: int  # the most bytes of code between taking a type and passing it on


_ADD_BASE = _Library("referenced unknown base type", 4096, 48)
_NB_TYPE_NEW = _Library("nanobind: type '%s' was already registered", 16384, 256)


class ClassBindings(NamedTuple):
    """What one module says of its C++ classes."""

    registries: frozenset[str] = frozenset()  # modules see one another's classes only under the same tag
    bases: frozenset[str] = frozenset()  # the classes that it names as the base of one that it binds
    named: frozenset[str] = frozenset()  # the classes whose name it has as a string, and so may bind itself
    unlisted: frozenset[str] = frozenset()  # a DLL's classes, which are in none of its tables of symbols


def is_binding(package: Package, path: str) -> bool:
    """Whether an object seems to be a pybind11 or nanobind module whose code can be read."""
    facts = package.object(path)
    if not isinstance(facts, SharedObject) or not facts.modules or not has_readable_code(facts):
        return False
    return not all(facts.imports.without(names) for names in _API_IMPORTS)


def is_binding_dll(package: Package, path: str) -> bool:
    """Whether an object is such a module for Windows. Only its code tells which classes it has."""
    facts = package.object(path)
    return isinstance(facts, SharedObject) and facts.format == "pe" and is_binding(package, path)


def dynamic_classes(package: Package, path: str) -> set[str]:
    """The classes in the dynamic symbols of a pybind11 or nanobind module. Any other object has none."""
    facts = package.object(path)
    if not (isinstance(facts, SharedObject) and is_binding(package, path)):
        return set()
    # A class with a virtual function in some library has its `type_info` there.
    symbols = (*facts.exports.starting_with(_SYMBOL_PREFIX), *facts.imports.starting_with(_SYMBOL_PREFIX))
    return {symbol for symbol, _ in symbols if class_name(symbol)}


def modules(package: Package) -> Iterable[str]:
    """The modules that could share a class with another package."""
    return [path for path in package.listing.objects if is_binding_dll(package, path) or dynamic_classes(package, path)]


def extract(contents: Contents) -> ClassBindings:
    with suppress(CorruptError), contents.files.open(contents.path) as image:
        classes = dynamic_classes(contents.package, contents.path)
        return reduce(_merge_slices, (_read(code, classes) for code in read_code(image)))
    return ClassBindings()


def _merge_slices(one: ClassBindings, other: ClassBindings) -> ClassBindings:
    """What is certain of a universal module on each of two machines."""
    return ClassBindings(one.registries | other.registries, one.bases & other.bases, one.named & other.named)


def _read(code: MachineCode, classes: set[str]) -> ClassBindings:
    mapped = code.mapped
    is_nanobind = any(_NANOBIND_KEY in data for _, data in mapped.constants())
    pattern, library = (_NANOBIND_TAG, _NB_TYPE_NEW) if is_nanobind else (_PYBIND11_TAG, _ADD_BASE)
    tags = {tag.decode() for _, data in mapped.constants() for tag in pattern.findall(data)}
    loads = [load for span in mapped.code() for load in code.addresses_in(span)]
    targets = {*(target for _, target in loads), *mapped.pointers.values()}
    strings = {target: mapped.string(target, 256) or "" for target in targets}
    with_message = {mapped.function_at(place) for place, target in loads if library.message in strings[target]}
    words = set(strings.values())
    type_infos = {target: symbol for target in targets if (symbol := _class_at(mapped, target))}
    unlisted = set()
    if mapped.format == "pe":
        # Two unrelated classes could have the same name, were it not for their namespaces.
        classes = unlisted = {symbol for symbol in type_infos.values() if len(_qualified_parts(symbol)) > 1}
    named = frozenset(symbol for symbol in classes if class_name(symbol) in words)
    # Code takes a `type_info` by its address or, if another object could have it, from a slot that the loader fills.
    uses = [(place, type_infos[target]) for place, target in loads if target in type_infos]
    slots = (load for span in mapped.code() for load in code.slot_loads_in(span))
    uses += [(place, mapped.symbol_slots[slot]) for place, slot in slots if slot in mapped.symbol_slots]
    uses = [(place, symbol) for place, symbol in uses if symbol in classes and symbol not in named]
    bases = _bases(code, library, uses, list(with_message)[:_MAX_FUNCTIONS])
    return ClassBindings(frozenset(tags), frozenset(bases), named, frozenset(unlisted))


def _bases(
    code: MachineCode, library: _Library, uses: list[tuple[int, str]], with_message: list[range]
) -> Iterator[str]:
    """The classes that are passed to the look-up of a base, or that a copy of it takes as a constant.

    `uses` are the places at which the code takes each class. `with_message` are the functions that hold the
    look-up's error message, which a compiler may have split off as a cold part.
    """
    mapped = code.mapped
    known: dict[range, bool] = {}

    def is_look_up(function: range) -> bool:
        if function not in known:
            span = function if len(known) < _MAX_FUNCTIONS else range(0)
            reached = [function.start, *(target for _, target in code.jumps_in(span))]
            if len(span) < _MAX_WRAPPER_BYTES:
                reached += [target for _, target in code.calls_in(span)]
            is_reached = any(at in holder for holder in with_message for at in reached)
            known[function] = is_reached and 0 < len(span) < library.max_bytes
        return known[function]

    for place, symbol in uses:
        callees = (mapped.function_at(target) for _, target in code.calls_in(range(place, place + library.lead)))
        if any(map(is_look_up, [mapped.function_at(place), next(callees, range(0))])):
            yield symbol


def _qualified_parts(symbol: str) -> list[str]:
    """A class's namespaces, and then its name. Empty for a template, and for a class of std or a binding library."""
    parts: list[str] = []
    if match := _MSVC_NAME.fullmatch(symbol):
        parts = match[1].split("@")[-2::-1]
    else:
        rest = symbol.removeprefix(_SYMBOL_PREFIX).removeprefix("N")
        while match := re.match(r"[1-9]\d{0,3}", rest):
            end = match.end() + int(match[0])
            parts.append(rest[match.end() : end])
            rest = rest[end:]
        if rest not in ("", "E"):
            return []
    return [] if parts and parts[0] in _COMMON_SCOPES else parts


def class_name(symbol: str) -> str:
    """A class's name without its namespaces. Empty for a template, and for a class of std or a binding library."""
    return "".join(_qualified_parts(symbol)[-1:])


def _class_at(mapped: MappedObject, address: int) -> str:
    """The class whose `type_info` lies at an address, or nothing.

    Each starts with a pointer to virtual functions. GCC and Clang then point to the name. MSVC has a spare word, and
    then the name itself.
    """
    if (name := mapped.pointers.get(address + _POINTER_BYTES)) is not None:
        symbol = _SYMBOL_PREFIX + (mapped.string(name, _MAX_NAME) or "")
    elif mapped.format == "pe" and address in mapped.pointers:
        symbol = mapped.string(address + 2 * _POINTER_BYTES, _MAX_NAME) or ""
        symbol = symbol if _MSVC_NAME.fullmatch(symbol) else ""
    else:
        return ""
    return symbol if class_name(symbol) else ""
