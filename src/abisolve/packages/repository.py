"""The repository: the projects, files and metadata that the resolver asks for."""

import os
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from itertools import islice

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from abisolve.index.finder import FileFilter, Finder, Locations, ProjectReleases, no_upload_times
from abisolve.index.pytorch import BackendFinder, Channel
from abisolve.index.sources import Sources
from abisolve.model.errors import InputError
from abisolve.model.facts import Metadata
from abisolve.model.filenames import (
    SDIST_SUFFIXES,
    is_platform_wheel,
    normal_name,
    parse_version,
    split_filename,
    wheel_rank,
)
from abisolve.model.package import CandidatePackage
from abisolve.model.package_file import FileKind, PackageFile
from abisolve.model.remarks import Rejection, Remark, Stated
from abisolve.model.requires_dist import requirements_of
from abisolve.model.stated_source import SourceMetadata
from abisolve.model.target import Target
from abisolve.model.urls import at_commit, display, escaped, filename_of, is_url, is_vcs, local_path, split_hash, to_url
from abisolve.packages import wheel_sources
from abisolve.packages.archive import Archive
from abisolve.packages.pure_sdists import is_pure_sdist, is_pure_tree
from abisolve.packages.read_ahead import ReadAhead
from abisolve.packages.sdist_facts import SdistPackage
from abisolve.packages.session import Session
from abisolve.packages.stored import StoredPackage
from abisolve.packages.wheel_facts import WheelPackage
from abisolve.targets.gpu import possible_backends
from abisolve.targets.gpu_detection import detected

_VERSIONS_SHOWN = 4
_NOT_BUILT = (Stated.FAILED_BUILD, Stated.UNDECLARED)


def package_of(session: Session, file: PackageFile) -> StoredPackage:
    """The reader of a wheel or a conda package. A run has one for each file."""
    if file.is_wheel:
        return session.shared(file, partial(WheelPackage, session, file))
    from abisolve.packages.conda_facts import CondaPackage  # most runs have no conda package

    return session.shared(file, partial(CondaPackage, session, file))


def archive_of(session: Session, file: PackageFile) -> Archive:
    """The bytes of any file."""
    if file.is_binary:
        return package_of(session, file).archive
    return session.shared(file, partial(Archive, session, file))


def is_pure(session: Session, file: PackageFile, secret_url: str | None = None) -> bool:
    """Whether an sdist or a source tree is known to be pure Python. `secret_url` has a repository's login."""
    if file.is_tree:
        return is_pure_tree(session, file.url, secret_url or file.url)
    return is_pure_sdist(archive_of(session, file))


