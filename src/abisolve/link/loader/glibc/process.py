"""Where glibc finds libraries."""

import posixpath
from collections.abc import Iterator

from abisolve.link.loader.interface import LoadedObject, Preloader
from abisolve.link.loader.mapping import MappingProcess
from abisolve.model.facts import SharedObject


class GlibcProcess(MappingProcess):
    """The `Process` of Linux with glibc."""

    def folders_for_extensions(self) -> list[str]:
        """Where the libraries of an object with no paths of its own are looked for, before the host's."""
        executable = self._host.runtime.executable
        inherited = self._expanded(executable.rpath, self._executable) if executable.runpath is None else ()
        return [*inherited, *self._host.runtime.library_path]

    def _own_name(self, node: LoadedObject) -> str | None:
        return node.facts.soname if isinstance(node.facts, SharedObject) else None

    def _search(self, name: str, requester: LoadedObject, preloader: Preloader | None) -> LoadedObject | None:
        if "/" in name:
            return self._try(self._tree.expand(name, posixpath.dirname(requester.place)), requester)
        if found := self._search_folders(name, requester, preloader):
            self.names.setdefault(name, found)
        return found

    def _folders(self, requester: LoadedObject) -> Iterator[str]:
        """The RPATHs up its chain of loaders, LD_LIBRARY_PATH, then its RUNPATH."""
        assert isinstance(requester.facts, SharedObject)
        runpath = requester.facts.runpath
        if runpath is None:
            for node in self._loaders_of(requester):
                if isinstance(node.facts, SharedObject) and node.facts.runpath is None:
                    yield from self._expanded(node.facts.rpath, node)
        yield from self._host.runtime.library_path
        yield from self._expanded(runpath or (), requester)

    def _expanded(self, entries: tuple[str, ...], node: LoadedObject) -> Iterator[str]:
        origin = posixpath.dirname(node.place)
        return filter(None, (self._tree.expand(entry, origin) for entry in entries))
