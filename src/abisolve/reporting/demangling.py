"""C++ symbols as source code spells them, from the names of GCC, Clang and MSVC."""

import re
from collections.abc import Iterator

_STRING = re.compile(r"std::(?:__cxx11::)?basic_string<char, std::char_traits<char>, std::allocator<char> ?>")
_CONVENTION = re.compile(r"__(?:cdecl|stdcall|thiscall|fastcall|vectorcall|clrcall) ?")
_POINTER = re.compile(r"\((?:__\w+ )?[*&]")
_MSVC_NOISE = re.compile(r"\b(?:class|struct|union|enum) | __ptr64\b|(?<=\()void(?=\))")
_BY_ORDINAL = re.compile(r"(.+)#(\d+)")


def is_mangled(symbol: str) -> bool:
    """Whether a symbol is a C++ name. MSVC's start with `?`, and all others with `_Z`."""
    return symbol.startswith(("_Z", "?"))


def unversioned(symbol: str) -> str:
    """A symbol without the `@version` that ELF adds. In MSVC's names the `@` separates scopes."""
    return symbol if symbol.startswith("?") else symbol.partition("@")[0]


def demangled(symbol: str) -> str:
    """A symbol as C++ source spells it, or as it is if it is not mangled."""
    if match := _BY_ORDINAL.fullmatch(symbol):
        return f"ordinal {match[2]} of {match[1]}"
    name = unversioned(symbol)
    if not is_mangled(name):
        return symbol
    import pycxxfilt  # imported late, since most runs show no C++ symbol

    try:
        text = pycxxfilt.demangle(name) or name
    except ValueError:
        return symbol
    if name.startswith("?"):
        text = without_declaration(text)
    return _STRING.sub("std::string", text.replace("std::__1::", "std::")) + symbol.removeprefix(name)


def without_declaration(text: str) -> str:
    """A declaration as MSVC's tools print it, cut down to the name and parameters that other demanglers give.

    `public: class at::Tensor __cdecl at::Tensor::t(void) const` gives `at::Tensor::t() const`.
    """
    outermost = list(_outermost(text))
    for at, following in zip(outermost, [*outermost[1:], len(text)], strict=True):
        if convention := _CONVENTION.match(text, at):
            return _plain(text[convention.end() :])
        # A name stands inside the type of a pointer to a function, as in `void (__cdecl *hook)(int)`.
        if pointer := _POINTER.match(text, at):
            return without_declaration(text[pointer.end() : following])
    # It is a variable or a table, whose name follows its type.
    return _plain(text[max((at + 1 for at in outermost if text[at] in " *&"), default=0) :])


def _plain(text: str) -> str:
    return _CONVENTION.sub("", _MSVC_NOISE.sub("", text))


def _outermost(text: str) -> Iterator[int]:
    """The positions that lie between no brackets, and between no quotes such as those of `vftable'."""
    depth = 0
    for position, character in enumerate(text):
        depth -= character in ">)}'"
        if depth == 0:
            yield position
        depth += character in "<({`"
