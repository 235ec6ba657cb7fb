"""Find the exact files that a lock, a list of pins or an installer's plan would install, and check them."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from abisolve.data.project_managers import tool_titles
from abisolve.data.project_names import INSTALLERS, TORCH
from abisolve.environment.building.source_metadata import sdist_frameworks
from abisolve.files.inputs.applicable_lines import active, direct_file, exact_versions
from abisolve.files.inputs.locations import index_option
from abisolve.files.inputs.requirements import RequirementLine, RequirementsFile
from abisolve.files.lockfile.extras_and_groups import Combination
from abisolve.files.lockfile.header import read_headers
from abisolve.files.lockfile.lock_format import Choice, refuse_conflict
from abisolve.files.lockfile.note_syntax import built_against
from abisolve.files.lockfile.pip_report import read_plan
from abisolve.files.lockfile.requirements_txt import read_requirements
from abisolve.index.sources import Route, Sources
from abisolve.managers import format_of, is_project_lock
from abisolve.model.errors import AbisolveError, InputError, NoSolutionError
from abisolve.model.facts import Metadata
from abisolve.model.faults import Assessment, LinkReport, Unknown, with_code_errors
from abisolve.model.filenames import normal_name, parse_version, wheel_rank
from abisolve.model.install_refusals import UnavailableRelease
from abisolve.model.lock import Artifact, LockedPin, NoteKind, StoredLock
from abisolve.model.open_markers import is_patch_open, lowest, may_hold, within_patches
from abisolve.model.package_file import FileKind, PackageFile
from abisolve.model.remarks import Cause, Doubt, Notice, Origin, Rejection, Remark
from abisolve.model.request import CheckRequest
from abisolve.model.requires_dist import is_exact, requirements_of
from abisolve.model.target import Target
from abisolve.model.urls import local_path, to_url
from abisolve.packages.repository import Repository, archive_of, backend_choices, open_repository
from abisolve.packages.session import Session
from abisolve.resolve.resolver import OtherVersions
from abisolve.solve.checking.existing_packages import assess_existing
from abisolve.solve.limits import LimitedSource, Limits
from abisolve.solve.linking.dependencies import certain_requires, requires_among
from abisolve.solve.linking.linker import Linker, linker_for, unchecked
from abisolve.solve.request_inputs import requirements_reader
from abisolve.util.text import read_text
from abisolve.util.words import listed

_BY_A_RESOLVER = re.compile(r"(?im)^#.*(?:generated|abisolve)")


class PinnedFiles(NamedTuple):
    """Files that are to be judged as they stand."""

    target: Target
    repository: Repository
    files: Mapping[str, PackageFile]
    lost: Collection[tuple[str, str]] = ()  # the objects that the lock gives up, each with its package
    conda_requires: Mapping[str, Sequence[str]] = {}
    stored: StoredLock = StoredLock()
    combination: Combination = Combination()
    lacking: Collection[str] = ()  # the pins with no file for the target. Among the files, they are unlocated trees


def read_subject(request: CheckRequest) -> str:
    """The text of the lock that a request names, or nothing for a wheel or any other subject."""
    if request.lock is None or str(request.lock).endswith(".whl"):
        return ""
    text = read_text(request.lock)
    refuse_conflict(text, Path(request.lock))
    return text


def find_pinned(
    request: CheckRequest, text: str, session: Session, sources: Sources, target: Target, may_be_empty: bool = False
) -> tuple[list[PinnedFiles], list[Remark]]:
    """The files of a request's lock, pins or plan, and notices on what was not chosen. `text` is from `read_subject`.

    There is one set of files unless the request names extras, groups or environments that are never installed together.
    """
    subject = request.lock or ("the plan" if request.plan else "the pins")
    path = Path(request.lock or "")
    notices: list[Remark] = []
    if request.lock and (list_parts := format_of(path, text).parts):
        parts = list_parts(path, text, target.interpreter)
        chosen = parts.chosen(request, path)
        found = read_combinations(path, text, parts.combinations(chosen), session, sources, target)
        notices = list(parts.left_out(chosen))
        kinds = (("extra", parts.extras), ("group", parts.groups)) if notices else ()
        choices = "".join(f"; --{kind} takes {listed(names, 'or')}" for kind, names in kinds if names)
    elif request.extras or request.groups:
        tools = listed(tool_titles(), "or")
        raise InputError(f"--extra and --group choose within a pylock.toml, or the lock of {tools}")
    else:
        found, choices = [_files_of(_as_lock(request, text, target), subject, session, sources, target)], ""
    if lacking := dict.fromkeys(str(pinned.files[name]) for pinned in found for name in pinned.lacking):
        hint = "`abisolve fix` finds a release that has one" if is_project_lock(path) else None
        raise NoSolutionError(f"{subject} has no file of {listed(list(lacking))} for {target.interpreter}", hint)
    if not any(pinned.files or pinned.stored.is_plan for pinned in found) and not (may_be_empty or read_headers(text)):
        raise InputError(f"there is nothing to check: {subject} has no package for {target.interpreter}{choices}")
    return found, notices


def for_later_patches(
    request: CheckRequest, text: str, session: Session, sources: Sources, target: Target, first: Sequence[PinnedFiles]
) -> Iterator[PinnedFiles]:
    """The sets of files that a lock has for later patch releases of a target's Python, where `first` lacks a file."""
    if not is_patch_open(target.markers):
        return
    minor, seen = target.markers["python_version"], {file for pinned in first for file in pinned.files.values()}
    named = re.findall(rf"(?:python_full|implementation)_version\W+{re.escape(minor)}\.(\d+)", text)
    for patch in sorted({int(number) + step for number in named for step in (0, 1)}):
        if patch > target.interpreter.version.micro:
            python = replace(target.interpreter, markers=within_patches(target.markers, range(patch, patch + 1)))
            for pinned in find_pinned(request, text, session, sources, replace(target, interpreter=python), True)[0]:
                if not seen.issuperset(pinned.files.values()):
                    seen.update(pinned.files.values())
                    label = (*pinned.combination.label, f"Python {minor}.{patch}")
                    yield pinned._replace(combination=pinned.combination._replace(label=label))