class Repository:
    """The projects, versions and files that a solve can choose from, with their metadata."""

    def __init__(
        self, session: Session, finder: Finder, sources: Sources, installed: Iterable[CandidatePackage] = ()
    ) -> None:
        """Each of the `installed` packages is the first file of its version, whether or not an index has that."""
        self.session = session
        self.finder = finder
        self._installed = {package.name: package for package in installed}
        self.sources = sources
        self._projects: dict[str, Future[ProjectReleases]] = {}
        self._lock = threading.Lock()
        self.read_ahead = ReadAhead(session, self._projects)
        self._direct: dict[str, PackageFile] = {}
        self._built: dict[PackageFile, SourceMetadata] = {}

    def project(self, name: str) -> ProjectReleases:
        return self._lookup(name).result()

    def withhold(self, name: str) -> None:
        """Ask no index about a project. It then has no release but the installed one."""
        self._projects[name] = Future()
        self._projects[name].set_result(ProjectReleases(name, [], self.finder.file_filter, []))

    def _lookup(self, name: str) -> Future[ProjectReleases]:
        with self._lock:
            if name not in self._projects:
                self._projects[name] = self.session.lookups.submit(self.finder.project, name)
            return self._projects[name]

    def versions(self, name: str) -> Sequence[Version]:
        versions, installed = self.project(name).versions, self._installed.get(name)
        if installed and installed.file.version not in versions:
            return sorted([installed.file.version, *versions], reverse=True)
        return versions

    def files(self, name: str, version: Version) -> Sequence[PackageFile]:
        installed, files = self._installed.get(name), self.project(name).files(version)
        return [installed.file, *files] if installed and installed.file.version == version else files

    def matching_releases(self, requirement: Requirement, prereleases: bool = False) -> Iterator[Sequence[PackageFile]]:
        """The usable files of each release that matches, both best first. It is for picking files without a solve.

        Pre-releases count if the caller, `--pre` or the project's source allows them, and otherwise as PEP 440 says.
        """
        name = normal_name(requirement.name)
        allowed = prereleases or self.sources.settings.pre or self.allows_prereleases(name)
        for version in requirement.specifier.filter(self.versions(name), prereleases=allowed or None):
            if files := self.files(name, version):
                if not any(clause.operator in ("==", "===") for clause in requirement.specifier):
                    self.refuse_undated_indexes(files[:1])
                yield files

    def package(self, file: PackageFile) -> CandidatePackage:
        """The facts of a wheel, a conda package or an installed distribution."""
        installed = self._installed.get(file.name)
        return installed if installed and installed.file == file else package_of(self.session, file)

    def code_of(self, file: PackageFile) -> CandidatePackage | None:
        """As `package`, and the Python code of an sdist too. None for any other file."""
        if file.is_binary or file.kind is not FileKind.ARCHIVE:
            return self.package(file) if file.is_binary else None
        make = partial(SdistPackage, self.session, archive_of(self.session, file), self.metadata)
        return self.session.shared((SdistPackage, file), make)

    def undated(self, files: Iterable[PackageFile]) -> list[PackageFile]:
        """Those of some chosen files that pass their cut-off only because they have no upload time."""
        cutoff = self.finder.file_filter.cutoff
        limited = (file for file in files if file.source and cutoff(file.name, file.source))
        return [file for file in limited if not self.project(file.name).published(file)]

    def refuse_undated_indexes(self, files: Collection[PackageFile]) -> None:
        """Raise InputError if --exclude-newer can have no effect on an index that some of these files come from.

        That is one with no upload times for any of their projects. Find-links seldom have times, and are let through.
        """
        projects = [file.name for file in files if file.source]
        for source, file in {str(file.source): file for file in self.undated(files)}.items():
            has_times = (self.project(name).upload_times(source) for name in projects)
            if not self.finder.is_flat(source) and not any(has_times):
                raise no_upload_times(source, file)

    def distrust_indexes(self, files: Iterable[PackageFile]) -> bool:
        """Stop using what symbol indexes, but for the shipped one, say of these files. Return whether any did."""
        archives = (package.archive for package in map(self.package, files) if isinstance(package, StoredPackage))
        doubted = [archive for archive in archives if archive.indexed and not archive.indexed.is_shipped]
        for archive in doubted:
            archive.overrule_indexes()
            self.session.forget(archive.file)
        return bool(doubted)

    def allows_prereleases(self, name: str) -> bool:
        return self.project(name).allows_prereleases

    def expect(self, name: str, specifier: SpecifierSet, follow: Callable[[Metadata], None] | None = None) -> None:
        if self.read_ahead.is_on:
            self._lookup(name)
            self.read_ahead.likeliest(name, specifier, follow)

    def metadata(self, file: PackageFile) -> Metadata:
        return self.sources.amendments.applied(self._unamended(file))

    def _unamended(self, file: PackageFile) -> Metadata:
        if file.is_binary:
            self.read_ahead.metadata_after(file)
            package = self.package(file)
            return package.stated_metadata if isinstance(package, StoredPackage) else package.metadata
        if file.is_conda:
            return Metadata(file.name, file.release, None, (), ())
        if file not in self._built and file.name in self.sources.stated:
            return self.sources.stated[file.name]._replace(version=file.release)
        if stated := self.sources.amendments.stated_for(file.name, file.release):
            return stated
        if file not in self._built:
            self._built[file] = self.session.source_metadata(self.sources, archive_of(self.session, file), file.name)
        return self._built[file].metadata

    def source(self, file: PackageFile) -> SourceMetadata:
        """How the metadata of an sdist or a source tree was learnt, and which frameworks its build needs."""
        metadata = self._unamended(file)
        return self._built.get(file) or SourceMetadata(metadata)

    def is_pure(self, file: PackageFile) -> bool:
        """Whether an sdist or a source tree is known to be pure Python. One that does not build as it is, is not."""
        if (source := self._built.get(file)) and source.doubt and source.doubt.kind in _NOT_BUILT:
            return False
        return is_pure(self.session, file, next((url for url, known in self._direct.items() if known == file), None))

    def direct(self, name: str | None, url: str) -> PackageFile:
        """The file, folder or repository at a URL or a path. With no `name`, any project will do."""
        url = to_url(url)
        if url not in self._direct:
            # A repository is still built, since that is how its commit is learnt.
            stated = () if is_vcs(url) else self.sources.amendments.stated
            amended = (entry for entry in stated if entry.name == name and entry.version)
            self._direct[url] = self._identify(
                url, name or "", self.sources.stated.get(name or "") or next(amended, None)
            )
        file = self._direct[url]
        if name is not None and file.name != name:
            raise InputError(f"{display(url)} holds the project {file.name}, not {name}")
        return file

    def _identify(self, secret_url: str, name: str, stated: Metadata | None) -> PackageFile:
        """The project and version at a URL: from a wheel's name, the `stated` metadata, or else the source.

        `name` is the one that the user gave it, if any.
        """
        url = escaped(self.session.http.credentials.take(secret_url))
        filename, path = filename_of(url), local_path(url)
        if path is not None and not path.exists():
            raise InputError(f"{path} does not exist")
        address, sha256 = split_hash(url)
        if filename.endswith(".whl"):
            parts = split_filename(filename)
            version = parse_version(parts[1]) if parts else None
            if parts is None or version is None:
                raise InputError(f"{filename} is not named as a wheel must be: name-version-python-abi-platform.whl")
            return PackageFile(address, parts[0], version, filename, sha256)

        file = PackageFile(address, filename, Version("0"), filename, sha256)  # until its metadata is known
        if is_vcs(url) or (path is not None and path.is_dir()):
            found = SourceMetadata(stated) if stated else self._tree_metadata(secret_url, name)
            file = replace(file, url=at_commit(url, found.commit) if found.commit else url, kind=FileKind.TREE)
        elif filename.endswith(SDIST_SUFFIXES):
            archive = Archive(self.session, file)
            found = SourceMetadata(stated) if stated else self.session.source_metadata(self.sources, archive, name)
        else:
            raise InputError(f"{display(url)} is not a wheel, an sdist, a folder or a repository")
        metadata = found.metadata
        if (version := parse_version(metadata.version)) is None:
            raise InputError(f"{display(url)} has the malformed version {metadata.version}")
        file = replace(file, name=normal_name(metadata.name), version=version)
        self._built[file] = found
        return file

    def _tree_metadata(self, url: str, name: str) -> SourceMetadata:
        """The metadata of a folder or a repository. A run builds it once for each Python, however often it solves."""
        target = self.sources.target
        known: dict[str, SourceMetadata] = self.session.shared(("trees", str(target and target.interpreter)), dict)
        if url not in known:
            known[url] = self.session.source_metadata(self.sources, url, name)
        return known[url]

    def installable(self, name: str | None, url: str) -> PackageFile:
        """As `direct`, but a wheel must suit the target."""
        file = self.direct(name, url)
        rank = wheel_rank(file.filename, self.finder.file_filter.tags) if file.is_wheel else None
        if rank is Rejection.OTHER_PLATFORM:
            raise InputError(f"{file.filename} is for another Python or platform")
        if rank is Rejection.MALFORMED_NAME:
            raise InputError(f"{file.filename} is a wheel variant or has a malformed name")
        return file

    def why_none(self, name: str, specifier: SpecifierSet) -> Remark:
        project = self.project(name)
        if not project.versions:
            return Rejection.NO_PROJECT(name=name, indexes=tuple(project.absences), note=project.note)
        fitting = list(specifier.filter(project.versions, prereleases=True))
        if not fitting:
            newest = islice((str(version) for version in project.versions if project.files(version)), _VERSIONS_SHOWN)
            return Rejection.NO_VERSION(newest=tuple(newest), note=project.note)
        for version in fitting:
            if files := project.files(version):
                if files[0].yanked is None:
                    return Rejection.NO_HASH(release=f"{name} {version}")
                # An old yanked wheel is not why a project that has no other wheel for the target cannot be had.
                if version == fitting[0]:
                    return Rejection.YANKED(release=f"{name} {version}", reason=files[0].yanked)
        reasons = project.rejections(fitting[0])
        release, more, wheels = f"{name} {fitting[0]}", len(fitting) > 1, project.wheels_for_other_pythons(fitting[0])
        pythons = tuple(minor for minor, wheel in wheels.items() if is_platform_wheel(wheel.filename))
        return Rejection.NO_FILE(release=release, reasons=reasons, more=more, note=project.note, pythons=pythons)


