"""The builds of one request for one target: each is looked for among the kept wheels, and made if it is not there."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp

from abisolve.data.project_names import INSTALLERS
from abisolve.environment.building.build_needs import BuildNeeds, read_needs
from abisolve.environment.building.build_settings import build_settings
from abisolve.environment.building.builder import Builder
from abisolve.environment.building.clean_copies import SourceFiles, clean_copy, digest_of, source_files, unpacked_files
from abisolve.environment.building.compilers import Framework, Tools
from abisolve.environment.building.isolation import Additions
from abisolve.environment.building.kept_wheels import KeptWheel, Recipe, keep, kept_in
from abisolve.environment.building.source_metadata import build_python
from abisolve.environment.building.source_trees import SourceTree, source_tree
from abisolve.environment.building.steps import BuildError, Steps
from abisolve.environment.install.installer import Installer
from abisolve.facts.store import codec
from abisolve.facts.store.database import BUILDS_FOLDER
from abisolve.model.accelerators import Build
from abisolve.model.errors import InputError, disk_errors
from abisolve.model.filenames import parse_version, split_filename, wheel_rank
from abisolve.model.installation import Provenance
from abisolve.model.package_file import Built, PackageFile
from abisolve.model.remarks import Rejection
from abisolve.model.urls import commit_of, is_vcs, local_path
from abisolve.packages.repository import archive_of
from abisolve.solve.building.locked_packages import LockedPackages
from abisolve.solve.building.providers import Providers
from abisolve.solve.linking.linker import Linker
from abisolve.solve.solver import Solved
from abisolve.targets.interpreter import probed
from abisolve.util.caching import cached_method
from abisolve.util.graphs import reachable
from abisolve.util.processes import scratch_folder

_NEEDS_ROW = "build needs 1"


class WheelBuilds:
    """Finds and builds wheels. Its temporary files last until the session ends."""

    def __init__(self, solved: Solved) -> None:
        self._inputs, self._target, self._session = solved.inputs, solved.target, solved.repository.session
        self._folder = self._session.resources.enter_context(scratch_folder())
        self._cache = self._session.database.folder.absolute() / BUILDS_FOLDER
        self._lines = solved.lines_by_project()

    @cached_property
    def installer(self) -> Installer:
        return Installer(self._session, self._inputs.sources, self.python or "", self._folder, self._lines)

    @cached_property
    def python(self) -> str | None:
        """The command that starts the target's Python. None if this machine has none, or is of another kind."""
        python, wanted = build_python(self._inputs.sources), self._target.interpreter.platform
        here = probed(python).platform if python else None
        is_alike = here and (here.wheel_system, here.architecture) == (wanted.wheel_system, wanted.architecture)
        return python if is_alike else None

    @cached_property
    def _locked(self) -> LockedPackages:
        keeping = self._inputs.keeping
        return LockedPackages(self.installer, keeping.inventory.packages if keeping else {})

    @cached_method
    def needs(self, source: PackageFile) -> BuildNeeds:
        """What a source's files and the user's settings say that its build uses."""
        needs, given = self._stated_needs(source), build_settings(self._inputs.sources, source.name)
        sure = [*needs.sure_imports, *given.matched]
        return needs._replace(declared=[*needs.declared, *given.requirements], sure_imports=sure)

    def _stated_needs(self, source: PackageFile) -> BuildNeeds:
        key, database = f"derived:{self._digest(source)}", self._session.database
        if plain := codec.unpack(database.get(key, _NEEDS_ROW)):
            return BuildNeeds(*plain)
        needs = read_needs(self._copy(source) if _is_folder(source) else self._tree(source).project)
        database.put(key, [(_NEEDS_ROW, codec.pack(list(needs)))])
        return needs

    def find(self, source: PackageFile, providers: Providers, solved: Solved) -> PackageFile | None:
        """A kept wheel of a source that was built against the files of a solution."""
        request, pin = self._inputs.request, self._inputs.earlier.get(source.name)
        stores = [Path(request.wheel_dir), self._cache] if request.wheel_dir else [self._cache]
        found = [kept for store in stores for kept in kept_in(store, source.name)]
        for kept in sorted(found, key=lambda kept: not (pin and kept.sha256 in pin.all_hashes)):
            # An earlier build may have come upon more than the source's files show.
            names = {*providers.against, *kept.recipe.against}
            if not names <= solved.files.keys() or kept.recipe[:4] != self._fit(source, names, solved):
                continue
            # Only a request to build is about this machine's compilers. A lock is used on others too.
            is_locked = pin and (kept.sha256 in pin.all_hashes or not pin.all_hashes)
            is_settled = is_locked and (request.dry_run or not request.build)
            if kept.is_whole and (is_settled or self._would_match(kept, source, providers, solved)):
                return self._file(source, kept, solved)
        return None

    def _would_match(self, kept: KeptWheel, source: PackageFile, providers: Providers, solved: Solved) -> bool:
        """Whether a build here would use the tools that made a wheel, or could not be made at all."""
        try:
            return self.python is None or kept.recipe.tools == self.tools(source, providers, solved).identity
        except BuildError:
            return True

    def tools(self, source: PackageFile, providers: Providers, solved: Solved) -> Tools:
        """The compilers and variables of a build, or a BuildError if it is sure to fail. Nothing is fetched for it."""
        rules = self._target.rules
        files = [solved.files[name] for name in providers.against if rules.is_framework(name)]
        file = min(files, key=lambda file: not rules.package(file.name).brings, default=None)
        if file is None or not file.is_binary:
            return self._tools(source, None, None)
        linker = solved.linker or Linker(solved.repository, self._target)
        return self._tools(source, file, linker.environment([file], {}).build(linker.package(file)))

    @cached_method
    def _tools(self, source: PackageFile, file: PackageFile | None, build: Build | None) -> Tools:
        rules = self._target.rules
        framework = Framework(file.name, file.release, build, rules.package(file.name)) if file and build else None
        return self._builder(source).check(self._tree(source).project.as_uri(), framework, self._target.gpu)

    def build(self, source: PackageFile, providers: Providers, solved: Solved) -> PackageFile:
        """Compile a source, and keep the wheel in the cache. This runs the package's code."""
        tools = self.tools(source, providers, solved)
        recipe = Recipe(*self._fit(source, providers.against, solved), tools.identity)
        with self._session.working_on(f"building {source}"), self._locked.for_one_build():
            builder = replace(self._builder(source), additions=self.additions(source, providers, solved))
            folder, copy = self._new_folder(), self._copy(source)
            wheel, *_, lack = builder.wheel(copy.as_uri(), folder / "wheel", self._settings(source), tools=tools)
        left_out = lack.text if lack and lack.matters else ""
        name, version = split_filename(wheel.name) or ("", "")
        if name != source.name or parse_version(version) is None:
            raise BuildError("abisolve", f"its build gave {wheel.name}, which is no wheel of {source.name}")
        if isinstance(wheel_rank(wheel.name, self._target.interpreter.tags), Rejection):
            raise BuildError("abisolve", f"its build gave {wheel.name}, which is not for {self._target.interpreter}")
        return self._file(source, keep(wheel, source.name, recipe, left_out, self._cache), solved)

    def additions(self, source: PackageFile, providers: Providers, solved: Solved) -> Additions:
        """A build's providers, unpacked with all that they require."""
        names = reachable(providers.given, solved.solution.selection.requires) - {source.name, *INSTALLERS}
        files = [solved.files[name] for name in sorted(names)]
        # A build that asks for a framework only as it runs must not get another. It fails, and is given this one.
        provided = {*providers.given, *filter(self._target.rules.is_framework, solved.files)}
        # Another build requirement may need a newer release of a plain helper, as hatchling does of packaging.
        helpers = {
            name: solved.files[name].version
            for name in set(providers.given) - set(providers.against)
            if self._is_from_index(solved.files[name]) and not solved.solution.selection.requires[name]
        }
        return Additions(self._locked.sites(files), provided - helpers.keys(), providers.requirements, helpers)

    def _is_from_index(self, file: PackageFile) -> bool:
        if file.is_installed and (keeping := self._inputs.keeping):
            return keeping.inventory.packages[file.name].provenance in (Provenance.INDEX, Provenance.CONDA)
        return file.source is not None

    def _builder(self, source: PackageFile) -> Builder:
        assert self.python is not None
        return Builder(self._inputs.sources, self.python, title=str(source), name=source.name)

    def _fit(self, source: PackageFile, names: Iterable[str], solved: Solved) -> tuple[str, str, dict[str, str], str]:
        """The parts of a `Recipe` that are the same on any machine."""
        python, gpu = self._target.interpreter, self._target.gpu
        interpreter = (
            f"{str(python).partition(' on ')[0]} on {python.platform.wheel_system} {python.platform.architecture}"
        )
        against = {name: self._identity(solved.files[name], solved) for name in sorted(names)}
        stated = sorted(gpu.architectures) if gpu and gpu.source != "detection" else []
        given = build_settings(self._inputs.sources, source.name)
        limits = sorted(str(line.requirement) for line in given.constraints)
        settings = self._settings(source), stated, given.requirements, given.variables, given.is_isolated, limits
        return self._digest(source), interpreter, against, _hashed(settings)

    def _identity(self, file: PackageFile, solved: Solved) -> str:
        """The hash of a provider's file. An installed one goes by the wheel that it came from, if an index has that."""
        if file.is_installed:
            assert self._inputs.keeping is not None
            wheel = self._inputs.keeping.inventory.index_file(file.name, solved.repository)
            if not (wheel and wheel.is_wheel):
                return solved.repository.package(file).identity
            file = wheel
        return self._digest(file)

    @cached_method
    def _digest(self, file: PackageFile) -> str:
        if not file.is_tree:
            sha256, lines = archive_of(self._session, file).sha256(), self._lines.get(file.name, ())
            if not file.is_binary and any(
                (one.hashes or one.other_hashes) and sha256 not in one.hashes for one in lines
            ):
                self.installer.download([file])  # which compares the hashes
            return sha256
        inside = SourceTree(file.url, Path()).subdirectory
        if is_vcs(file.url):
            return _hashed([commit_of(file.url), inside])
        # A tag changes what is built. The count of commits since then would change with the lock's own commit.
        output = Path(os.path.realpath(self._inputs.request.output or ""))
        files = [path for path in self._files(file).counted if path != output]
        return _hashed([digest_of(self._tree(file).root, files), inside, file.version.base_version])

    def _settings(self, source: PackageFile) -> list[str]:
        return [setting for line in self._lines.get(source.name, ()) for setting in line.config_settings]

    @cached_method
    def _tree(self, source: PackageFile) -> SourceTree:
        """A source on disk. No build runs there."""
        folder = self._new_folder()
        return source_tree(self.installer.location(source), folder / "source", Steps(folder, ()))

    @cached_method
    def _files(self, source: PackageFile) -> SourceFiles:
        root, request = self._tree(source).root, self._inputs.request
        if not _is_folder(source):
            return unpacked_files(root)
        apart = [request.wheel_dir, self._session.database.folder]
        return source_files(root, {Path(os.path.realpath(path)) for path in apart if path})

    def _copy(self, source: PackageFile) -> Path:
        """A project's folder in a new copy of its source."""
        tree = self._tree(source)
        return clean_copy(tree.root, self._files(source), self._new_folder(), _is_folder(source)) / tree.subdirectory

    def _new_folder(self) -> Path:
        with disk_errors(f"cannot write to {self._folder}"):
            return Path(mkdtemp(prefix="b", dir=self._folder))

    def _file(self, source: PackageFile, kept: KeptWheel, solved: Solved) -> PackageFile:
        name, version = split_filename(kept.path.name) or ("", "")
        if name != source.name or not (parsed := parse_version(version)):
            raise InputError(f"{kept.path} is no wheel of {source.name}")
        built = Built(source, tuple(solved.files[other] for other in kept.recipe.against), kept.left_out)
        return PackageFile(kept.path.absolute().as_uri(), name, parsed, kept.path.name, kept.sha256, built=built)


def _is_folder(source: PackageFile) -> bool:
    return source.is_tree and local_path(source.url) is not None


def _hashed(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()