def read_combinations(
    path: Path, text: str, chosen: Iterable[Combination], session: Session, sources: Sources, target: Target
) -> list[PinnedFiles]:
    """The files that a lock installs for each combination of its extras and groups."""
    lock_format, found = format_of(path, text), []
    indexes = lock_format.indexes(path)
    for combination in chosen:
        choice = Choice(target.interpreter, combination.extras, combination.groups)
        for label, keys in lock_format.variants(path, text, choice):
            stored = lock_format.read(path, text, choice._replace(variant=keys))
            labelled = combination._replace(label=(*combination.label, *label), variant=keys)
            found.append(_files_of(stored, path, session, sources, target, indexes)._replace(combination=labelled))
    return found


def routes_of(stored: StoredLock) -> list[Route]:
    """A route for each pin that names its index."""
    return [Route(pin.source, pin.name) for pin in stored.pins if pin.source]


def _files_of(
    stored: StoredLock,
    subject: object,
    session: Session,
    sources: Sources,
    target: Target,
    project: RequirementsFile | None = None,
) -> PinnedFiles:
    """The files of a lock that was read. `subject` names it in errors. `project` has its project's indexes."""
    files: dict[str, PackageFile] = {}
    pins = {pin.name: pin for pin in stored.pins if not stored.requirements or may_hold(pin.marker, target.markers)}
    requires: Mapping[str, Sequence[str]] = {}
    lacking: list[str] = []
    if stored.conda:
        from abisolve.solve.conda.prefix import Prefix  # most locks have no conda packages

        prefix = Prefix(session, target, (_conda_file(pin.artifacts[0], session) for pin in stored.conda))
        target, files, requires = prefix.target, dict(prefix.files), prefix.requires
        if "python" in prefix.packages:
            target = replace(target, origins=(Origin.FILE(path=str(subject)),))
        pins |= {prefix.names[pin.name]: pin for pin in stored.conda if pin.name in prefix.names}
    target = _with_locked_backend(target, pins.get(TORCH), session, sources)
    if stored.requirements:
        repository, found = _files_of_requirements(*stored.requirements, session, sources, target)
    else:
        project = project or RequirementsFile()
        options = [*project.options, *(index_option(pin.source) for pin in stored.pins if pin.source)]
        sources = sources.with_files(options, [*routes_of(stored), *project.routes])
        repository = open_repository(session, sources, target.with_backend(None))
        for pin in stored.pins:
            if pin.source is not None and not any(artifact.url for artifact in pin.artifacts):
                repository.expect(pin.name, SpecifierSet(f"==={pin.version}"))
        best = {pin.name: _best_artifact(pin, repository, target, subject) for pin in stored.pins}
        found = {pin.name: best[pin.name] or _unlocated(pin) for pin in stored.pins}
        lacking = [name for name, file in best.items() if file is None]
    lost = {(name, path) for name, pin in pins.items() for path in pin.subjects(NoteKind.LOST)}
    if files:  # conda's torch is of no backend of PyTorch's index
        target = target.with_backend(None)
    return PinnedFiles(target, repository, files | found, lost, requires, stored, lacking=lacking)


