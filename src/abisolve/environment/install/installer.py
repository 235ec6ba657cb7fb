"""The installer: it puts exact files into an environment, through pip or uv, as one transaction.

Every file is downloaded, checked against its hash, built and unpacked before the environment is touched. pip and uv
are offered those files alone, resolve nothing, and write only to the transaction's workspace.
"""

from __future__ import annotations

import hashlib
import os
import shlex
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Literal

from abisolve.environment.install.destination import Destination
from abisolve.environment.install.staging import STAGE, Staged
from abisolve.environment.install.transaction import open_workspace
from abisolve.environment.inventory import Inventory
from abisolve.files.inputs.requirements import RequirementLine
from abisolve.index.sources import Sources
from abisolve.model.errors import AccessError, InputError, disk_errors
from abisolve.model.filenames import parse_version
from abisolve.model.files import PackageFile
from abisolve.model.urls import at_commit, commit_of, is_vcs, local_path, without_credentials
from abisolve.packages.repository import archive_of, package_of
from abisolve.packages.session import Session
from abisolve.packages.source_builds import pip_variables
from abisolve.util.processes import run_child

_LINES_SHOWN = 20
_UNPACKING = "installing"


class InstallError(AccessError):
    """pip or uv could not build or unpack some files."""

    def __init__(self, message: str, installer: str) -> None:
        super().__init__(message)
        self.installer = installer


