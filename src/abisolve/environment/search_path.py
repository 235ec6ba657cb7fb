"""The files that an interpreter would import, whether or not a distribution lists them. Nothing is run."""

import os
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from abisolve.environment.source_folders import folders_in
from abisolve.util.caching import cached_method

_Place = Path | zipfile.Path
_SUFFIX = r"(?:\.pyc?|(?:\.[\w-]+)?\.(?:so|pyd))"


class SearchPath:
    """`sys.path` without the standard library: PYTHONPATH, then each site-packages and what its .pth files add."""

    def __init__(self, sites: Sequence[str]) -> None:
        folders = [Path(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
        for site in map(Path, sites):
            folders += [site, *(folder for pth in sorted(site.glob("*.pth")) for folder in folders_in(pth))]
        self._folders: list[_Place] = [zipfile.Path(path) if _is_zip(path) else path for path in folders]

    def files_of(self, name: str) -> Iterator[tuple[str, str]]:
        """The files that are run on the way to a dotted name, or its folders if it is a namespace package.

        Each is given by the path that it would have in site-packages, and by its real one.
        """
        folders, above = self._folders, ""
        for part in name.split("."):
            found = [
                (place, self._module_in(place, module))
                for folder in folders
                for place, module in ((folder / part, "__init__"), (folder, part))
            ]
            if first := next((pair for pair in found if pair[1]), None):
                folder, file = first
                is_package = file.startswith("__init__.")
                yield f"{above}{part}/{file}" if is_package else above + file, str(folder / file)
                if not is_package:
                    return
            # A package may extend its `__path__` to its namesakes, as those of pkgutil's style do.
            folders = [folder / part for folder in folders if self._names_in(folder / part)]
            if first and not _extends_its_path(first[0] / first[1]):
                folders = [first[0]]
            above += f"{part}/"
        yield from ((above[:-1], str(folder)) for folder in folders if not first)

    def _module_in(self, folder: _Place, name: str) -> str:
        """The name of a module's file in a folder, or nothing."""
        pattern = re.compile(re.escape(name) + _SUFFIX)
        return next(filter(pattern.fullmatch, self._names_in(folder)), "")

    @cached_method
    def _names_in(self, folder: _Place) -> list[str]:
        with suppress(OSError, ValueError):
            return sorted(entry.name for entry in folder.iterdir())
        return []


def _is_zip(path: Path) -> bool:
    return os.path.isfile(path) and zipfile.is_zipfile(path)


def _extends_its_path(file: _Place) -> bool:
    with suppress(OSError), file.open("rb") as stream:
        return b"extend_path" in stream.read(4096)
    return False
