"""The Python files that an sdist will install, as far as that shows without a build."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext

from abisolve.formats.archives.byte_source import ByteSource
from abisolve.formats.archives.sdist import sdist_files
from abisolve.formats.binary.random_access import Image, MemoryImage
from abisolve.model.facts import MAX_SOURCE_BYTES

_MAX_BYTES = 128 << 20
_EGG_INFO = re.compile(r"((?:[^/]+/)?)[^/]+\.egg-info/(top_level|entry_points)\.txt")
_USUAL_ROOTS = "src/", "lib/", "python/", ""


class SdistCode:
    """An extractor's `Files`: an sdist's modules by their installed paths, and its entry points.

    setuptools lists the top-level modules in an egg-info folder. Without one, only that of the project's name is taken.
    """

    def __init__(self, source: ByteSource, filename: str, project: str) -> None:
        found: dict[str, bytes] = {}
        room = _MAX_BYTES
        for path, size, read in sdist_files(source, filename, MAX_SOURCE_BYTES):
            if (path.endswith(".py") or _EGG_INFO.fullmatch(path)) and size <= MAX_SOURCE_BYTES:
                if (room := room - size) < 0:
                    found.clear()
                    break
                found[path] = read()
        self._files = dict(_installed(found, project))

    def file_sizes(self) -> Mapping[str, int]:
        return {path: len(data) for path, data in self._files.items()}

    def read_files(self, paths: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        return ((path, self._files[path]) for path in paths)

    def open(self, path: str) -> nullcontext[Image]:
        return nullcontext(MemoryImage(self._files[path]))


def _installed(files: Mapping[str, bytes], project: str) -> Iterator[tuple[str, bytes]]:
    """The files that lie under the top-level modules, by their paths from the folder of those."""
    name = project.replace("-", "_")
    stated = {match[2]: match for match in map(_EGG_INFO.fullmatch, sorted(files, reverse=True)) if match}
    if listed := stated.get("top_level"):
        root, tops = listed[1], set(files[listed[0]].decode(errors="replace").split())
    else:
        roots = (root for root in _USUAL_ROOTS if f"{root}{name}/__init__.py" in files or f"{root}{name}.py" in files)
        root, tops = next(roots, ""), {name}
    for path, data in files.items():
        inside = path.removeprefix(root)
        if path.startswith(root) and inside.partition("/")[0].removesuffix(".py") in tops:
            yield inside, data
    if entry_points := stated.get("entry_points"):
        yield f"{name}.dist-info/entry_points.txt", files[entry_points[0]]
