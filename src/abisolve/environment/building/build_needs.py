"""The modules, headers and projects that a source's files mention for its build. Nothing is run to learn them."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from abisolve.environment.building.build_system import stated_build_system
from abisolve.model.facts import MAX_SOURCE_BYTES

_SCRIPTS = ("setup.py", "build.py", "hatch_build.py", "pdm_build.py")
_RECIPES = ("CMakeLists.txt", ".cmake", "meson.build")  # these run Python to ask where a package is
_CYTHON = (".pyx", ".pxd", ".pxi", ".pyx.in", ".pyx.tp")
_COMPILED = (".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hh", ".hpp", ".hip", ".mm")
_NOT_BUILT = {"test", "tests", "doc", "docs", "examples", "benchmarks", "third_party", ".git"}
_IMPORT = r"(?:from[ \t]+([\w.]+)[ \t]+{0}\b|{0}[ \t]+((?:[\w.]+(?: as \w+)?, *)*[\w.]+))"
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*[<"](\w+)/', re.MULTILINE)


class BuildNeeds(NamedTuple):
    """What a build may use. All but `declared` are top-level names."""

    declared: list[str]  # the requirements in `[build-system]`
    imports: list[str]  # by its scripts, under any condition
    sure_imports: list[str]  # by its setup.py, under none
    cimports: list[str]
    includes: list[str]  # the first folder of each header, as `numpy` is of numpy/arrayobject.h


def read_needs(project: Path) -> BuildNeeds:
    """The needs of the project in a folder."""
    imports: set[str] = set()
    cimports: set[str] = set()
    includes: set[str] = set()
    declared, backend, backend_path = stated_build_system(project)
    backend = backend.partition(":")[0].replace(".", "/")
    scripts = [project / name for name in _SCRIPTS]
    scripts += [project / folder / f"{backend}.py" for folder in backend_path]
    for script in scripts:  # and the helpers beside them
        modules = _modules(_text(script), "import", r"(?:^|[:;])[ \t]*")
        imports |= modules
        helpers = (project / f"{module.replace('.', '/')}.py" for module in modules if not module.startswith("."))
        scripts += [path for path in helpers if path not in scripts and path.is_file()]
    for path in _files(project):
        if path.name.endswith(_RECIPES):
            imports |= _modules(_text(path), "import", r"\b")
        elif path.name.endswith(_CYTHON):
            cimports |= _modules(_text(path), "cimport", r"^[ \t]*")
        elif path.name.endswith(_COMPILED):
            includes.update(_INCLUDE.findall(_text(path)))
    found = imports, _modules(_text(project / "setup.py"), "import", "^"), cimports, includes
    return BuildNeeds(declared, *(sorted({name.partition(".")[0] for name in one} - {""}) for one in found))


def _modules(text: str, keyword: str, start: str) -> set[str]:
    statements = re.findall(start + _IMPORT.format(keyword), text, re.MULTILINE)
    return {name.split()[0] for source, names in statements for name in (source or names).split(",")}


def _files(project: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(project):
        folders[:] = [name for name in folders if name not in _NOT_BUILT]
        yield from (Path(folder, name) for name in names)


def _text(path: Path) -> str:
    with suppress(OSError):
        if path.is_file() and path.stat().st_size <= MAX_SOURCE_BYTES:
            return path.read_text(encoding="utf-8-sig", errors="replace")
    return ""
