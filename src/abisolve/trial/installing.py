"""A throw-away environment, which is changed by differences from one set of files to the next."""

import os
import shutil
import sys
import sysconfig
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from abisolve.installed.discovery import find_packages
from abisolve.installed.processes import run_child
from abisolve.model.errors import AccessError, InputError
from abisolve.model.files import PackageFile
from abisolve.model.target import Interpreter
from abisolve.model.urls import without_credentials
from abisolve.packages.repository import archive_of
from abisolve.packages.session import Session
from abisolve.targets.folders import python_in
from abisolve.targets.interpreter import probed

_LINES_SHOWN = 10


class InstallError(AccessError):
    """An installer refused some files."""


class ScratchEnvironment:
    """An environment under `folder`, made from `python` at its first use. `variables` are for pip."""

    def __init__(self, session: Session, python: str, folder: Path, variables: Mapping[str, str]) -> None:
        self._session = session
        self._base = python
        self._folder = folder
        self._variables = variables
        self._prefix = folder / "environment"
        self._interpreter: Interpreter | None = None
        self._installed: set[PackageFile] = set()
        self._places: dict[PackageFile, str] = {}

    @property
    def python(self) -> str:
        """The environment's interpreter, once that is there."""
        return python_in(self._prefix) or str(self._prefix)

    def hold(self, files: Collection[PackageFile]) -> Interpreter:
        """Make it hold exactly these files, and return its interpreter.

        The files are fetched here, so that it gets the very bytes that were checked. Conda's can be given only once.
        """
        real = [file for file in files if file.filename and not file.url.startswith("tree:")]
        self._fetch([file for file in real if file not in self._places])
        self._session.report("installing", 0, 1)
        try:
            self._interpreter = self._interpreter or self._create([file for file in real if file.is_conda])
            self._change([file for file in real if not file.is_conda], self._interpreter)
        except InstallError:
            # What a failed installer left is not known, so the next set starts afresh.
            shutil.rmtree(self._prefix, ignore_errors=True)
            self._interpreter, self._installed = None, set()
            raise
        finally:
            self._session.report("installing", 1, 1)
            stamps = self._session.disk.stamps
            for path in [path for path in stamps if Path(path).is_relative_to(self._prefix)]:
                del stamps[path]
        return self._interpreter

    def _fetch(self, files: Sequence[PackageFile]) -> None:
        def fetched(number: int, file: PackageFile) -> str:
            if file.is_tree:
                return file.url
            folder = self._folder / f"file-{number}"  # two indexes may have files of one name
            folder.mkdir(exist_ok=True)
            return str(archive_of(self._session, file).copy_to(folder))

        self._session.report("downloading", 0, len(files))
        numbers = range(len(self._places), len(self._places) + len(files))
        for done, place in enumerate(self._session.readers.map(fetched, numbers, files)):
            self._places[files[done]] = place
            self._session.report("downloading", done + 1, len(files))

    def _create(self, conda: Sequence[PackageFile]) -> Interpreter:
        if conda:
            if not shutil.which("micromamba"):
                raise InputError("a conda lock is verified with micromamba, which is not on the PATH")
            lock = self._folder / "conda.lock"
            lock.write_text("\n".join(["@EXPLICIT", *(Path(self._places[file]).as_uri() for file in conda), ""]))
            # It would list the environment in the user's ~/.conda/environments.txt.
            create = ["micromamba", "create", "-y", "-r", f"{self._folder}/root"]
            self._run([*create, "-p", self._prefix, "-f", lock], HOME=str(self._folder), USERPROFILE=str(self._folder))
        else:
            self._run([self._base, "-m", "venv", "--without-pip", self._prefix])
        return probed(self.python)

    def _change(self, files: Sequence[PackageFile], interpreter: Interpreter) -> None:
        if leaving := self._installed.difference(files):
            leaving |= self._overlapping(leaving, interpreter)
            names = sorted(file.name for file in leaving)
            if not self._uv("uninstall", "--", *names):
                self._pip("uninstall", "--yes", "--", *names)
            self._installed -= leaving
        coming = [file for file in files if file not in self._installed]
        wheels = [self._places[file] for file in coming if file.is_wheel]
        # pip has the settings that a build needs. It also takes some flawed wheels that uv refuses.
        if wheels and self._uv("install", "--no-deps", "--no-index", "--reinstall", "--", *wheels):
            coming = [file for file in coming if not file.is_wheel]
        if coming:
            self._pip("install", "--no-deps", "--no-compile", "--", *(self._places[file] for file in coming))
        self._installed = set(files)

    def _overlapping(self, leaving: Collection[PackageFile], interpreter: Interpreter) -> set[PackageFile]:
        """The installed files that share a path with those that leave, as OpenCV's variants do. They would lose it."""
        packages = find_packages(interpreter.sites, interpreter.prefix, self._session.disk)[0]
        names = {file.name for file in leaving}
        while True:
            paths = {path for package in packages if package.name in names for path in package.file_sizes()}
            sharing = {package.name for package in packages if not paths.isdisjoint(package.file_sizes())}
            if sharing <= names:
                return {file for file in self._installed if file.name in names}
            names |= sharing

    def _uv(self, verb: str, *words: str) -> bool:
        """Have uv do something, and say whether it did."""
        uv = shutil.which("uv") or shutil.which("uv", path=sysconfig.get_path("scripts"))
        if uv is None:
            return False
        variables = {name: value for name, value in os.environ.items() if not name.startswith("UV_")}
        options = ["--quiet", "--no-config", "--no-cache", "--offline", "--python", self.python]
        return run_child([os.path.abspath(uv), "pip", verb, *options, *words], self._folder, variables)[0] == 0

    def _pip(self, verb: str, *words: str) -> None:
        self._run([sys.executable, "-m", "pip", "--python", self.python, verb, "--no-input", "--quiet", *words])

    def _run(self, command: Sequence[str | Path], **more: str) -> None:
        variables = {**os.environ, **self._variables, **more}
        code, output = run_child(list(map(str, command)), self._folder, variables, inside=False)
        if code:
            said = without_credentials(output).strip().splitlines()[-_LINES_SHOWN:]
            raise InstallError("\n  ".join(["cannot install into a throw-away environment:", *said]))