def _with_locked_backend(target: Target, torch: LockedPin | None, session: Session, sources: Sources) -> Target:
    """The target, where `auto` stands for the backend of the locked torch, if the hardware allows that."""
    label = torch.version.partition("+")[2] if torch else ""
    if target.chooses_backend and torch and torch.all_hashes and not label and not sources.settings.torch_backend:
        return target.with_backend(None)  # only a GPU was named, and the lock has a file of the usual indexes
    choices = backend_choices(session, sources, target)
    return next((choice for choice in choices if choice.backend == label), choices[0])


def assess_pinned(pinned: PinnedFiles, everything: bool = False) -> Assessment:
    """Judge the files as one environment. With `everything`, objects that nothing loads get a verdict too."""
    target, repository, files = pinned.target, pinned.repository, pinned.files
    linker = linker_for(repository, target, {item.name for item in pinned.stored.asked if not item.by})
    versions = {name: file.release for name, file in files.items()}
    if linker is None:
        report = LinkReport(unknown=unchecked(files.values(), repository.is_pure, target.unchecked))
        return Assessment(report, versions, unchecked=target.unchecked)
    wheels = {name: file for name, file in files.items() if file.is_wheel}
    metadata = dict(zip(wheels, repository.session.lookups.map(repository.metadata, wheels.values()), strict=True))
    requires = {**pinned.conda_requires, **requires_among(metadata, files, target.markers)}
    report = linker.links(files, requires, everything).with_report(_on_python_names(pinned, metadata, linker))
    if pinned.stored.is_plan:
        needed = {need.name for stated in metadata.values() for need in requirements_of(stated, (), target.markers)}
        absent = (Unknown(name, Doubt.NOT_IN_PLAN()) for name in sorted(needed.difference(files)))
        report = report._replace(unknown=(*report.unknown, *absent))
    report = report._replace(unknown=(*report.unknown, *_doubts_on_builds(pinned)))
    wheels_only = LimitedSource(repository, Limits(taken=()))  # a check builds nothing
    others = OtherVersions(wheels_only, linker, target.markers)
    assessment = assess_existing(
        report,
        target,
        versions,
        {} if pinned.stored.is_plan else metadata,
        lambda name, path: linker.import_role(files[name], path),
        given_up=pinned.lost,
        would_save=lambda fault: others.would_save(fault, files),
    )
    return with_code_errors(assessment, pinned.lost)


