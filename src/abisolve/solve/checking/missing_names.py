"""Check the name that a traceback misses against the installed files, and find the releases that would mend it.

The analysis of a lock follows only imports, and must be sure. Here the name is known to have failed, so one in a
function or in the user's own line counts too, and so do a member of a class and a parameter.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import stdlibs
from packaging.requirements import Requirement

from abisolve.data.project_names import MODULE_PROJECTS, OFFERED_PROJECTS
from abisolve.data.standard_library import dropped_in
from abisolve.environment.distribution import InstalledPackage
from abisolve.facts.extract.names.mentions import Mention
from abisolve.files.inputs.tracebacks import Frame, Lack
from abisolve.link.names.lookup import Namespace, Presence
from abisolve.link.names.unmet import is_named_like
from abisolve.model.errors import AccessError
from abisolve.model.filenames import normal_name
from abisolve.model.package import Package
from abisolve.model.package_file import PackageFile
from abisolve.model.requires_dist import requirements_of
from abisolve.packages.repository import Repository
from abisolve.solve.checking.failed_call import FailedCall, File, sources_of
from abisolve.solve.linking.provider_releases import ProviderReleases
from abisolve.util.grouping import unique
from abisolve.util.text import read_text

_MAX_DEFINITIONS = 5  # classes or functions of one name, with their bases, whose other releases are read
_MAX_PROJECTS = 8  # that are read for a module which no package has
_MAX_SDIST_BYTES = 16 << 20
_Test = Callable[[Package], bool]


class MissingName(NamedTuple):
    """A name that is not there, who needs it, and what would bring it. With no provider, no package has its module."""

    name: str
    user: File | None  # None for the user's own code
    provider: InstalledPackage | None = None
    bound: str | None = None  # a requirement under which the provider has it, or that adds a project
    upgrade: str | None = None  # one under which the user does without it
    dropped_in: int = 0  # the minor version of Python 3 that dropped it
    namesake: str | None = None  # a project that has the module, and that nothing here names
    hidden_by: str | None = None  # a file of the user's that has the name of its module
    is_unimported: bool = False  # it is a module, and was used as an attribute

    @property
    def is_final(self) -> bool:
        """Whether no trial is worth offering, if no repair is found for it."""
        return bool(self.hidden_by or self.namesake) or self.user is None


class NameFinder:
    """Looks for what one traceback misses."""

    def __init__(self, call: FailedCall, repository: Repository) -> None:
        self._call, self._repository, self._installed = call, repository, call.inventory.packages
        self._python = call.inventory.python

    def find(self) -> MissingName | None:
        """The first missing name that some release would mend, or else the first that the files confirm."""
        found = []
        finders = {"name": self._name, "attribute": self._name, "project": self._extra}
        for lack in (lack for lack in self._call.traceback.lacks if lack.kind != "call"):
            if missing := finders.get(lack.kind, self._definition)(lack):
                if missing.bound or missing.upgrade:
                    return missing
                found += [missing] * (not lack.is_guess)
        return next(iter(found), None)

    def _name(self, lack: Lack) -> MissingName | None:
        owners, top = self._call.owners(lack.of), lack.of.partition(".")[0]
        need, user = f"{lack.of}:{lack.name}".rstrip(":"), self._user(lack.frames)
        own = (
            frame.path for frame in lack.frames if self._call.is_own(frame) and PurePosixPath(frame.path).stem == top
        )
        hiding = next(filter(os.path.isfile, (*own, f"{top}.py")), None)
        was_reached = any(package in owners for package, _ in self._call.files)
        if hiding and not was_reached and (owners or top in stdlibs.module_names):
            return MissingName(top, user, next(iter(owners), None), hidden_by=hiding)
        if (dropped := dropped_in(lack.dotted)) and dropped[1] <= self._python.version.minor and not owners:
            name, minor = dropped
            return MissingName(name, user, None, self._adding(lack, user), self._upgrade(user, name), dropped_in=minor)
        owners = owners or list(filter(None, [self._installed.get(MODULE_PROJECTS.get(top, ""))]))
        presence, name, provider, files = Namespace(owners).find(need)
        in_text = f"{files[-1][1] if files else ''}:use::{lack.name}"
        if lack.name.startswith("__") and files:  # any module may have such a name, so only its text tells
            return self._mentioned(lack.dotted, user, self._installed[files[-1][0].name], in_text)
        if presence is Presence.PRESENT:
            is_module = bool(lack.name) and Namespace(owners).find(lack.dotted).presence is Presence.PRESENT
            return MissingName(lack.dotted, None, owners[0], is_unimported=True) if is_module and not user else None
        owner = self._installed.get(provider.name if provider else MODULE_PROJECTS.get(name, ""))
        if owner is None:
            return None if lack.name or presence is not Presence.ABSENT else self._absent_module(lack, name, user)
        if user and user[0] is owner:
            return None
        has_it = _shows(need, [other for other in owners if other is not owner])
        bound = self._bound(owner.file, has_it, user)
        # An old release may hand a name out in a way that cannot be followed, as Werkzeug did from a table.
        if not bound and lack.name and files and (found := self._mentioned(lack.dotted, user, owner, in_text)):
            return found
        if not (bound := self._in_sdist(owner.file, has_it, bound) or bound) and presence > Presence.UNBOUND:
            return None
        return MissingName(name or lack.dotted, user, owner, bound, self._upgrade(user, lack.name or lack.of))

    def _absent_module(self, lack: Lack, module: str, user: File | None) -> MissingName | None:
        if module.partition(".")[0] in stdlibs.module_names:
            return None  # this Python was built without it, or it is for another system
        if bound := self._adding(lack, user):
            return MissingName(module, user, bound=bound)
        namesake = normal_name(module.strip("_") or "python")
        newest = None if namesake in self._installed else self._newest(namesake)
        if not (newest and _shows(lack.of)(self._repository.package(newest))):
            return MissingName(module, user, upgrade=self._upgrade(user, module))
        # Anyone can publish under a module's name. It is no such trap if the user has listed the project, or if it had
        # the module in the day of the package that imports it.
        if _is_listed_here(namesake):
            return MissingName(module, user, bound=namesake)
        if user:
            releases = ProviderReleases(self._repository, {user[0].name: user[0].file, namesake: newest})
            if (then := releases.of_its_day(user[0], self._repository.package(newest))) and _shows(module)(then):
                return MissingName(module, user, bound=namesake)
        return MissingName(module, user, namesake=namesake)

    def _extra(self, lack: Lack) -> MissingName | None:
        """The project of an extra that a package asks for in its own error, and that is not installed."""
        if user := self._user(lack.frames):
            metadata, words = user[0].metadata, set(map(normal_name, re.findall(r"\w[\w.-]*\w", lack.of)))
            for need in requirements_of(metadata, metadata.extras, self._python.markers):
                if need.name in words and need.name not in self._installed:
                    return MissingName(need.name, user, bound=f"{need.name}{need.specifier}")
        return None

    def _adding(self, lack: Lack, user: File | None) -> str | None:
        """The requirement that brings a module, of a project that data/ or an installed package names."""
        top, markers = lack.of.partition(".")[0], self._python.markers
        has_it = _shows(f"{lack.of}:{lack.name}".rstrip(":"), self._call.owners(top))
        callers = [self._installed[name] for name in self._call.packages]
        declared = [need.name for one in callers for need in requirements_of(one.metadata, (), markers)]
        # Other packages' extras are many, so of those only the likely names are read.
        stating = (*callers, *(self._installed.values() if user else ()))
        optional = (
            need.name for one in stating for need in requirements_of(one.metadata, one.metadata.extras, markers)
        )
        likely = [name for name in unique([*declared, *optional]) if is_named_like(name, top)]
        likely.sort(key=lambda name: name != normal_name(top))
        known = filter(None, map(OFFERED_PROJECTS.get, (lack.of, top)))
        absent = (name for name in unique([*known, *likely, *declared]) if name not in self._installed)
        for newest in filter(None, map(self._newest, islice(absent, _MAX_PROJECTS))):
            if has_it(self._repository.package(newest)):
                return newest.name
            if newest.name in (MODULE_PROJECTS.get(top), normal_name(top)) and (bound := self._bound(newest, has_it)):
                return bound
        return None

    def _definition(self, lack: Lack) -> MissingName | None:
        """A member or a parameter that an installed definition lacks, and that it has in another release."""
        user = self._user(lack.frames)
        nearest = self._call.with_dependencies(self._call.packages)
        packages = [self._installed[name] for name in unique([*nearest, *self._installed])]
        first, dot, method = (lack.of.rpartition(".")[2] if lack.kind == "member" else lack.of).partition(".")
        for provider, path, place in islice(_definitions(packages, first), _MAX_DEFINITIONS):
            name = f"{lack.of}({lack.name}=)" if lack.kind == "parameter" else lack.dotted
            if missing := self._mentioned(name, user, provider, f"{path}:{lack.kind}:{place}{dot}{method}:{lack.name}"):
                return missing
        return None

    def _mentioned(self, name: str, user: File | None, provider: InstalledPackage, subject: str) -> MissingName | None:
        """A name that the text of a provider's file lacks, and has in another release. `subject` is a `Mention`'s."""

        def has_it(release: Package) -> bool:
            return bool(release.fact(Mention, subject).is_there)

        if (
            (user and user[0] is provider)
            or has_it(provider)
            or not (bound := self._bound(provider.file, has_it, user))
        ):
            return None
        return MissingName(name, user, provider, bound, self._upgrade(user, subject.rpartition(":")[2]))

    def _user(self, frames: Sequence[Frame]) -> File | None:
        """The file that wanted a name: the last, but for the hooks that were looking for it."""
        hooks = [at for at, frame in enumerate(frames) if frame.may_be_hook]
        start = next((at for at in hooks if all(frame.function != "<module>" for frame in frames[at:])), len(frames))
        for frame in reversed(frames[:start]):
            if (file := self._call.file_of(frame)) or self._call.is_own(frame):
                return file
        return None

    def _bound(self, file: PackageFile, has_it: _Test, user: File | None = None) -> str | None:
        """The requirement that keeps a project to the nearest releases that pass a test."""
        releases = ProviderReleases(
            self._repository, {file.name: file} | ({user[0].name: user[0].file} if user else {})
        )
        present = self._repository.package(file)
        then = releases.of_its_day(user[0], present) if user else None
        witness = next(filter(has_it, chain(filter(None, [then]), releases.samples(present))), None)
        return releases.nearest(witness, present, has_it)[1] if witness else None

    def _in_sdist(self, file: PackageFile, has_it: _Test, bound: str | None) -> str | None:
        """The requirement for an earlier release with no wheel that passes a test, and is the last within a bound.

        moviepy has no wheel between 0.2 and 2.0, and 1.0 is the one to take.
        """
        if file.source is None or not self._newest(file.name):
            return None
        project = self._repository.project(file.name)
        older = [version for version in project.versions if version < file.version and not version.is_prerelease]
        older = list(Requirement(bound).specifier.filter(older))[:1] if bound else older
        sdists = (sdist for version in older if not project.any_wheel(version) for sdist in project.files(version))
        sdist = next((sdist for sdist in sdists if sdist.yanked is None), None)
        code = self._repository.code_of(sdist) if sdist and (sdist.size or 0) < _MAX_SDIST_BYTES else None
        return f"{file.name}=={code.version}" if code and has_it(code) else None

    def _upgrade(self, user: File | None, name: str) -> str | None:
        """The requirement for the later releases of a package whose file does without a name."""
        if user is None or user[0].file.source is None or not (newest := self._newest(user[0].name)):
            return None
        package, path = user
        subjects = f"{path}:import::{name}", f"{path}:use::{name}", f"{path}:use::{name.rpartition('.')[2]}"
        subject = next((subject for subject in subjects if package.fact(Mention, subject).is_there), "")

        def does_without(release: Package) -> bool:
            return not release.fact(Mention, subject).is_there

        if not (subject and newest.version > package.file.version and does_without(self._repository.package(newest))):
            return None
        releases = ProviderReleases(self._repository, {package.name: package.file})
        return releases.nearest(self._repository.package(newest), package, does_without)[1]

    def _newest(self, name: str) -> PackageFile | None:
        """A project's newest wheel for this environment."""
        with suppress(AccessError):
            project = self._repository.project(name)
            files = (
                file for version in project.versions if not version.is_prerelease for file in project.files(version)
            )
            return next((file for file in files if file.is_wheel and file.yanked is None), None)
        return None


