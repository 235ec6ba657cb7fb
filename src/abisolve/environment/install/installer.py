"""The installer: it puts exact files into an environment, through pip or uv, as one transaction.

Every file is downloaded, checked against its hash, built and unpacked before the environment is touched. pip and uv
are offered those files alone, resolve nothing, and write only to the transaction's workspace.
"""

from __future__ import annotations

import hashlib
import itertools
import os
import sys
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, wait
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from abisolve.environment.building.build_settings import build_settings
from abisolve.environment.building.source_trees import SourceTree
from abisolve.environment.building.steps import BuildError
from abisolve.environment.dist_info import project_of
from abisolve.environment.install.destination import Destination
from abisolve.environment.install.staging import STAGE, Staged, move_into_empty
from abisolve.environment.install.transaction import open_workspace
from abisolve.environment.inventory import Inventory
from abisolve.files.inputs.requirements import RequirementLine
from abisolve.index.sources import Sources
from abisolve.model.errors import AccessError, InputError, disk_errors
from abisolve.model.filenames import parse_version
from abisolve.model.package_file import PackageFile
from abisolve.model.urls import at_commit, commit_of, is_vcs, local_path, without_credentials
from abisolve.packages.repository import archive_of, package_of
from abisolve.packages.session import Session
from abisolve.util.processes import run_child

if TYPE_CHECKING:
    from abisolve.environment.building.builder import BuiltWheel
    from abisolve.environment.building.compilers import Tools
    from abisolve.environment.building.isolation import Additions

_LINES_SHOWN = 20
_BATCH_SECONDS = 1


class InstallError(AccessError):
    """Some files could not be built or unpacked. `installer` is the program that failed."""

    def __init__(self, message: str, installer: str) -> None:
        super().__init__(message)
        self.installer = installer