def _on_python_names(pinned: PinnedFiles, metadata: Mapping[str, Metadata], linker: Linker) -> LinkReport:
    """The report on the Python names of some pins. A module is not missed if what they leave out may well have it."""
    stored, files, markers = pinned.stored, pinned.files, pinned.target.markers
    sources = {pin.name: Metadata(pin.name, pin.version, None, tuple(pin.requires), ()) for pin in stored.pins}
    declared = {need.name for stated in metadata.values() for need in requirements_of(stated, (), markers)}
    left_out = declared.union(stored.omitted).difference(files)
    requires = certain_requires({**sources, **metadata}, [*files, *sorted(left_out)], markers, stored.asked)
    report = linker.python_names(files, {**requires, **pinned.conda_requires})
    if stored.is_plan or left_out.difference(INSTALLERS, stored.omitted):
        found = (*report.faults, *report.warnings)
        return LinkReport().with_faults([f for f in found if not (f.cause and f.cause.kind is Cause.ABSENT_MODULE)])
    # `pip freeze` leaves out the setuptools that `venv` put in, up to Python 3.11.
    is_by_hand = stored.requirements and not (stored.asked or _BY_A_RESOLVER.search(stored.requirements[1]))
    if is_by_hand and pinned.target.interpreter.version.minor <= 11:
        faults = (fault._replace(is_warning=fault.add in INSTALLERS) for fault in report.faults)
        return report._replace(faults=()).with_faults(list(faults))
    return report


def _doubts_on_builds(pinned: PinnedFiles) -> Iterator[Unknown]:
    """The built wheels that lack a part, or were built against another release than the lock has now."""
    for pin in pinned.stored.pins:
        notes = (note for note in pin.notes if note.kind is NoteKind.BUILT and pin.name in pinned.files)
        builds = [built_against(note) for note in notes]  # one for each target that shares the pin
        if builds and (path := local_path(pinned.files[pin.name].url)):
            from abisolve.environment.building.kept_wheels import kept_at  # most locks have no built wheel

            if (kept := kept_at(path.parent)) and kept.left_out:
                yield Unknown(pin.name, Doubt.LEFT_OUT(text=kept.left_out))
        for name in builds[0] if builds else ():
            if (now := pinned.files.get(name)) and all(build.get(name) != now.release for build in builds):
                yield Unknown(pin.name, Doubt.BUILT_FOR_OTHER(then=f"{name} {builds[0][name]}", now=str(now)))


def to_be_compiled(chosen: Sequence[PinnedFiles], command: str, has_looked: bool = False) -> list[Remark]:
    """A notice on the sdists that are compiled against a framework, if there are any. `command` makes the lock."""
    frameworks: dict[PackageFile, list[str]] = {}
    for pinned in chosen:
        for file in pinned.files.values():
            if file.kind is FileKind.ARCHIVE and not file.is_wheel and not pinned.repository.is_pure(file):
                with suppress(AbisolveError):  # it is reported as unknown in any case
                    archive = archive_of(pinned.repository.session, file)
                    frameworks[file] = sdist_frameworks(pinned.repository.sources, archive)
    if not (waiting := [file for file in frameworks if frameworks[file]]):
        return []
    published = [file.name for file in waiting if not has_looked and chosen[0].target.rules.prebuilt(file.name)]
    names = sorted({name for file in waiting for name in frameworks[file]})
    files = list(map(str, waiting))
    return [Notice.TO_BE_COMPILED(files=files, frameworks=names, published=published, command=f"{command} ")]


def _as_lock(request: CheckRequest, text: str, target: Target) -> StoredLock:
    """The request's plan, pins, wheel or lock, read as a lock."""
    if request.plan is not None:
        return read_plan(request.plan, "the plan")
    if request.lock is None:
        return read_requirements("pins", "\n".join(request.pins))
    path = Path(request.lock)
    if path.suffix == ".whl":
        return read_requirements(path, to_url(str(path)))
    return format_of(path, text).read(path, text, Choice(target.interpreter))


def _conda_file(artifact: Artifact, session: Session) -> PackageFile:
    from abisolve.packages.conda_facts import conda_file  # most locks have no conda packages

    folder, _, filename = session.http.location(artifact.url).rpartition("/")
    return conda_file(f"{session.http.credentials.take_token(folder)}/{filename}", artifact.sha256)


