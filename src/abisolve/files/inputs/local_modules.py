"""The user's own modules, which an import in their code finds before those of any package."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from abisolve.facts.extract.syntax import outline
from abisolve.util.caching import cached_method

_MODULE_SUFFIXES = (".py", ".pyx", ".so", ".pyd")


class LocalModules:
    """The modules beside some scripts and above them, up to the current folder or else to one of `tops`."""

    def __init__(self, tops: Iterable[str]) -> None:
        self._tops = [Path.cwd(), *(Path(os.path.abspath(top)) for top in tops)]

    def shadows(self, path: str) -> frozenset[str]:
        """The modules that a file finds first. A bare folder is none of them: any package of its name wins."""
        file = Path(os.path.abspath(path))
        found = {name for folder in self._search_path(file) for name, has_code in self._names(folder) if has_code}
        return frozenset(found - {file.stem} if _is_package(file.parent) else found)  # compat/numpy.py imports NumPy

    def nearby(self, paths: Iterable[str]) -> frozenset[str]:
        """Every name that some files might import from their project, if they changed `sys.path`."""
        files = [Path(os.path.abspath(path)) for path in paths]
        folders = {folder for file in files for folder in self._search_path(file)}
        return frozenset(name for folder in folders for name, _ in self._names(folder))

    def imported_by(self, path: str, source: bytes, script: str) -> Iterator[str]:
        """The user's files that a file imports, when `script` is the one that is run."""
        file = Path(os.path.abspath(path))
        for statement in outline.imports_in(outline.without_prose(source)):
            module = (statement.source or "").lstrip(".")
            level = len(statement.source or "") - len(module)
            folders = file.parents[level - 1 : level] if level else self._search_path(Path(os.path.abspath(script)))
            for parts in (f"{module}.{name}".strip(".").split(".") for name in statement.names):
                for folder in [folder for folder in folders if parts[0] in dict(self._names(folder))][:1]:
                    stems = (folder.joinpath(*parts[: count + 1]) for count in range(len(parts)))
                    yield from filter(
                        os.path.isfile, (f"{stem}{end}" for stem in stems for end in (".py", "/__init__.py"))
                    )

    def _search_path(self, file: Path) -> list[Path]:
        """A file's folder, and those from which its project may be run."""
        above = [folder for folder in file.parents[1:] if any(map(folder.is_relative_to, self._tops))]
        outside = [folder.parent for folder in file.parents if _is_package(folder)][-1:]
        roots = [folder for folder in (*above, *outside) if not _is_package(folder)]
        return [file.parent, *roots, *(root / "src" for root in roots)]

    @cached_method
    def _names(self, folder: Path) -> list[tuple[str, bool]]:
        """The modules and folders in a folder, each with whether it is a module or a regular package."""
        with suppress(OSError):
            names = os.listdir(folder)
            modules = [(name.partition(".")[0], True) for name in names if name.endswith(_MODULE_SUFFIXES)]
            return modules + [(name, _is_package(folder / name)) for name in names if os.path.isdir(folder / name)]
        return []


def _is_package(folder: Path) -> bool:
    return os.path.isfile(folder / "__init__.py")
