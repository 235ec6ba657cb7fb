"""Whether an sdist or a source tree is pure Python, so that there is nothing in it to link. Nothing is run."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from abisolve.formats.archives.byte_source import ByteSource
from abisolve.formats.archives.sdist import sdist_files

_File = tuple[str, Callable[[], bytes]]  # a path from the project's root, and what reads that file

_NATIVE_FILE = re.compile(
    r".*\.(c|cc|cpp|cxx|cu|f|f90|go|m|mm|nim|pyx|rs|zig|a|dll|dylib|pyd|so(\.[\d.]+)?)|\.gitmodules", re.IGNORECASE
)
_NOT_INSTALLED = re.compile(r"(^|/)(tests?|testing|docs?|examples?|benchmarks?)/")
_BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "hatch_build.py", "pdm_build.py", "build.py")
_MAX_BUILD_FILE = 1 << 20
_BACKEND = re.compile(rb"""build-backend\s*=\s*["']([\w.]+)""")
# These compile nothing unless a build file tells them to.
_PLAIN_BACKENDS = (b"setuptools.build_meta", b"flit_core", b"flit.", b"hatchling", b"poetry", b"pdm", b"uv_build")
# The words with which a build file compiles something, or fetches what was compiled elsewhere.
_BUILDS_NATIVE_CODE = re.compile(
    rb"ext.modules|Extension\(|cffi.modules|rust.extensions|build_ext|build_clib|cythonize|hooks\.cython|mypyc|nuitka"
    rb"|is.pure|pure_python|infer_tag|urlopen|urlretrieve|requests\.get|\"pip\"|'pip'"
)
# The words with which a setup.py goes on without its extensions if they do not compile, as MarkupSafe's does.
_COMPILES_IF_IT_CAN = re.compile(
    rb"CCompilerError|\boptional\s*=\s*(?:True|not )|"
    # Or it catches whatever the compiler raises, and raises nothing, as Tornado's does.
    rb"(?:\.build_extensions?|build_ext\.run|super\(\)\.run)\(.*\)"
    rb"\s*\n([ \t]+)except(?: Exception(?: as \w+)?)?:\s*?\n"
    rb"(?!(?:\1[ \t]+\S.*\n|[ \t\r]*\n)*?[ \t]*(?:raise|sys\.exit)\b)"
)


def needs_compiler(source: ByteSource, filename: str) -> bool:
    """Whether an sdist cannot be installed unless its native code compiles."""
    setup = next(
        (read() for path, _, read in sdist_files(source, filename, _MAX_BUILD_FILE) if path == "setup.py"), b""
    )
    return not (_COMPILES_IF_IT_CAN.search(setup) or is_pure_sdist(source, filename))


def is_pure_sdist(source: ByteSource, filename: str) -> bool:
    return _is_pure((path, read) for path, _, read in sdist_files(source, filename, _MAX_BUILD_FILE))


def is_pure_folder(folder: Path) -> bool:
    return _is_pure(_files_in(folder))


def _is_pure(files: Iterable[_File]) -> bool:
    """Whether there is a build file, and no sign of native code. In doubt, the answer is no."""
    has_build_file = False
    for path, read in files:
        if _NATIVE_FILE.fullmatch(path) and not _NOT_INSTALLED.search(path):
            return False
        if path in _BUILD_FILES:
            has_build_file, text = True, read()
            backend = _BACKEND.search(text)
            if backend and not backend[1].startswith(_PLAIN_BACKENDS):
                return False
            # A pyproject.toml names pip among the tools to develop with, and cannot run it.
            if _BUILDS_NATIVE_CODE.search(text if path.endswith(".py") else re.sub(rb"""["']pip["']""", b"", text)):
                return False
    return has_build_file


def _files_in(folder: Path) -> Iterator[_File]:
    """A source tree's files, without hidden folders, environments and node_modules."""
    for place, folders, names in os.walk(folder):
        if "pyvenv.cfg" in names or "conda-meta" in folders:
            folders.clear()
            continue
        folders[:] = [name for name in folders if not name.startswith(".") and name != "node_modules"]
        for path in (Path(place, name) for name in names):
            yield path.relative_to(folder).as_posix(), path.read_bytes