def _files_of_requirements(
    name: str, text: str, session: Session, sources: Sources, target: Target
) -> tuple[Repository, dict[str, PackageFile]]:
    """The repository that a requirements file names, and the file there for each of its pins."""
    reader = requirements_reader(session)
    reader.parse(text, name, name)
    lines = active(reader.result.requirements, lowest(target.markers))
    # A project that only later patch releases get is judged too.
    pinned = {normal_name(line.requirement.name) for line in lines}
    later = active(reader.result.requirements, target.markers)
    lines += {name: line for line in later if (name := normal_name(line.requirement.name)) not in pinned}.values()
    repository = open_repository(session, sources.with_files(reader.result.options), target, exact_versions(lines))
    for line in lines:
        if not line.requirement.url:
            if not is_exact(line.requirement.specifier):
                raise InputError(f"{line.requirement} is not an exact pin; `abisolve lock` makes one", line.place)
            repository.expect(normal_name(line.requirement.name), line.requirement.specifier)
    files: dict[str, PackageFile] = {}
    for line in lines:
        file = _pinned_file(line, repository)
        if files.setdefault(file.name, file) != file:
            message = f"{file.name} is pinned twice, to {files[file.name].version} and {file.version}"
            raise InputError(message, line.place)
    return repository, files


def _pinned_file(line: RequirementLine, repository: Repository) -> PackageFile:
    """The file that pip would install."""
    requirement = line.requirement
    if requirement.url:
        offered = [direct_file(line, repository)]
    else:
        offered = [file for files in repository.matching_releases(requirement, prereleases=True) for file in files]
    if not offered:
        why = repository.why_none(normal_name(requirement.name), requirement.specifier)
        raise UnavailableRelease(line.place, str(requirement), why)
    for file in offered:
        if not line.hashes or file.is_tree:
            return file
        if (file.sha256 or archive_of(repository.session, file).sha256()) in line.hashes:
            return file
    raise NoSolutionError(
        f"{line.place}: hash mismatch: no file of {offered[0]} for this target has one of the lock's hashes; "
        "it was replaced under its name, or the lock is for another target"
    )


def _unlocated(pin: LockedPin) -> PackageFile:
    """What stands for a pin of which nothing can be read."""
    version = parse_version(str(pin.version)) or Version("0")
    return PackageFile(f"tree:{pin.name}", pin.name, version, pin.name, kind=FileKind.UNLOCATED_TREE)


def _best_artifact(pin: LockedPin, repository: Repository, target: Target, subject: object) -> PackageFile | None:
    """The file that an installer would take for the target, among those that a lock lists. None if none will do."""
    version = (tree := _unlocated(pin)).version
    if not pin.artifacts and pin.source is None:
        return replace(tree, url=repository.session.http.location(pin.tree), kind=FileKind.TREE) if pin.tree else tree
    ranked = []
    for artifact in pin.artifacts:
        is_wheel = artifact.filename.endswith(".whl")
        rank = wheel_rank(artifact.filename, target.interpreter.tags) if is_wheel else (0, ())
        if not isinstance(rank, Rejection):
            ranked.append(((is_wheel, *rank), artifact))
    if pin.artifacts and not ranked:
        return None
    best = max(ranked, key=lambda pair: pair[0])[1] if ranked else None
    if best and best.url:
        url = repository.session.http.location(best.url)
        return PackageFile(url, pin.name, version, best.filename, best.sha256, source=pin.source)

    # The lock gives no URL, so the file is looked up on the indexes: by its name and hash, if the lock has those.
    offered = repository.project(pin.name).of_any_date(version)
    if not offered:
        if best is None and version in repository.versions(pin.name):
            return None
        why = repository.why_none(pin.name, SpecifierSet(f"=={version}"))
        raise UnavailableRelease(str(subject), f"{pin.name} {version}", why)
    if best is None:
        return offered[0]
    for file in offered:
        if file.filename == best.filename and (best.sha256 in (None, file.sha256) or not file.sha256):
            return replace(file, sha256=best.sha256 or file.sha256)
    raise NoSolutionError(
        f"{subject} pins {best.filename}, and the indexes have no file of that name and hash; "
        "it was replaced, or the lock was made with another index"
    )
