"""Parse and match the names of shared libraries, extension modules and symbols."""

import re
from collections.abc import Collection
from fnmatch import translate
from functools import lru_cache

MODULE_SUFFIXES = (".so", ".pyd")
OBJECT_SUFFIXES = (".so", ".dylib", ".pyd", ".dll")
_WINDOWS_SUFFIXES = (".dll", ".pyd", ".drv", ".cpl", ".ocx", ".exe")
_MODULE_TAG = re.compile(
    r"\.(?:abi3t?|cpython-\d+\w*|pypy\d+|graalpy\w+)(?:-[\w-]+)?\.so$|\.(?:cp|pypy)\d+t?-[\w-]+\.pyd$"
)
_STEMS = (
    re.compile(r"(.+?)(?:[-.][0-9a-f]{8})*(?:[-.]\d+(?:\.\d+)*)?\.(?:so|dylib)(?:[.-].*)?"),
    re.compile(r"(.+?)(?:[-._]\d+)*(?:-[0-9a-f]{32})*\.(?:dll|pyd)"),
)
_SUFFIX = re.compile(r"\.(?:so.*|dylib|pyd|dll)$", re.IGNORECASE)
MUSL_LIBRARY = "libc.so"
STANDARD_CXX_LIBRARY = "libstdc++.so.6"
_STANDARD_CXX = re.compile(r"(?!.*I[PRK]*N?\d)(?:_Z(?:T[VISTC])?(?:NK?)?S[tsaiod]|__cxa_)")
_CXX_SCOPE = re.compile(r"_Z(?:T[VIST]|GV|Thn?\d+_)?Z?N[KVRO]*(\d{1,3})")
_C_PREFIX = re.compile(r"_*(?:[A-Za-z0-9]+_|[a-z]{2,}(?=[A-Z]))")


def basename(path: str) -> str:
    return path.rpartition("/")[2]


def library_name(path: str) -> str:
    """The name of a library's file, from its path or from how an object asks for it. A DLL's is in small letters."""
    name = basename(path)
    return name.lower() if name[-4:].lower() in _WINDOWS_SUFFIXES else name


@lru_cache(maxsize=8192)
def stem(path: str) -> str:
    """A library's name without its version, or the hash that auditwheel or delvewheel adds."""
    name = library_name(path)
    return next((match[1] for pattern in _STEMS if (match := pattern.fullmatch(name))), name)


def unhashed(soname: str) -> str:
    """A soname without the hash of a vendored copy: `libcudart-9335f6a2.so.12` gives `libcudart.so.12`."""
    return re.sub(r"(?:[-.][0-9a-f]{8})+(?=[.\d]*\.so)|(?:-[0-9a-f]{32})+(?=\.dll$)", "", soname)


def has_object_suffix(text: str) -> bool:
    """Whether a text holds the suffix of a shared object of any system."""
    return any(suffix in text for suffix in OBJECT_SUFFIXES)


def module_tag(path: str) -> str | None:
    """The suffix that ties an extension module to some interpreters, such as `.abi3.so`."""
    match = _MODULE_TAG.search(path)
    return match[0] if match else None


def is_foreign(path: str, suffixes: Collection[str]) -> bool:
    """Whether a file is an extension module for another interpreter. `suffixes` are those that ours imports."""
    tag = module_tag(path)
    return tag is not None and tag not in suffixes


def module_path(path: str) -> str:
    """A module's path without its suffix: `torch/_C.abi3.so` gives `torch/_C`."""
    return path.removesuffix(module_tag(path) or (".pyd" if path.endswith(".pyd") else ".so"))


@lru_cache(maxsize=1024)
def _pattern(globs: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(translate(re.sub(r"\*+", "*", glob)) for glob in globs))


def matches(text: str, globs: tuple[str, ...]) -> bool:
    """Whether a text fits any of some shell patterns, in which `*` also crosses slashes."""
    return bool(globs) and bool(_pattern(globs).match(text))


