"""The `Lock` of a solution. Each chosen file is written so that pip and uv both install exactly it."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from abisolve.files.inputs.applicable_lines import direct_file
from abisolve.files.lockfile.note_syntax import built_note
from abisolve.model.errors import InputError
from abisolve.model.filenames import CONDA_PREFIX, normal_name
from abisolve.model.installation import Installed
from abisolve.model.lock import Lock, LockEntry, Note, NoteKind
from abisolve.model.open_markers import ALWAYS, as_marker
from abisolve.model.package_file import PackageFile
from abisolve.model.remarks import Ignored, Notice, Origin, Remark
from abisolve.model.urls import at_commit, commit_of, is_signed, is_url, is_vcs, without_credentials
from abisolve.packages.repository import archive_of
from abisolve.resolve.problem import Selection
from abisolve.solve.pins.named_sources import NamedSources
from abisolve.solve.pins.notices import notices_on
from abisolve.solve.pins.pin_markers import conditions_in
from abisolve.solve.solver import Solved


def build_lock(solved: Solved, names_files: bool, together: Sequence[Solved]) -> Lock:
    """The lock of a solution, still without its notes.

    `names_files` says if its format gives each file's URL. `together` are the solutions of all the lock's targets.
    """
    request, side, target = solved.inputs.request, solved.conda, solved.target
    named = NamedSources(solved.repository, together)
    pip = _PipEntries(solved, named, names_files)
    wheels = pip.entries()
    notices = [*solved.notices, *pip.notices, *notices_on(solved)]
    # Signed URLs lose their signature. A version or a `${VARIABLE}` loses nothing: the installer gets a new one.
    signed = {entry.name: entry.requirement for entry in wheels if entry.is_signed}
    unsigned = [name for name, text in signed.items() if names_files or ("://" in text and "${" not in text)]
    pages = () if names_files else named.find_links.values()
    unsigned += [page.written for page in pages if is_signed(page.value) and "${" not in page.written]
    if unsigned:
        notices.append(Ignored.SIGNATURE(names=unsigned))
    options = tuple(named.option_lines(request.output, request.style))
    lock = Lock(target, wheels, solved.assessment, options, request.style, notices=tuple(notices))
    if side is None:
        return lock
    if "python" in side.prefix.packages:
        target = replace(target, origins=(Origin.CONDA(version=target.interpreter.version),))
    unvisited = {record.name: record for record in side.records}

    def visit(name: str) -> Iterator[LockEntry]:
        """A conda package's entry after those of all that it needs, as an explicit file must order them."""
        if record := unvisited.pop(name, None):
            for other in record.requires:
                yield from visit(other)
            file = side.prefix.files[side.prefix.names[name]]
            hashes = {kind: digest for kind, digest in (("md5", record.md5), ("sha256", record.sha256)) if digest}
            yield LockEntry(name, file, record.requires, hashes, _moved_from(file, solved))

    conda = tuple(entry for name in ("python", *unvisited) for entry in visit(name))
    source = Path(request.sources[0]).name
    return replace(lock, target=target, conda=conda, channels=tuple(side.channels.urls), source=source)


def _moved_from(file: PackageFile, solved: Solved) -> str | None:
    move = solved.solution.moves.get(file.name)
    return move.before.release if move else None