def open_repository(
    session: Session,
    sources: Sources,
    target: Target,
    pinned: Mapping[str, Collection[Version]] | None = None,
    installed: Iterable[CandidatePackage] = (),
) -> Repository:
    """The files that the sources offer for a target. `pinned` are the exact versions that the user asks for."""
    http = session.http
    for index in sources.indexes:
        if not is_url(index) and not os.path.isdir(index):
            raise InputError(f"the index {display(index)} is neither a URL nor a folder")

    def url_of(index: str) -> str:
        return http.location(index).rstrip("/")

    indexes = sources.connect(http)
    link_pages = [source(session, sources, target) for source in wheel_sources.WHEEL_SOURCES]
    locations = Locations(indexes, link_pages, tuple(route._replace(url=url_of(route.url)) for route in sources.routes))
    cutoffs = {url_of(scope) if "/" in scope else scope: cutoff for scope, cutoff in sources.cutoffs.items()}
    file_filter = FileFilter(target.interpreter.tags, target.interpreter.version, sources, cutoffs)
    finder = Finder(session.pages, locations, file_filter)
    if target.backend:

        def requires(file: PackageFile) -> list[str]:
            return [need.name for need in requirements_of(package_of(session, file).metadata, (), target.markers)]

        # Only on Linux are the usual indexes' builds for a GPU, and only there can the files tell for which.
        is_exclusive = target.backend != "cpu" and target.markers["sys_platform"] != "linux"
        channel = torch_channel(session, sources)
        finder = BackendFinder(
            session.pages, locations, file_filter, channel, target.backend, pinned or {}, requires, is_exclusive
        )
    return Repository(session, finder, replace(sources, target=target), installed)


def torch_channel(session: Session, sources: Sources) -> Channel:
    mirror = sources.settings.torch_index_url
    return Channel.at(session.http.location(mirror) if mirror else None, sources.settings.torch_channel or "stable")


def backend_choices(session: Session, sources: Sources, target: Target) -> list[Target]:
    """The target with each backend that may be tried, the likeliest first. Only under `auto` is there more than one."""
    if not target.chooses_backend:
        return [target]
    gpu = target.gpu or detected()
    offered = torch_channel(session, sources).backends(session.pages) if gpu.is_known else ()
    return [replace(target.with_backend(name), gpu=gpu) for name in possible_backends(gpu, offered)]