def _shows(need: str, others: Sequence[Package] = ()) -> _Test:
    """A test of whether a release is seen to have a name, among some other packages."""
    return lambda release: Namespace([*others, release], Presence.UNSEEN).find(need).presence is Presence.PRESENT


def _definitions(packages: Iterable[InstalledPackage], name: str) -> Iterator[tuple[InstalledPackage, str, str]]:
    """The files that define a class or a function of some name, each followed by those that define its bases."""
    for package in packages:
        names = [name]
        for wanted in names:
            pattern = re.compile(rf"(?m)^[ \t]*(?:class|def) {wanted}\b(?:\(([^()]*)\):)?".encode())
            for path, data in sources_of(package):
                if f" {wanted}".encode() in data and (match := pattern.search(data)):
                    yield package, path, wanted
                    bases = re.findall(rb"(\w+)(?![\w.=])", match[1] or b"") if b"class" in match[0][:40] else ()
                    names += [base for base in unique(map(bytes.decode, bases)) if base not in names]


def _is_listed_here(project: str) -> bool:
    """Whether a requirements file in the current folder has a line for a project."""
    texts = (
        read_text(path) for path in Path().glob("requirements*") if path.suffix in (".txt", ".in") and path.is_file()
    )
    return any(normal_name(name) == project for text in texts for name in re.findall(r"(?m)^\w[\w.-]*", text))
