"""The metadata of sdists, folders and repositories: as their files state it, or from a build on the target's Python.

What is stated counts where a standard makes it binding, and where a build would need a framework or a Python that is
not here. In the last two cases the result carries a doubt.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from abisolve.data.project_names import BUILD_MODULES
from abisolve.data.rules_file import load_rules
from abisolve.environment.building.build_settings import build_settings, installed_records
from abisolve.facts.store import codec
from abisolve.index.http import OfflineError
from abisolve.index.sources import Sources
from abisolve.model.errors import AccessError, InputError
from abisolve.model.facts import Metadata
from abisolve.model.metadata_overrides import project_of
from abisolve.model.remarks import Remark, Stated
from abisolve.model.rules import Rules
from abisolve.model.stated_source import SourceDescription, SourceMetadata
from abisolve.model.urls import display, local_path, to_url
from abisolve.packages.archive import Archive
from abisolve.packages.pure_sdists import is_pure_sdist
from abisolve.targets.environment_folders import python_in
from abisolve.targets.interpreter import running

if TYPE_CHECKING:
    from abisolve.environment.building.steps import BuildError

_DESCRIPTION_ROW = "description of a source"


def source_metadata(sources: Sources, source: Archive | str, name: str = "") -> SourceMetadata:
    """The metadata of an sdist, or of the folder or repository at a URL. `name` is its project, if that is known."""
    if isinstance(source, Archive):
        return _of_sdist(sources, source, name)
    # These keep the builder and subprocess out of a run that has no source tree.
    from abisolve.environment.building.descriptions import describe_folder
    from abisolve.environment.building.source_trees import source_tree
    from abisolve.environment.building.steps import BuildError, Steps
    from abisolve.formats.archives.pure_python import is_pure_folder
    from abisolve.util.processes import scratch_folder

    title = display(source)
    if not local_path(source):
        _refuse_forbidden_build(sources, title)
    with scratch_folder() as scratch:
        try:
            tree = source_tree(source, scratch / "source", Steps(scratch, ()))
        except BuildError as error:
            raise _failure(title, error) from None
        folder = tree.project
        choice = _Choice(sources, title, name, describe_folder(folder), lambda: is_pure_folder(folder))
        return (choice.without_build() or choice.built(lambda: folder.absolute().as_uri()))._replace(commit=tree.commit)


def folder_metadata(sources: Sources, folder: Path) -> Metadata:
    return source_metadata(sources, to_url(str(folder))).metadata


def stated_metadata(archive: Archive) -> Metadata | None:
    """What an sdist's files say of its requirements, whether or not that is binding. Nothing is run."""
    return _description(archive).stated


def sdist_frameworks(sources: Sources, archive: Archive) -> list[str]:
    """The frameworks that an sdist is compiled against. Nothing is run."""
    file = archive.file
    return _Choice(sources, file.filename, file.name, _description(archive), lambda: is_pure_sdist(archive)).frameworks


def build_python(sources: Sources) -> str | None:
    """The command that starts the target's Python on this machine. None if there is no such Python."""
    from abisolve.targets.installed_pythons import find_python, language_of

    python, wanted = sources.python, sources.target.interpreter if sources.target else sources.python
    if not python.executable or language_of(python) != language_of(wanted):
        found = find_python(wanted)
        return found.executable if found else None
    # An executable's real path lies outside its virtual environment, which has what an unisolated build needs.
    prefix = Path(python.prefix)
    return ((prefix / "pyvenv.cfg").is_file() and python_in(prefix)) or python.executable