@dataclass(eq=False)
class Installer:
    """Fetches, builds and installs files. `folder` keeps them, so that each is fetched and built once."""

    session: Session
    sources: Sources
    builder: str  # the interpreter that builds sdists
    folder: Path
    lines: Mapping[str, Sequence[RequirementLine]] = field(default_factory=dict)  # the user's hashes and build settings
    lock: int | None = None  # the environment's. pip and uv hold it too, in case they outlive this process
    against: Callable[[PackageFile], tuple[Additions, Tools]] | None = None  # what a source is built with

    def __post_init__(self) -> None:
        self._inherited = [] if self.lock is None or sys.platform == "win32" else [self.lock]
        self._fetcher: Installer | None = None
        self._numbers = itertools.count()  # of the folders for files, since two may have one name
        self._downloads: dict[PackageFile, Path] = {}
        self._wheels: dict[PackageFile, Path] = {}  # downloaded or built
        self._matched: dict[PackageFile, list[PackageFile]] = {}  # by source, the files that its build must get

    def match_runtime(self, files: Collection[PackageFile]) -> set[str]:
        """Follow uv's `match-runtime` among the files of one environment. Return the projects to be built anew."""
        stale = set()
        for source in (file for file in files if not file.is_binary):
            names = build_settings(self.sources, source.name).matched
            matched = [file for file in files if file.name in names and not file.is_conda]
            if self._matched.get(source, matched) != matched:
                self._wheels.pop(source, None)
                stale.add(source.name)
            self._matched[source] = matched
        return stale

    def share_downloads(self, other: Installer) -> None:
        """Leave all downloads to another installer, which may have some already. Its folder must outlast this one."""
        self._fetcher, self._downloads = other, other._downloads

    def download(self, files: Collection[PackageFile]) -> list[Path]:
        """A checked copy of each file."""
        list(self._arriving(files))
        return [self._downloads[file] for file in files]

    def _arriving(self, files: Collection[PackageFile]) -> Generator[list[PackageFile], None, None]:
        """Download files, and give them in batches as they arrive. The rest go on while a batch is used."""
        if self._fetcher:
            yield from self._fetcher._arriving(files)
            return
        fresh = sorted(
            dict.fromkeys(file for file in files if file not in self._downloads), key=lambda f: -(f.size or 0)
        )
        batch = [file for file in files if file in self._downloads]
        running = {self.session.readers.submit(self._download, next(self._numbers), file): file for file in fresh}
        try:
            while running or batch:
                self.session.report("downloading", len(fresh) - len(running), len(fresh))
                done = wait(running, _BATCH_SECONDS, FIRST_EXCEPTION).done
                for future in [future for future in running if future in done]:
                    batch.append(running.pop(future))
                    self._downloads[batch[-1]] = future.result()
                yield batch
                batch = []
        finally:
            for future in running:
                future.cancel()
            self.session.report("downloading", len(fresh), len(fresh))

    def install(
        self,
        destination: Destination,
        inventory: Inventory,
        files: Collection[PackageFile],
        check: Callable[[Staged], None],
    ) -> Literal["pip", "uv"]:
        """Install files in place of their projects' old releases. Return the installer's name.

        `check` sees the unpacked files, and stops the install if it raises.
        """
        self.download([file for file in files if not file.is_tree])
        trees = {file: self._build(file, may_be_editable=True) for file in files if file.is_tree}
        for file in files:
            if file.built and (source := file.built.source).is_tree:
                from abisolve.environment.building.builder import BuiltWheel  # most installs build nothing

                tree = SourceTree(source.url, Path(), commit_of(source.url) if is_vcs(source.url) else None)
                trees[file] = BuiltWheel(self._downloads[file], tree, is_editable=False)
        wheels = self._wheels_of(file for file in files if file not in trees)
        with open_workspace(destination.workspace_parent) as workspace:
            if trees:
                self._unpack_trees(trees, destination, workspace / STAGE)
            self._unpack_wheels(wheels, destination, workspace / STAGE, is_permanent=True)
            staged = Staged(workspace, destination, inventory, files)
            check(staged)
            staged.replace_installed(())
        return "uv" if wheels and destination.uv else "pip"

    def install_for_now(
        self,
        destination: Destination,
        inventory: Inventory,
        files: Collection[PackageFile],
        removed: Collection[str] = (),
    ) -> None:
        """As `install`, into a throw-away environment, from which the `removed` projects go.

        Nothing is compiled to bytecode, and a folder is built as a wheel. uv unpacks the wheels that have arrived
        while the others are downloaded; pip starts too slowly for that.
        """
        with open_workspace(destination.workspace_parent) as workspace:
            stage, unpacked = workspace / STAGE, set[PackageFile]()

            def unpack(batch: Iterable[PackageFile]) -> None:
                wheels = self._wheels_of(batch)
                try:
                    self._unpack_wheels(wheels, destination, stage, is_permanent=False)
                except InstallError as error:
                    if error.installer != "uv":
                        raise
                    # pip takes some flawed wheels that uv refuses.
                    self._unpack_wheels(wheels, destination._replace(uv=None), stage, is_permanent=False)
                unpacked.update(wheels)

            with closing(self._arriving([file for file in files if not file.is_tree])) as batches:
                for batch in batches:
                    unpack(file for file in batch if destination.uv and file.is_wheel)
            unpack(file for file in files if file not in unpacked)
            if inventory.packages or not files:
                Staged(workspace, destination, inventory, files).replace_installed(removed)
            else:
                move_into_empty(stage, destination)

    def _wheels_of(self, files: Iterable[PackageFile]) -> dict[PackageFile, Path]:
        """The wheel of each file: its download, or what is built from that."""
        wanted = list(files)
        for file in wanted:
            if file not in self._wheels:
                self._wheels[file] = self._downloads[file] if file.is_wheel else self._build(file).path
        return {file: self._wheels[file] for file in wanted}

    def location(self, file: PackageFile) -> str:
        """The URL from which a source is built: a checked copy of an sdist, or a tree with the user's login."""
        if not file.is_tree:
            return self.download([file])[0].as_uri()
        urls = (line.requirement.url for line in self.lines.get(file.name, ()) if line.requirement.url)
        return at_commit(next(urls, file.url), commit_of(file.url)) if is_vcs(file.url) else file.url

    def _download(self, number: int, file: PackageFile) -> Path:
        folder = self.folder / f"file-{number}"
        with disk_errors(f"cannot write to {self.folder}"):
            folder.mkdir(exist_ok=True)
        path = archive_of(self.session, file).copy_to(folder)
        for line in () if file.built else self.lines.get(file.name, ()):
            given = {*(f"sha256:{digest}" for digest in line.hashes), *line.other_hashes}
            found = sorted(_hash(path, algorithm) for algorithm in {text.partition(":")[0] for text in given})
            if given and given.isdisjoint(found):
                raise InputError(f"hash mismatch: {file.filename} has {found[0]}", line.place)
        return path

    def _build(self, file: PackageFile, may_be_editable: bool = False) -> BuiltWheel:
        """Build a wheel, with the settings that the user gave for its project. This runs the package's code."""
        from abisolve.environment.building.builder import Builder  # most installs build nothing

        lines = self.lines.get(file.name, ())
        settings = [setting for line in lines for setting in line.config_settings]
        location, is_editable = self.location(file), may_be_editable and any(line.editable for line in lines)
        checkout = self._checkouts() / file.name if is_editable else None
        builder = Builder(self.sources, self.builder, self._inherited, title=str(file), name=file.name)
        try:
            matched = [f"{one.name} @ {self.location(one)}" for one in self._matched.get(file, ()) if not self.against]
            additions = builder.additions._replace(requirements=matched)
            builder.additions, tools = self.against(file) if self.against else (additions, None)
            with self.session.working_on(f"building {file}"):
                return builder.wheel(location, self.folder / f"built-{next(self._numbers)}", settings, checkout, tools)
        except BuildError as error:
            raise InstallError(error.message(str(file)), error.program) from None

    def _checkouts(self) -> Path:
        """The folder where pip would keep the checkouts of editable repositories."""
        prefix = Path(self.sources.python.prefix)
        usual = prefix / "src" if (prefix / "pyvenv.cfg").is_file() else Path("src")
        return Path(self.sources.pip.text("src") or usual).expanduser().absolute()

    def _unpack_trees(self, trees: Mapping[PackageFile, BuiltWheel], destination: Destination, stage: Path) -> None:
        """Unpack the wheels of folders and repositories, and record where they came from."""
        wheels = {file: built.path for file, built in trees.items()}
        self._unpack_wheels(wheels, destination._replace(uv=None), stage, is_permanent=True)
        by_name = {file.name: built for file, built in trees.items()}
        records = sorted(stage.rglob("*.dist-info/direct_url.json"), key=lambda path: len(path.parts))
        for record in records:  # the deeper ones are those of vendored packages
            if built := by_name.pop(project_of(record.parent), None):
                built.source.record_origin(record.parent, built.is_editable)

    def _unpack_wheels(
        self, wheels: Mapping[PackageFile, Path], destination: Destination, stage: Path, is_permanent: bool
    ) -> None:
        if not wheels:
            return
        lines = [f"--find-links {path.parent.as_uri()}" for path in wheels.values()]
        for file, path in wheels.items():
            lines.append(self._requirement(file, path) + (f" --hash={_hash(path)}" if is_permanent else ""))
        listing = self.folder / "requirements.txt"
        with disk_errors(f"cannot write {listing}"):
            listing.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        words = ["--no-deps", "--no-index", "-r", str(listing), *destination.options, str(stage)]
        words += ["--require-hashes"] * is_permanent
        # The installers' settings name indexes, constraints and environments, all of which are settled by now.
        variables = {name: value for name, value in os.environ.items() if not name.startswith(("PIP_", "UV_"))}
        if destination.uv:
            if is_permanent and "UV_COMPILE_BYTECODE" in os.environ:
                variables["UV_COMPILE_BYTECODE"] = os.environ["UV_COMPILE_BYTECODE"]
            options = ["--no-config", "--no-cache", "--offline", "--reinstall", "--python", destination.python]
            self._run("uv", [destination.uv, "pip", "install", *options, *words], variables)
        else:
            pip = self.sources.pip
            compiles = is_permanent and not pip.text("no-compile") and (pip.flag("compile") or not pip.text("compile"))
            options = ["--ignore-installed", "--no-warn-script-location", "--compile" if compiles else "--no-compile"]
            variables["PIP_CONFIG_FILE"] = os.devnull
            self._run_pip(["install", *options, *words], destination.python, variables)

    def _requirement(self, file: PackageFile, wheel: Path) -> str:
        """A wheel as a line for the installer.

        It goes by name and version if it can. By its path, `pip freeze` would name a temporary folder ever after.
        """
        if file.is_wheel and file.source is None and not file.built and local_path(file.url):
            return f"{file.name} @ {file.url}"
        is_renamed = file.is_wheel and parse_version(package_of(self.session, file).metadata.version) != file.version
        is_tree = (file.built.source if file.built else file).is_tree
        # pip accepts a renamed wheel only by URL. A folder's version may change with each build.
        return f"{file.name} @ {wheel.as_uri()}" if is_renamed or is_tree else f"{file.name}=={file.version}"

    def _run_pip(self, words: Sequence[str], python: str, variables: Mapping[str, str]) -> None:
        """Run an interpreter's pip or, if it has none, abisolve's for it."""
        find_pip = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('pip'))"
        has_pip = run_child([python, "-c", find_pip], self.folder, os.environ)[0] == 0
        variables = {**variables, "PYTHONIOENCODING": "utf-8"}
        # The variable overrides pip's configuration, and a pip that is too old for `--python` ignores it.
        if not has_pip or self.sources.pip.text("python"):
            variables["PIP_PYTHON"] = python
        command = [python if has_pip else sys.executable, "-m", "pip", *words]
        self._run("pip", [*command, "--no-input", "--disable-pip-version-check"], variables)

    def _run(self, name: str, command: Sequence[str], variables: Mapping[str, str]) -> None:
        with self.session.working_on("installing"), disk_errors(f"cannot run {name}"):
            code, output = run_child(command, self.folder, variables, inherited=self._inherited)
        if code:
            said = without_credentials(output).strip().splitlines()[-_LINES_SHOWN:]
            raise InstallError("\n  ".join([f"{name} failed while installing; it says:", *said]), name)


def _hash(path: Path, algorithm: str = "sha256") -> str:
    with disk_errors(f"cannot read {path}"), open(path, "rb") as stream:
        return f"{algorithm}:{hashlib.file_digest(stream, algorithm).hexdigest()}"