class Installer:
    """Fetches, builds and installs files. `folder` keeps them, so that each is fetched and built once."""

    def __init__(
        self,
        session: Session,
        sources: Sources,
        builder: str,
        folder: Path,
        lines: Mapping[str, Sequence[RequirementLine]] | None = None,
        lock: int | None = None,
    ) -> None:
        """`builder` is the interpreter that builds sdists. `lines` are the user's, with hashes and build settings.

        `lock` is the environment's. pip and uv hold it too, in case they outlive this process.
        """
        self._session = session
        self._sources = sources
        self._builder = builder
        self._folder = folder
        self._lines = lines or {}
        self._inherited = [] if lock is None or sys.platform == "win32" else [lock]
        self._downloads: dict[PackageFile, Path] = {}
        self._built: dict[PackageFile, Path] = {}

    def download(self, files: Collection[PackageFile]) -> list[Path]:
        """A checked copy of each file."""
        fresh = [file for file in files if file not in self._downloads]
        numbers = range(len(self._downloads), len(self._downloads) + len(fresh))
        self._session.report("downloading", 0, len(fresh))
        for done, path in enumerate(self._session.readers.map(self._download, numbers, fresh)):
            self._downloads[fresh[done]] = path
            self._session.report("downloading", done + 1, len(fresh))
        return [self._downloads[file] for file in files]

    def install(
        self,
        destination: Destination,
        inventory: Inventory,
        files: Collection[PackageFile],
        removed: Collection[str] = (),
        check: Callable[[Staged], None] | None = None,
    ) -> Literal["pip", "uv"]:
        """Install files in place of their projects' old releases, and remove others. Return the installer's name.

        `check` sees the unpacked files, and stops the install if it raises. With no `check`, the environment is taken
        to be a throw-away one: nothing is compiled to bytecode, and folders are built as wheels.
        """
        is_for_keeps = check is not None
        trees = [file for file in files if file.is_tree and is_for_keeps]
        self.download([file for file in files if not file.is_tree])
        wheels = {file: self._wheel(file) for file in files if file not in trees}
        with open_workspace(destination.workspace_parent) as workspace:
            if trees:
                self._unpack_trees(trees, destination, workspace / STAGE)
            if wheels:
                self._unpack_wheels(wheels, destination, workspace / STAGE, is_for_keeps)
            staged = Staged(workspace, destination, inventory, files)
            if check:
                check(staged)
            staged.replace_installed(removed)
        return "uv" if wheels and destination.uv else "pip"

    def _download(self, number: int, file: PackageFile) -> Path:
        folder = self._folder / f"file-{number}"  # two indexes may have files of one name
        with disk_errors(f"cannot write to {self._folder}"):
            folder.mkdir(exist_ok=True)
        path = archive_of(self._session, file).copy_to(folder)
        for line in self._lines.get(file.name, ()):
            given = {*(f"sha256:{digest}" for digest in line.hashes), *line.other_hashes}
            found = sorted(_hash(path, algorithm) for algorithm in {text.partition(":")[0] for text in given})
            if given and given.isdisjoint(found):
                raise InputError(f"hash mismatch: {file.filename} has {found[0]}", line.place)
        return path

    def _wheel(self, file: PackageFile) -> Path:
        """A downloaded wheel, or the one that an sdist or a source tree builds. A build runs the package's code."""
        if file.is_wheel:
            return self._downloads[file]
        if file not in self._built:
            built = self._folder / f"built-{len(self._built)}"
            source = self._tree_line(file) if file.is_tree else self._line(self._downloads[file].as_uri(), file)
            self._build(f"building {file}", ["wheel", "--wheel-dir", str(built)], [source], self._builder)
            self._built[file] = next(built.glob("*.whl"))
        return self._built[file]

    def _unpack_trees(self, trees: Sequence[PackageFile], destination: Destination, stage: Path) -> None:
        """Have pip build and unpack folders and repositories, so that it records where they came from."""
        words = ["install", "--ignore-installed", "--no-warn-script-location", *destination.options, str(stage)]
        self._build("building", words, list(map(self._tree_line, trees)), destination.python)

    def _build(self, task: str, words: Sequence[str], lines: Sequence[str], python: str) -> None:
        """Run a command of pip's that builds. It gets the sources, for the build requirements."""
        isolation = ["--no-build-isolation"] if self._sources.settings.no_build_isolation else []
        options = ["--no-deps", "--use-pep517", *isolation, "-r", self._listing(lines)]
        variables = pip_variables(self._sources) | {"PIP_USER": "0", "PIP_REQUIRE_HASHES": "0", "PIP_DRY_RUN": "0"}
        self._run_pip(task, [*words, *options], python, {**os.environ, **variables})

    def _unpack_wheels(
        self, wheels: Mapping[PackageFile, Path], destination: Destination, stage: Path, may_compile: bool
    ) -> None:
        lines = [f"--find-links {path.parent.as_uri()}" for path in wheels.values()]
        lines += [f"{self._requirement(file, path)} --hash={_hash(path)}" for file, path in wheels.items()]
        words = ["--no-deps", "--no-index", "--require-hashes", "-r", self._listing(lines)]
        words += [*destination.options, str(stage)]
        # The installers' settings name indexes, constraints and environments, all of which are settled by now.
        variables = {name: value for name, value in os.environ.items() if not name.startswith(("PIP_", "UV_"))}
        if destination.uv:
            if may_compile and "UV_COMPILE_BYTECODE" in os.environ:
                variables["UV_COMPILE_BYTECODE"] = os.environ["UV_COMPILE_BYTECODE"]
            options = ["--no-config", "--no-cache", "--offline", "--reinstall", "--python", destination.python]
            self._run("uv", _UNPACKING, [destination.uv, "pip", "install", *options, *words], variables)
        else:
            pip = self._sources.pip
            compiles = may_compile and not pip.text("no-compile") and (pip.flag("compile") or not pip.text("compile"))
            options = ["--ignore-installed", "--no-warn-script-location", "--compile" if compiles else "--no-compile"]
            variables["PIP_CONFIG_FILE"] = os.devnull
            self._run_pip(_UNPACKING, ["install", *options, *words], destination.python, variables)

    def _requirement(self, file: PackageFile, wheel: Path) -> str:
        """A wheel as a line for the installer.

        It goes by name and version if it can. By its path, `pip freeze` would name a temporary folder ever after.
        """
        if file.is_wheel and file.source is None and local_path(file.url):
            return f"{file.name} @ {file.url}"
        is_renamed = file.is_wheel and parse_version(package_of(self._session, file).metadata.version) != file.version
        # pip accepts a renamed wheel only by URL. A folder's version may change with each build.
        return f"{file.name} @ {wheel.as_uri()}" if is_renamed or file.is_tree else f"{file.name}=={file.version}"

    def _tree_line(self, file: PackageFile) -> str:
        """A folder or a repository as a line of a requirements file, where a login stays out of the process list."""
        line = next((line for line in self._lines.get(file.name, ()) if line.requirement.url), None)
        url = file.url
        if line and line.requirement.url and is_vcs(url):
            url = at_commit(line.requirement.url, commit_of(url))
        if line and line.editable:
            if is_vcs(url) and "egg=" not in url:
                url += f"{'&' if '#' in url else '#'}egg={file.name}"
            return self._line(shlex.join(["-e", url]), file)
        return self._line(f"{file.name} @ {url}", file)

    def _line(self, requirement: str, file: PackageFile) -> str:
        """A requirement, with the build settings that the user gave for its project."""
        settings = (setting for line in self._lines.get(file.name, ()) for setting in line.config_settings)
        return f"{requirement} {shlex.join(f'--config-settings={setting}' for setting in settings)}"

    def _listing(self, lines: Sequence[str]) -> str:
        path = self._folder / "requirements.txt"
        with disk_errors(f"cannot write {path}"):
            path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        return str(path)

    def _run_pip(self, task: str, words: Sequence[str], python: str, variables: Mapping[str, str]) -> None:
        """Run an interpreter's pip or, if it has none, abisolve's for it."""
        has_pip, variables = self._has_pip(python), {**variables, "PYTHONIOENCODING": "utf-8"}
        # The variable overrides pip's configuration, and a pip that is too old for `--python` ignores it.
        if not has_pip or self._sources.pip.text("python"):
            variables["PIP_PYTHON"] = python
        command = [python if has_pip else sys.executable, "-m", "pip", *words]
        self._run("pip", task, [*command, "--no-input", "--disable-pip-version-check"], variables)

    def _has_pip(self, python: str) -> bool:
        code = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('pip'))"
        return run_child([python, "-c", code], self._folder, os.environ)[0] == 0

    def _run(self, name: str, task: str, command: Sequence[str], variables: Mapping[str, str]) -> None:
        # Only a build needs the current folder, for paths in pip's settings. A pip.py there would run in pip's place.
        inside = task == _UNPACKING
        self._session.report(task, 0, 1)
        try:
            with disk_errors(f"cannot run {name}"):
                code, output = run_child(command, self._folder, variables, inside=inside, inherited=self._inherited)
        finally:
            self._session.report(task, 1, 1)
        if code:
            said = without_credentials(output).strip().splitlines()[-_LINES_SHOWN:]
            raise InstallError("\n  ".join([f"{name} failed while {task}; it says:", *said]), name)


def _hash(path: Path, algorithm: str = "sha256") -> str:
    with disk_errors(f"cannot read {path}"), open(path, "rb") as stream:
        return f"{algorithm}:{hashlib.file_digest(stream, algorithm).hexdigest()}"
