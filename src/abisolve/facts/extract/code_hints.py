"""Scan a package's Python files for the libraries that they may open."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from abisolve.facts.extract.package_contents import Contents
from abisolve.model.object_names import has_object_suffix

_TEST_FILE = re.compile(r"(^|/)(tests?|testing|examples?|benchmarks?)/|(^|/)test_[^/]*$|_test\.py$")
# Comments and docstrings come first, so that a name in one of them is passed over.
_TOKEN = re.compile(r"""\#[^\n]*|\"\"\"[\s\S]*?\"\"\"|'''[\s\S]*?'''|"((?:[^"\\\n]|\\.)*+)"|'((?:[^'\\\n]|\\.)*+)'""")
# A search for one word, or for a pattern that starts with one, is many times as fast as that for alternatives.
_LOADERS = ("CDLL", "cdll", "PyDLL", "LoadLibrary", "dlopen", "ExtensionFileLoader")
_CUSTOM_LOADER = re.compile(r"load\w*_(?:lib|dll|so\b|ext)")
_WALKS_FOLDER = re.compile(r"listdir|iterdir|scandir|os\.walk")
_PLACEHOLDER = re.compile(r"\{[^{}]*\}|%[sd]")
_NAME = re.compile(r"[\w.+*-]{2,100}")
_ANY_OBJECT = re.compile(r"(lib)?\*+\.(?:so|dylib|dll)[.*]*")
ADDS_DLL_FOLDER = re.compile(r"add_dll_directory|AddDllDirectory|SetDllDirectory")
_DELVEWHEEL = re.compile(r"(?s)# start delvewheel patch.*?# end delvewheel patch")
_WHOLE_NAME = re.compile(r"lib[\w.+-]+\.(?:so[.\d]*|dylib)")
_TOO_GENERAL = re.compile(r"(lib)?[*._-]*(so|dll|dylib|pyd)?[*.\d]*")
_IMPORT = re.compile(r"\n[ \t]*+(?:import|from)[ \t]+(\w+)")


class CodeHints(NamedTuple):
    """What a package's Python code says about loading, found without running it."""

    names: frozenset[str] = frozenset()  # strings that may name a library; they can hold `*`
    global_names: frozenset[str] = frozenset()  # those from files that mention RTLD_GLOBAL
    global_modules: bool = False  # it passes RTLD_GLOBAL to sys.setdlopenflags
    imports: frozenset[str] = frozenset()  # top-level modules
    globs: frozenset[str] = frozenset()  # the names whose `*` is a real wildcard, and not a format string's placeholder
    global_by_variable: bool = False  # a line uses RTLD_GLOBAL, and does not spell out the library
    adds_dll_folders: bool = False  # other than the one that delvewheel adds


def opens_libraries(text: str) -> bool:
    """Whether Python code seems to call a loader, such as `ctypes.CDLL`."""
    return any(word in text for word in _LOADERS) or bool(_CUSTOM_LOADER.search(text))


def strings_in(text: str) -> set[str]:
    """The strings in Python code, without its docstrings."""
    return {match[1] or match[2] or "" for match in _TOKEN.finditer(text)}


def library_names(strings: Iterable[str], path: str, *, loader: bool) -> Iterator[str]:
    """The strings that may name a library.

    In a file that calls a loader any word may: torchvision opens `image.so` by the string "image".
    """
    for string in strings:
        name = _PLACEHOLDER.sub("*", string).replace("\\", "/").rpartition("/")[2]
        if not _NAME.fullmatch(name):
            continue
        if loader and "*" in string and _ANY_OBJECT.fullmatch(name):
            # Every library in a folder, which is taken to be near the file that says so.
            yield from (posixpath.join(posixpath.dirname(path), folder, name) for folder in ("", "lib"))
        elif not _TOO_GENERAL.fullmatch(name) and (loader or name.startswith("lib") or has_object_suffix(name)):
            yield name


def _is_global_by_variable(line: str) -> bool:
    """Whether a line of code uses RTLD_GLOBAL, and does not spell out the library."""
    return "RTLD_GLOBAL" in line and not any(_WHOLE_NAME.fullmatch(posixpath.basename(s)) for s in strings_in(line))


def extract(contents: Contents) -> CodeHints:
    """Scan all of a package's Python files but its tests and examples."""
    names: set[str] = set()
    global_names: set[str] = set()
    imports: set[str] = set()
    globs: set[str] = set()
    global_modules = by_variable = adds_folders = False
    if any(not _TEST_FILE.search(path) for path in contents.oversized_paths()):
        names |= contents.object_names()
    for path, data in contents.files.read_files(p for p in contents.python_paths() if not _TEST_FILE.search(p)):
        text = data.decode("utf-8", "replace")
        imports.update(_IMPORT.findall("\n" + text))
        loader = opens_libraries(text)
        if "Dll" in text or "_dll" in text:
            code = _TOKEN.sub(lambda token: token[1] or token[2] or "", _DELVEWHEEL.sub("", text))  # with no comments
            adds_folders |= bool(ADDS_DLL_FOLDER.search(code))
        if not loader and not has_object_suffix(text) and '"lib' not in text and "'lib" not in text:
            continue
        strings = strings_in(text)
        if loader and _WALKS_FOLDER.search(text):
            strings = {f"*{string}*" if string in (".so", ".dylib", ".dll") else string for string in strings}
        found = set(library_names(strings, path, loader=loader))
        names |= found
        globs.update(library_names((string for string in strings if "*" in string), path, loader=loader))
        if "RTLD_GLOBAL" in text and "RTLD_GLOBAL" in _TOKEN.sub("", text):
            by_variable |= any(map(_is_global_by_variable, text.splitlines()))
            global_names |= found
            global_modules |= "setdlopenflags" in text
    return CodeHints(
        frozenset(names),
        frozenset(global_names),
        global_modules,
        frozenset(imports),
        frozenset(globs),
        by_variable,
        adds_folders,
    )
