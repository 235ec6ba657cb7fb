"""The files of a distribution that no RECORD lists: an editable's, or those of a package of the system.

They are found where Python would import them from. No .pth file or import hook is run.
"""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from abisolve.facts.extract.syntax import nodes, parse_source
from abisolve.model.facts import may_be_read
from abisolve.model.filenames import normal_name
from abisolve.model.urls import with_slashes
from abisolve.util.text import decode_local

_ADDED_FOLDER = re.compile(r"""(?:addsitedir|path\.append|path\.insert)\([\d, ]*r?["']([^"']+)""")


def editable_files(site: Path, project: str, recorded: Iterable[str]) -> dict[str, Path]:
    """The files in an editable's source folder, by the paths that they would have in site-packages."""
    folders: list[Path] = []
    tops: dict[str, Path] = {}
    names: list[str] = []
    for path in recorded:
        if path.endswith(".pth"):
            folders += folders_in(site / path)
        elif path.startswith("__editable__") and path.endswith("_finder.py"):
            tops |= _setuptools_mapping(site / path)
        elif path.endswith(".dist-info/top_level.txt"):
            names = _lines(site / path)
    for folder in folders:
        tops |= _tops_in(folder, project, names)
    return dict(_files_of(tops))


def folders_in(pth: Path) -> Iterator[Path]:
    """What a .pth file puts on the path: its plain lines, and the folders that its code adds by name."""
    for line in _lines(pth):
        if line.startswith(("import ", "import\t")):
            yield from map(Path, _ADDED_FOLDER.findall(line))
        elif not line.startswith("#"):
            yield pth.parent / line


def unrecorded_files(info: Path, project: str) -> dict[str, Path]:
    """The files of the packages that lie beside an egg-info, or beside a dist-info with no RECORD."""
    names = _lines(info / "top_level.txt") or [project.replace("-", "_")]
    return dict(_files_of(_tops_in(info.parent, project, names)))


def _tops_in(folder: Path, project: str, names: Iterable[str]) -> dict[str, Path]:
    """The packages and modules of these names in a folder. With no names, the project's namesake, or every package."""
    try:
        entries = sorted(folder.iterdir())
    except (OSError, ValueError):
        return {}
    if wanted := set(names):
        modules = {entry: entry.name.partition(".")[0] for entry in entries if entry.suffix in (".py", ".so", ".pyd")}
        found = [entry for entry in entries if entry.name in wanted or modules.get(entry) in wanted]
    else:
        packages = [entry for entry in entries if os.path.isfile(entry / "__init__.py")]
        found = [entry for entry in packages if normal_name(entry.name) == project] or packages
    return {entry.name: entry for entry in found}


def _setuptools_mapping(finder: Path) -> dict[str, Path]:
    """The packages and modules in the `MAPPING` of setuptools' import hook."""
    tops: dict[str, Path] = {}
    for line in _lines(finder):
        statements = parse_source(line.encode(errors="replace")) if line.startswith("MAPPING") else None
        for node in nodes.walk(statements or ()):
            if isinstance(node, nodes.Pair) and len(pair := nodes.strings(node.parts)) == 2:
                name, place = pair[0], Path(pair[1])
                found = {name.rpartition(".")[2]: place} if os.path.isdir(place) else {}
                found = found or _tops_in(place.parent, name, [place.name])
                package = Path(*name.split(".")).parent
                tops |= {(package / top).as_posix(): path for top, path in found.items()}
    return tops


def _files_of(tops: dict[str, Path]) -> Iterator[tuple[str, Path]]:
    for top, place in tops.items():
        if os.path.isfile(place):
            yield top, place
        for folder, folders, names in os.walk(place):
            folders[:] = [name for name in folders if name != "__pycache__" and not name.startswith(".")]
            inside = top + with_slashes(folder.removeprefix(str(place)))
            yield from ((f"{inside}/{name}", Path(folder, name)) for name in names if may_be_read(name))


def _lines(path: Path) -> list[str]:
    """The lines of a file that are not blank. None of a file that cannot be read."""
    try:
        return [line.strip() for line in decode_local(path.read_bytes()).splitlines() if line.strip()]
    except OSError:
        return []
