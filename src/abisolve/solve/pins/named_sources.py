"""The indexes and find-links that a lock names, and whether `name==version` finds a locked file among them."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from packaging.specifiers import SpecifierSet

from abisolve.index.finder import ProjectReleases
from abisolve.index.pip_settings import default_index
from abisolve.model.package_file import PackageFile
from abisolve.model.request import StrPath, Style
from abisolve.model.urls import is_url, local_path, relative_path, to_url
from abisolve.packages.repository import Repository, archive_of
from abisolve.solve.solver import Solved
from abisolve.util.atomic_write import is_stream


class NamedSources:
    """The extra indexes and the find-links of one target's lock, each by its URL.

    Those of the request are named. One that only pip's settings give belongs to this machine, and is named only if
    the lock needs it. `solutions` are those of all the targets, which share the lock's options.
    """

    def __init__(self, repository: Repository, solutions: Sequence[Solved]) -> None:
        self._repository, self._solutions = repository, solutions
        self._files = [file for solved in solutions for file in solved.files.values()]
        self._locked = {file.filename for file in self._files}
        finder, sources, location = repository.finder, repository.sources, repository.session.http.location
        self._main = finder.locations.indexes[:1]
        indexes = {location(option.value).rstrip("/"): option for option in sources.extra_indexes if self._main}
        find_links = {location(option.value): option for option in sources.find_links}
        # uv stops at an extra index that answers 403, so the files of such an index go by URL.
        self._extra_indexes = {
            url: option
            for url, option in indexes.items()
            if url not in finder.forbidding and (not option.is_ambient or self._saves_urls(url))
        }
        self.find_links = {
            url: option for url, option in find_links.items() if not option.is_ambient or self._taken_from(url)
        }

    def in_wheel_folder(self, file: PackageFile) -> PackageFile:
        """A built wheel at its place in the wheel folder."""
        name = Path(str(local_path(file.url))).parent.name
        folder = Path(os.path.realpath(str(self._solutions[0].inputs.request.wheel_dir)), name)
        return replace(file, url=(folder / file.filename).as_uri(), source=folder.as_uri())

    def built_folder(self, file: PackageFile) -> str:
        """The folder of a built wheel as seen from the lock, which is where pip and uv look for a `--find-links`."""
        output = Path(self._solutions[0].inputs.request.output or "-")
        start = os.path.realpath(os.curdir if is_stream(output) else output.parent)
        return relative_path(str(local_path(str(self.in_wheel_folder(file).source))), start)

    def option_lines(self, output: StrPath | None, style: Style) -> list[str]:
        """The options that a requirements file starts with, which tell pip where its files are."""
        # Without these no installer would find a built wheel, and with no hash it would go back to the sdist.
        built = [file for file in self._files if file.built]
        for_built = [f"--find-links {shlex.quote(self.built_folder(file))}" for file in built]
        for_built += [f"--only-binary {file.name}" for file in built]
        if not style.emit_options:
            return for_built
        lines, sources = [], self._repository.sources
        if "--no-index" in sources.switches:
            lines.append("--no-index")
        elif style.emit_index_url:
            indexes = list(self._extra_indexes.values())
            if sources.index and sources.index.written.rstrip("/") != default_index().rstrip("/"):
                indexes.insert(0, sources.index)
            lines += [f"{option.name} {_location(option.written, output)}" for option in indexes]
        if style.emit_find_links:
            lines += [f"--find-links {_location(option.written, output)}" for option in self.find_links.values()]
        if style.emit_trusted_host:
            lines += [f"--trusted-host {host}" for host in sources.trusted_hosts]
        formats = [("--no-binary", name) for name in sources.no_binary - {file.name for file in built}]
        formats += [("--only-binary", name) for name in sources.only_binary]
        formats.sort(key=lambda pair: (pair[1] != ":all:", pair))
        return lines + [f"{flag} {name}" for flag, name in formats] + for_built

    def lead_to(self, file: PackageFile, has_hash: bool) -> bool:
        """Whether `name==version` leads both pip and uv to this file. `has_hash` says that the line has its hash."""
        named = (*self._extra_indexes, *self._main, *self.find_links)
        if file.source not in named:
            return False
        project = self._repository.finder.as_installers_see(file.name)
        versions = SpecifierSet(f"=={file.version}").filter(project.versions, prereleases=True)
        rivals = [other for version in versions for other in project.of_any_date(version)]
        if has_hash and file.sha256 and file.is_wheel:
            # Within a version, both prefer a link that has a locked hash. Only pip sees the sources of its settings.
            rivals = [other for other in rivals if other.source in named]
            rivals = [other for other in rivals if other.version != file.version or other.filename in self._locked]
        same = [other for other in rivals if other.filename == file.filename]
        if not rivals or rivals[0].filename != file.filename or any(self._differs(other, file) for other in same):
            return False
        if "-linux_" in file.filename and any(other.is_wheel and other not in same for other in rivals):
            return False  # pip ranks linux_x86_64 above manylinux, and uv below
        # uv looks no further than the first index that has the project, and starts with the extra ones.
        first = next((index for index in (*self._extra_indexes, *self._main) if index in project.sources()), None)
        return any(other.source == first or other.source in self.find_links for other in same)

    def _taken_from(self, source: str) -> set[str]:
        """The locked projects whose files come from a source."""
        return {file.name for file in self._files if file.source == source}

    def _saves_urls(self, index: str) -> bool:
        """Whether naming an index spares at least as many URLs as it calls for, by hiding other files from uv."""
        supplied = self._taken_from(index)
        if not supplied:
            return False
        hidden = {
            file.name
            for solved in self._solutions
            for file in solved.files.values()
            if file.source in self._main and _hides(index, file, solved.repository.finder.as_installers_see(file.name))
        }
        return len(supplied) >= len(hidden)

    def _differs(self, one: PackageFile, other: PackageFile) -> bool:
        """Whether two files of one name may have different contents."""

        def known(file: PackageFile) -> str | None:
            archive = archive_of(self._repository.session, file)
            return file.sha256 or (archive.sha256() if archive.path else None)

        return one != other and (known(one) is None or known(one) != known(other))


def _hides(index: str, file: PackageFile, project: ProjectReleases) -> bool:
    """Whether an index lists a project, and lacks this file of it."""
    listed = (other.filename for other in project.of_any_date(file.version) if other.source == index)
    return index in project.sources() and file.filename not in listed


def _location(written: str, output: StrPath | None) -> str:
    """A path or URL as the lock spells it.

    Installers differ on what a relative path is relative to, so one is kept only where they agree.
    """
    if is_url(written) or "${" in written:
        return written
    path = os.path.expanduser(written)
    if output is not None and Path(os.path.realpath(output)).parent != Path.cwd():
        path = os.path.abspath(path)
    return path if re.fullmatch(r"[\w./+-]+", path) else to_url(path)