def _of_sdist(sources: Sources, archive: Archive, name: str) -> SourceMetadata:
    """An sdist's metadata, through the cache. What a build gives holds only for the same Python and settings."""
    choice = _Choice(sources, archive.file.filename, name, _description(archive), lambda: is_pure_sdist(archive))
    row = f"built by {sources.python} for {choice.python}: {choice.settings.digest}"
    if not choice.is_settled and (plain := codec.unpack(archive.load(row))):
        doubt = Stated[plain["doubt"]](**plain["values"]) if plain["doubt"] else None
        return SourceMetadata(codec.record_from(Metadata, plain["metadata"]), None, tuple(plain["frameworks"]), doubt)
    if found := choice.without_build():
        return found
    from abisolve.util.processes import scratch_folder  # keeps tempfile out of a warm run

    with archive.session.working_on(f"building {archive.file}"), scratch_folder() as folder:
        found = choice.built(lambda: archive.copy_to(folder).as_uri())
    kind, values = found.doubt or (None, ())
    if kind not in (Stated.FAILED_BUILD, Stated.OTHER_PYTHON):  # the machine may get what it lacks
        plain = {"metadata": codec.to_plain(found.metadata), "frameworks": found.frameworks}
        archive.save({row: codec.pack(plain | {"doubt": kind and kind.name, "values": dict(values)})})
    return found


def _description(archive: Archive) -> SourceDescription:
    if plain := codec.unpack(archive.load(_DESCRIPTION_ROW)):
        stated = plain["stated"] and codec.record_from(Metadata, plain["stated"])
        return codec.record_from(SourceDescription, plain | {"stated": stated})
    from abisolve.environment.building.descriptions import describe_sdist  # keeps tarfile out of a warm run

    file = archive.file
    found = archive.read_whole(lambda data: describe_sdist(data, file.filename, file.source and str(file.version)))
    plain = codec.to_plain(found) | {"stated": found.stated and codec.to_plain(found.stated)}
    archive.save({_DESCRIPTION_ROW: codec.pack(plain)})
    return found