def is_named(path: str, names: Collection[str], *, in_full: bool = False) -> bool:
    """Whether a shared object is among `names`, which are strings and glob patterns from a package's code.

    Code may add the `lib` and the suffix itself. With `in_full`, a bare word is not taken as a name.
    """
    name, short = basename(path), _SUFFIX.sub("", basename(module_path(path)))
    spellings = {name, f"{short}.", short, short.removeprefix("lib")}
    if ".so" in name:
        spellings.add(f"{short}.so")
    if in_full:
        spellings = {spelling for spelling in spellings if spelling.startswith("lib") or has_object_suffix(spelling)}
    if not spellings.isdisjoint(names) or any(text.endswith(f".{short}") and "_" in short for text in names):
        return True
    folder = path.rpartition("/")[0]
    for glob in names:
        if "*" not in glob:
            continue
        glob_folder, _, pattern = glob.rpartition("/")
        if glob_folder:
            if glob_folder == folder and matches(name, (pattern,)):
                return True
        elif _is_specific(glob) and any(matches(spelling, (glob,)) for spelling in spellings):
            return True
    if not in_full and _is_joined(short, names):
        return True
    return any(_is_filled_in(glob, spelling, names) for glob in names if "*" in glob for spelling in spellings)


def _is_joined(name: str, names: Collection[str]) -> bool:
    """Whether a name is two of the code's strings that meet at an underscore, as in f"{library}_{device}"."""
    halves = ((name[:at], name[at:]) for at in range(1, len(name)) if name[at] == "_")
    return any(start in names and (end in names or end.removeprefix("_") in names) for start, end in halves)


def _is_filled_in(glob: str, spelling: str, names: Collection[str]) -> bool:
    """Whether a name is a format string with another of the code's strings in its one placeholder.

    torch-scatter opens `_version_cpu.so` by f"{library}_cpu", in a loop over "_version" and others.
    """
    start, _, end = glob.partition("*")
    fits = bool(start or end) and spelling.startswith(start) and spelling.endswith(end)
    return fits and spelling[len(start) : len(spelling) - len(end)] in names


def _is_specific(glob: str) -> bool:
    """Whether a pattern has enough literal text to name libraries.

    A format string such as "{}_{}s" must not pass for a pattern of library names.
    """
    literal = re.sub(r"^lib|\.(?:so|dylib|pyd|dll)|[*.]", "", glob)
    return len(literal) >= (2 if has_object_suffix(glob) or glob.startswith("lib") else 8)


def namespace_prefixes(symbol: str) -> tuple[str, ...]:
    """The prefixes that a symbol shares with the rest of its library: its outermost C++ namespace, or its C prefix."""
    if symbol.startswith("_Z"):
        match = _CXX_SCOPE.match(symbol)
        if not match:
            return ()
        scope = match[1] + symbol[match.end() : match.end() + int(match[1])]
        return f"_ZN{scope}", f"_ZNK{scope}"
    match = _C_PREFIX.match(symbol)
    return (match[0],) if match and match.end() < len(symbol.partition("@")[0]) else ()


def is_standard_cxx(symbol: str) -> bool:
    """Whether a symbol belongs to the C++ standard library, and is no template for another library's type."""
    return bool(_STANDARD_CXX.match(symbol))


def qualified_name(symbol: str) -> str:
    """A mangled name without its template arguments, ABI tags and parameters. Empty if it is not mangled."""
    match = re.match(r"_Z(?:N[KVRO]*)?(?=\d)", symbol)
    end = match.end() if match else 0
    while end and (length := re.match(r"\d{1,4}", symbol[end:])):
        end += length.end() + int(length[0])
    return symbol[:end]


def is_same_object(one: str, other: str) -> bool:
    """Whether two paths, from two releases of a package, are the same object but for its version, hash or tag."""
    folder, other_folder = one.rpartition("/")[0], other.rpartition("/")[0]
    return folder == other_folder and (stem(one) == stem(other) or module_path(one) == module_path(other))
