"""Write each chosen file so that pip and uv both install exactly it, with notes on why it was chosen."""

from __future__ import annotations

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from abisolve.catalog.repository import Repository
from abisolve.errors import InputError
from abisolve.files import PackageFile
from abisolve.formats.lockfile import Entry
from abisolve.formats.requirements import RequirementsFile
from abisolve.link import wording
from abisolve.operations import inputs
from abisolve.operations.findings import Findings, by_root
from abisolve.operations.workspace import Workspace
from abisolve.solve.problem import Move, Problem, Solution
from abisolve.sources.filenames import nightly_date, normal_name
from abisolve.sources.pip_settings import default_index
from abisolve.sources.urls import is_url

LOST = "lost: "
_HELD = re.compile(r"held by (\S+) (\S+?)[:,] ")


class Pinning:
    def __init__(
        self,
        workspace: Workspace,
        repository: Repository,
        given: RequirementsFile,
        problem: Problem,
        solution: Solution,
        findings: Findings,
        earlier: Mapping[str, Entry],
    ) -> None:
        self._workspace = workspace
        self._repository = repository
        self._problem = problem
        self._solution = solution
        self._findings = findings
        self._earlier = earlier
        self._files = solution.selection.files
        direct = (line for line in (*given.constraints, *given.requirements) if line.requirement.url)
        self._lines = {inputs.direct_file(line, repository): line for line in direct}
        self.notices: list[str] = []

    def entries(self, with_hashes: bool) -> list[Entry]:
        files = list(self._files.values())
        trees = [file.name for file in files if file.is_tree]
        if with_hashes and trees:
            self.notices.append(
                f"the lock has no hashes, because pip refuses them beside {wording.listed(trees)}, from source"
            )
        hashes = self._hashes(files) if with_hashes and not trees else {}
        self._give_notices()
        via = self._via()
        return [
            Entry(
                file.name,
                file.version,
                self._text(file),
                hashes.get(file, ()),
                tuple(via[file.name]),
                tuple(self._notes(file)),
            )
            for file in files
        ]

    def option_lines(self, output: Path | None) -> list[str]:
        options = self._workspace.options
        lines = []
        if "--no-index" in options.switches:
            lines.append("--no-index")
        else:
            kept = self._indexes()
            extras = [o for o in options.extra_indexes if self._workspace.location(o.value).rstrip("/") in kept]
            is_default = options.index is None or options.index.written.rstrip("/") == default_index().rstrip("/")
            named = [*([options.index] if options.index and not is_default else []), *extras]
            lines += [f"{option.name} {_location(option.written, output)}" for option in named]
        lines += [f"--find-links {_location(option.written, output)}" for option in options.find_links]
        lines += [f"--trusted-host {host}" for host in options.trusted_hosts]
        formats = [("--no-binary", name) for name in options.no_binary] + [
            ("--only-binary", n) for n in options.only_binary
        ]
        return lines + [f"{flag} {name}" for flag, name in sorted(formats, key=lambda pair: (pair[1] != ":all:", pair))]

    def moves(self) -> list[str]:
        return [
            f"{self._files[name]} (not {_label(move.before, self._files[name])}), {self._held_by(name, move)}"
            for name, move in self._solution.moves.items()
        ]

    def _hashes(self, files: list[PackageFile]) -> dict[PackageFile, tuple[str, ...]]:
        archives = [self._repository.readers.archive(file) for file in files]
        found = dict(zip(files, self._workspace.session.readers.map(lambda a: a.sha256(), archives), strict=True))
        for line in (*self._problem.requirements, *self._problem.constraints):
            file = self._files.get(normal_name(line.requirement.name))
            if file and line.hashes and found[file] not in line.hashes:
                raise InputError(f"{line.place}: hash mismatch: {file.filename} has sha256:{found[file]}")
        for file, archive in zip(files, archives, strict=True):
            old = self._earlier.get(file.name)
            changed = old and old.version == file.version and old.hashes and found[file] not in old.hashes
            if archive.was_replaced or (changed and not file.sha256):
                self.notices.append(f"{file.filename} was replaced under its name; the new file was checked and hashed")
        return {file: (digest,) for file, digest in found.items()}

    def _give_notices(self) -> None:
        files = self._files.values()
        for name in self._solution.pure:
            self.notices.append(f"{self._files[name]} is locked to its pure-Python wheel, since no native wheel links")
        for name, fault in self._solution.inferred.items():
            self.notices.append(
                f"added {self._files[name]}: {fault.package} needs its {fault.libraries[0]} and does not say so"
            )
        if nightlies := [file.name for file in files if nightly_date(file.filename)]:
            self.notices.append(
                f"the nightly pins ({', '.join(nightlies)}) will expire: PyTorch's index keeps about 60 nightlies"
            )
        self.notices += [
            f"{file} was yanked: {file.yanked or 'no reason was given'}" for file in files if file.yanked is not None
        ]
        for name, extras in self._solution.selection.extras.items():
            offered = set(map(normal_name, self._repository.metadata(self._files[name]).extras)) if extras else set()
            self.notices += [f"{self._files[name]} has no extra named {extra}" for extra in sorted(extras - offered)]

    def _via(self) -> dict[str, list[str]]:
        via = defaultdict(set)
        for line in (*self._problem.requirements, *self._problem.constraints):
            via[normal_name(line.requirement.name)].add(line.via)
        for name, others in self._solution.selection.requires.items():
            for other in others:
                via[other].add(name)
        return {name: sorted(via[name] - {""}) for name in self._files}

    def _text(self, file: PackageFile) -> str:
        line = self._lines.get(file)
        if line is None or line.written is None:
            return f"{file.name}=={file.version}" if self._version_suffices(file) else f"{file.name} @ {file.url}"
        written = line.written
        if file.is_tree and "${" not in written and written.partition(":")[0].count("+"):
            written = file.url  # at the commit that was read
        if line.editable:
            egg = (
                f"{'&' if '#' in written else '#'}egg={file.name}" if is_url(written) and "egg=" not in written else ""
            )
            return f"-e {shlex.quote(written) if ' ' in written else written}{egg}"
        return f"{file.name} @ {written}" if is_url(written) or written.startswith("${") else written

    def _version_suffices(self, file: PackageFile) -> bool:
        """Whether `name==version` leads both installers to this file, with the sources that the lock names."""
        finder = self._repository.finder
        indexes = self._indexes()
        if file.source not in (*indexes, *finder.locations.find_links):
            return False
        if file.is_wheel and Version(self._repository.metadata(file).version) != file.version:
            return False  # renamed, which pip accepts only by URL
        project = finder.as_installers_see(file.name)
        # uv looks no further than the first index that has the project, and starts with the extra ones.
        first = next((index for index in (*indexes[1:], *indexes[:1]) if index in project.sources()), None)
        versions = SpecifierSet(f"=={file.version}").filter(project.versions, prereleases=True)
        rivals = [other for version in versions for other in project.of_any_date(version)]
        same = [other for other in rivals if other.filename == file.filename]
        if not rivals or rivals[0].filename != file.filename or any(self._differs(other, file) for other in same):
            return False
        if "-linux_" in file.filename and any(other.is_wheel and other not in same for other in rivals):
            return False  # pip ranks linux_x86_64 above manylinux, and uv below
        return any(other.source == first or other.source in finder.locations.find_links for other in same)

    def _indexes(self) -> list[str]:
        """Those that the lock names. uv stops at an extra index that answers 403, so its files go by URL."""
        finder = self._repository.finder
        indexes = finder.locations.indexes
        return [*indexes[:1], *(index for index in indexes[1:] if index not in finder.forbidding)]

    def _differs(self, one: PackageFile, other: PackageFile) -> bool:
        def known(file: PackageFile) -> str | None:
            archive = self._repository.readers.archive(file)
            return file.sha256 or (archive.sha256() if archive.path else None)

        return one != other and (known(one) is None or known(one) != known(other))

    def _notes(self, file: PackageFile) -> Iterator[str]:
        name, findings = file.name, self._findings
        yield from self._reasons(file)
        if fault := self._solution.inferred.get(name):
            yield f"added for {fault.libraries[0]}, which {fault.root} needs and {fault.package} does not ask for"
        if name in self._solution.pure:
            yield "the pure-Python wheel, since no native wheel of this release links"
        for label, faults in ((LOST, findings.lost), ("allowed not to link: ", findings.allowed)):
            for fault in by_root(fault for fault in faults if fault.package == name):
                yield f"{label}{fault.root}: {wording.summary(fault, findings.versions)}"
        yield from (f"unknown: {unknown.reason}" for unknown in findings.report.unknown if unknown.package == name)
        if lacking := [
            soname for soname, names in findings.system_requirements(present=False).items() if name in names
        ]:
            yield f"needs from the system: {', '.join(lacking)}"

    def _reasons(self, file: PackageFile) -> list[str]:
        """A pin that is kept moves no further, so its note is kept too, for as long as its cause is locked."""
        old = self._earlier.get(file.name)
        if old and old.version == file.version and file.name in self._problem.pins:
            causes = ((note, _HELD.match(note)) for note in old.notes)
            kept = [
                n for n, cause in causes if cause and cause[2] in ("target", str(self._findings.versions.get(cause[1])))
            ]
            if kept:
                return kept
        move = self._solution.moves.get(file.name)
        if move is None:
            return []
        fault = wording.most_telling(move.conflict.faults, 1)[0]
        example = "".join(f", such as {symbol}" for symbol in wording.examples(fault, 1))
        summary = wording.summary(fault, move.conflict.versions)
        return [f"{self._held_by(file.name, move)}: not {_label(move.before, file)}, where {summary}{example}"]

    def _held_by(self, name: str, move: Move) -> str:
        others = [file.name for file in move.conflict.files if file.name != name and file.name in self._files]
        cause = others and (others[0] if others[0] == move.conflict.files[0].name else others[-1])
        return f"held by {self._files[cause] if cause else 'the target'}"


def _label(before: PackageFile, chosen: PackageFile) -> str:
    return before.filename if before.version == chosen.version else str(before.version)


def _location(written: str, output: Path | None) -> str:
    """Installers differ on what a relative path is relative to, so one is kept only where they agree."""
    if is_url(written) or "${" in written:
        return written
    path = os.path.expanduser(written)
    if output is not None and output.resolve().parent != Path.cwd():
        path = os.path.abspath(path)
    return path if re.fullmatch(r"[\w./+-]+", path) else Path(path).resolve().as_uri()