class _PipEntries:
    """Makes the pip entries of one lock, and gathers the notices that arise on the way."""

    def __init__(self, solved: Solved, named: NamedSources, names_files: bool) -> None:
        self._solved, self._named, self._names_files = solved, named, names_files
        self._repository, self._style = solved.repository, solved.inputs.request.style
        self._conditions = conditions_in(solved)
        given = solved.given
        direct = (line for line in (*given.constraints, *given.requirements, *given.overrides) if line.requirement.url)
        self._direct_lines = {direct_file(line, solved.repository): line for line in direct}
        self.notices: list[Remark] = []

    def entries(self) -> tuple[LockEntry, ...]:
        """An entry for each wheel, sdist or source tree that is not to be left out."""
        selection, problem = self._solved.solution.selection, self._solved.problem
        omitted = sorted(selection.files.keys() & map(normal_name, self._style.omit))
        files = [file for name, file in selection.files.items() if name not in omitted and not file.is_conda]
        hashes = self._hashes(files)
        if omitted:
            self.notices.append(Notice.OMITTED(names=omitted, hashes=bool(hashes)))
        via = defaultdict(set)
        for line in problem.user_lines:
            via[normal_name(line.requirement.name)].add(line.via)
        for name, others in selection.requires.items():
            for other in others:
                via[other].add(name)
        needed = set().union(*selection.requires.values())
        return tuple(self._entry(file, hashes.get(file), via[file.name], file.name in needed) for file in files)

    def _entry(self, file: PackageFile, sha256: str | None, via: set[str], is_needed: bool) -> LockEntry:
        """One entry. `is_needed` says that another package requires it, so the user's marker is dropped."""
        source = file.built.source if file.built else file
        direct = self._direct_lines.get(source)
        lines = [line for line in self._solved.given.requirements if normal_name(line.requirement.name) == file.name]
        lines = lines or ([direct] if direct else [])
        markers = {str(line.requirement.marker or "") for line in lines}
        has_marker = len(markers) == 1 and not is_needed and not lines[0].editable
        condition = self._conditions.get(file.name, ALWAYS)
        settings = tuple(dict.fromkeys(setting for line in lines for setting in line.config_settings))
        # By this note a later run knows that the same branch is asked for, and keeps the commit.
        notes = (
            [Note(str(direct.written), NoteKind.COMMIT, commit_of(source.url))] if direct and is_vcs(source.url) else []
        )
        is_renamed = file.is_wheel and Version(self._repository.metadata(file).version) != file.version
        if built := file.built:
            file, settings = self._named.in_wheel_folder(file), ()
            origin = ("its repository" if is_vcs(source.url) else "its folder") if source.is_tree else source.filename
            notes.append(built_note(self._named.built_folder(file), origin, map(str, built.against)))
        return LockEntry(
            name=file.name,
            file=replace(file, url=without_credentials(file.url)),
            requires=dict.fromkeys(self._solved.solution.selection.requires[file.name], "*"),
            hashes={"sha256": sha256} if sha256 else {},
            notes=tuple(notes),
            moved_from=_moved_from(file, self._solved),
            requirement=self._requirement(file, bool(sha256), is_renamed),
            marker=markers.pop() if has_marker else as_marker(condition),
            condition=condition,
            via=tuple(sorted(via - {""})),
            config_settings=settings,
            place=lines[0].place if lines else None,
            is_renamed=is_renamed,
            is_signed=is_signed(file.url),
            index_url=file.source if file.source and file.source in self._repository.finder.locations.indexes else "",
        )

    def _hashes(self, files: list[PackageFile]) -> dict[PackageFile, str]:
        """The sha256 of each file, if the lock gets hashes, checked against `--hash` options and the earlier lock."""
        trees = [file.name for file in files if file.is_tree]
        if trees and (self._names_files or self._style.hashes):
            self.notices.append((Notice.PIP_NEEDS_FLAG if self._names_files else Notice.NO_HASHES)(names=trees))
        # pip refuses hashes in a requirements file that has a source tree.
        if not self._names_files and (trees or not self._style.hashes):
            return {}
        files = [file for file in files if not file.is_tree]
        archives = [archive_of(self._repository.session, file) for file in files]
        found = dict(zip(files, self._repository.session.readers.map(lambda one: one.sha256(), archives), strict=True))
        problem = self._solved.problem
        for line in (*problem.requirements, *problem.constraints):
            file = self._solved.files.get(normal_name(line.requirement.name))
            if file in found and line.hashes and found[file] not in line.hashes:
                raise InputError(f"hash mismatch: {file.filename} has sha256:{found[file]}", line.place)
        for file, archive in zip(files, archives, strict=True):
            old = self._solved.inputs.earlier.get(file.name)
            changed = old and old.version == str(file.version) and old.all_hashes and found[file] not in old.all_hashes
            is_prebuilt = file.name in self._solved.prebuilt  # each torch's page may have a file of this name
            if archive.was_replaced or (changed and not file.sha256 and not is_prebuilt):
                self.notices.append(Notice.REPLACED(filename=file.filename))
            if is_prebuilt and old and old.all_hashes and found[file] not in old.all_hashes:
                version = Version(self._repository.metadata(file).version)
                if str(version) == old.version.partition("+")[0]:
                    self.notices.append(Notice.SAME_VERSION(name=file.name))
        return found

    def _requirement(self, file: PackageFile, has_hash: bool, is_renamed: bool) -> str:
        """A file as a requirement: `name==version` where that suffices, and else a URL or a path."""
        line = self._direct_lines.get(file)
        chosen = () if self._style.strip_extras else sorted(self._solved.solution.selection.extras[file.name])
        extras = f"[{','.join(chosen)}]" if chosen else ""
        if file.built:
            # `==` would admit a publisher's build, such as 2.1.2+pt24cpu, and installers would prefer that.
            versions = self._repository.versions(file.name) if file.built.source.source else ()
            has_rivals = any(version.local and version.public == str(file.version) for version in versions)
            return f"{file.name}{extras}{'===' if has_rivals else '=='}{file.version}"
        if line is None or line.written is None:
            # pip accepts a renamed wheel only by URL.
            by_version = not self._names_files and not is_renamed and self._named.lead_to(file, has_hash)
            return file.name + extras + (f"=={file.version}" if by_version else f" @ {without_credentials(file.url)}")
        written = line.written
        if is_vcs(file.url) and is_vcs(written):
            written = at_commit(written, commit_of(file.url))
        if line.editable:
            if is_url(written) and "egg=" not in written:
                written += f"{'&' if '#' in written else '#'}egg={file.name}"
            return f"-e {shlex.quote(written) if ' ' in written else written}"
        return f"{file.name}{extras} @ {written}" if is_url(written) or written.startswith("${") else written + extras


def for_a_lock(solved: Solved) -> Solved:
    """The part of a solution for a whole environment that a lock holds: what changes, and what the request needs.

    An installed distribution is written as the index's file of the same build, which an installer leaves alone. One
    that no index has is left out.
    """
    plan, solution, keeping = solved.plan, solved.solution, solved.inputs.keeping
    assert plan is not None
    assert keeping is not None
    files, left_out = dict(plan.files), []
    for kept in plan.kept:
        if file := keeping.inventory.index_file(kept.name, solved.repository):
            files[kept.name] = file
        elif not kept.name.startswith(CONDA_PREFIX):
            left_out.append(kept)
    names, whole = sorted(files), solution.selection
    selection = Selection(
        files={name: files[name] for name in names},
        requires={name: [other for other in whole.requires[name] if other in files] for name in names},
        extras={name: whole.extras[name] for name in names},
    )
    notices = [Installed.NOT_IN_LOCK(files=left_out)] if left_out else []
    moves = {name: move for name, move in solution.moves.items() if name in files}
    inferred = {name: fault for name, fault in solution.inferred.items() if name in files}
    part = replace(solution, selection=selection, moves=moves, inferred=inferred)
    return solved._replace(solution=part, notices=(*solved.notices, *notices))
