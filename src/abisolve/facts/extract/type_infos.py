"""Find C++ classes by their `type_info` objects. A class is named by that object's symbol, or as MSVC names it."""

import re

from abisolve.formats.binary.mapped_object import MappedObject

SYMBOL_PREFIX = "_ZTI"
_COMMON_SCOPES = ("pybind11", "nanobind", "std", "__gnu_cxx", "__cxxabiv1")
_MSVC_NAME = re.compile(r"\.\?A[UV]((?:\w+@)+)@")  # `.?AVShape@shapes@@`
_MAX_NAME = 256
_POINTER_BYTES = 8


def qualified_parts(symbol: str) -> list[str]:
    """A class's namespaces, and then its name. Empty for a template, and for a class of std or a binding library."""
    parts: list[str] = []
    if match := _MSVC_NAME.fullmatch(symbol):
        parts = match[1].split("@")[-2::-1]
    else:
        rest = symbol.removeprefix(SYMBOL_PREFIX).removeprefix("N")
        while match := re.match(r"[1-9]\d{0,3}", rest):
            end = match.end() + int(match[0])
            parts.append(rest[match.end() : end])
            rest = rest[end:]
        if rest not in ("", "E"):
            return []
    return [] if parts and parts[0] in _COMMON_SCOPES else parts


def class_name(symbol: str) -> str:
    """The last of `qualified_parts`, or nothing."""
    return "".join(qualified_parts(symbol)[-1:])


def class_at(mapped: MappedObject, address: int) -> str:
    """The class whose `type_info` lies at an address, or nothing.

    Each starts with a pointer to virtual functions. GCC and Clang then point to the name. MSVC has a spare word, and
    then the name itself.
    """
    if (name := mapped.pointers.get(address + _POINTER_BYTES)) is not None:
        symbol = SYMBOL_PREFIX + (mapped.string(name, _MAX_NAME) or "")
    elif mapped.format == "pe" and address in mapped.pointers:
        symbol = mapped.string(address + 2 * _POINTER_BYTES, _MAX_NAME) or ""
        symbol = symbol if _MSVC_NAME.fullmatch(symbol) else ""
    else:
        return ""
    return symbol if class_name(symbol) else ""