class _Choice:
    """The choice between what one source states and a build."""

    def __init__(
        self, sources: Sources, title: str, name: str, facts: SourceDescription, is_pure: Callable[[], bool]
    ) -> None:
        self._sources, self._title, self._name, self._facts = sources, title, name or facts.name, facts
        self._rules: Rules = sources.target.rules if sources.target else load_rules(sources.settings.rules)
        self.python = sources.target.interpreter if sources.target else sources.python
        self.settings = build_settings(sources, self._name)
        declared = filter(
            self._rules.is_framework, map(project_of, (*facts.build_requires, *self.settings.requirements))
        )
        self.frameworks = sorted({*declared, *self._imported(facts.sure_imports)})
        # A pure package that tries an import only asks whether to require it. A build gives pip's answer to that.
        if (tried := self._imported(facts.imports)) and not self.frameworks and not is_pure():
            self.frameworks = sorted(tried)
        here = running().markers
        self._is_elsewhere = any(self.python.markers[key] != here[key] for key in ("sys_platform", "platform_machine"))
        is_misled = self._is_elsewhere and facts.asks_for_platform
        self._platform_doubt = (
            Stated.OTHER_PLATFORM(here=f"{sys.platform} {here['platform_machine']}") if is_misled else None
        )

    def _imported(self, modules: Iterable[str]) -> set[str]:
        return set(filter(None, map(self._rules.framework_of, modules)))

    @property
    def is_settled(self) -> bool:
        """Whether what is stated counts, whichever Pythons there are."""
        would_lack = self.frameworks and (self.settings.is_isolated or not self._has_frameworks())
        return self._facts.is_binding or bool(self._facts.stated and would_lack)

    def _has_frameworks(self) -> bool:
        """Whether the environment of the real Python has them."""
        from abisolve.environment.dist_info import project_of as project_in

        return set(map(project_in, installed_records(self._sources.python.sites))).issuperset(self.frameworks)

    def result(self, metadata: Metadata, doubt: Remark | None) -> SourceMetadata:
        return SourceMetadata(metadata, None, tuple(self.frameworks), doubt)

    def without_build(self) -> SourceMetadata | None:
        """What is stated, unless a build is to be tried."""
        stated = self._facts.stated
        if stated and self.is_settled:
            return self.result(stated, None if self._facts.is_binding else Stated.FRAMEWORK(names=self.frameworks))
        if stated and not build_python(self._sources):
            return self.result(stated, Stated.NO_PYTHON(version=self.python.markers["python_version"]))
        return None

    def built(self, locate: Callable[[], str]) -> SourceMetadata:
        """What a build gives. If it fails for a cause that need not hold on the target, what is stated."""
        from abisolve.environment.building.build_requirements import FrameworkNeeded
        from abisolve.environment.building.steps import BuildError

        _refuse_forbidden_build(self._sources, self._title)
        stated = self._facts.stated
        try:
            return self._build(locate())
        except FrameworkNeeded as error:
            needed: str | None = error.name
        except BuildError as error:
            needed = self._rules.framework_of(_missing_module(error))
            if not (stated and needed):
                may_work = self._is_elsewhere or self._facts.is_recent or error.kind in ("tool", "header")
                if stated and may_work and error.kind not in ("network", "requirements"):
                    return self.result(stated, Stated.FAILED_BUILD(failure=error.message(self._title)))
                error.hint = self._hint(error, needed)
                raise _failure(self._title, error) from None
        assert stated is not None
        self.frameworks = sorted({*self.frameworks, str(needed)})
        return self.result(stated, Stated.FRAMEWORK(names=self.frameworks))

    def _build(self, location: str) -> SourceMetadata:
        """Build the metadata. If that fails for a well-known module that is not declared, do it again with that."""
        from abisolve.environment.building.builder import Builder
        from abisolve.environment.building.isolation import Additions
        from abisolve.environment.building.steps import BuildError

        python = build_python(self._sources)
        doubt = self._platform_doubt if python else Stated.OTHER_PYTHON(version=self.python.markers["python_version"])
        builder = Builder(self._sources, python or sys.executable, title=self._title, name=self._name)
        if self._facts.stated:
            builder.is_avoided = self._rules.is_framework
        elif self.frameworks and self.python.executable and self._has_frameworks():
            builder.additions = Additions(self._sources.python.sites, self.frameworks)
        lacking: list[str] = []
        while True:
            try:
                metadata = builder.metadata(location)[0]
                return self.result(metadata, Stated.UNDECLARED(names=lacking) if lacking else doubt)
            except BuildError as error:
                line = BUILD_MODULES.get(_missing_module(error))
                if not (line and self.settings.is_isolated) or line in lacking:
                    raise
                lacking.append(line)
                builder.additions = builder.additions._replace(requirements=lacking)

    def _hint(self, error: BuildError, framework: str | None) -> str:
        """The way on from a failed build."""
        if framework:
            return (
                f"its build imports {_missing_module(error)}, and its files do not state its requirements. Give "
                f"--python an environment that has {framework}, or state them in uv's `dependency-metadata`"
            )
        if error.kind == "module":
            return (
                f"its build imports {error.subject} without declaring it. Add its project in uv's "
                "`extra-build-dependencies`, give --no-build-isolation with a --python that has it, or "
                "supply a wheel with --find-links"
            )
        if error.kind == "other" and error.program == "the build backend" and self._facts.stated:
            return "an old release may need the build tools of its day: see --exclude-newer and --build-constraint"
        return error.hint


def _missing_module(error: BuildError) -> str:
    """The last module that a failed build lacked, even if its setup.py then raised an error in its own words."""
    return "".join(re.findall(r"(?m)^ModuleNotFoundError: No module named '(\w+)", error.output)[-1:])


def _refuse_forbidden_build(sources: Sources, title: str) -> None:
    if ":all:" in sources.only_binary:
        raise InputError(f"{title} must be built to learn its requirements, which --only-binary forbids")
    if sources.settings.offline:
        raise OfflineError(f"{title} must be built to learn its requirements, which --offline rules out")


def _failure(title: str, error: BuildError) -> AccessError | InputError:
    message = error.message(title, " to learn its requirements")
    return AccessError(message) if error.kind == "network" else InputError(message)
