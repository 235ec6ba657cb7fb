"""The temporary environment of a run's trials. Between two trials, only the packages that differ are changed."""

import os
import shutil
from collections.abc import Collection, Sequence
from pathlib import Path

from abisolve.environment.install.destination import find_uv, prefix_destination
from abisolve.environment.install.installer import Installer, InstallError
from abisolve.environment.inventory import Inventory
from abisolve.index.sources import Sources
from abisolve.model.errors import InputError
from abisolve.model.files import FileKind, PackageFile
from abisolve.model.target import Interpreter
from abisolve.model.urls import without_credentials
from abisolve.packages.session import Session
from abisolve.targets.environment_folders import command_of, python_in
from abisolve.targets.interpreter import probed
from abisolve.util.processes import run_child

_LINES_SHOWN = 10


class ScratchEnvironment:
    """An environment under `folder`, made from `python` at its first use."""

    def __init__(self, session: Session, python: str, folder: Path, sources: Sources) -> None:
        self._session = session
        self._base = python
        self.folder = folder
        self._prefix = folder / "environment"
        # A build with no isolation needs the packages of the target's environment.
        self._installer = Installer(session, sources, command_of(sources.python), folder)
        self._interpreter: Interpreter | None = None
        self._installed: set[PackageFile] = set()

    @property
    def python(self) -> str:
        """The environment's interpreter, once that is there."""
        return python_in(self._prefix) or str(self._prefix)

    def sync(self, files: Collection[PackageFile]) -> Interpreter:
        """Install exactly these files, remove all others, and return the environment's interpreter.

        Conda packages are installed by the first call alone.
        """
        real = [file for file in files if file.kind not in (FileKind.CONDA_COMPANION, FileKind.UNLOCATED_TREE)]
        try:
            self._interpreter = self._interpreter or self._create([file for file in real if file.is_conda])
            self._change([file for file in real if not file.is_conda], self._interpreter)
        finally:
            stamps = self._session.disk.stamps
            for path in [path for path in stamps if Path(path).is_relative_to(self._prefix)]:
                del stamps[path]
        return self._interpreter

    def _create(self, conda: Sequence[PackageFile]) -> Interpreter:
        shutil.rmtree(self._prefix, ignore_errors=True)  # what a failed attempt left
        if conda:
            if not shutil.which("micromamba"):
                raise InputError("a conda lock is verified with micromamba, which is not on the PATH")
            lock = self.folder / "conda.lock"
            lock.write_text("\n".join(["@EXPLICIT", *(path.as_uri() for path in self._installer.download(conda)), ""]))
            # It would list the environment in the user's ~/.conda/environments.txt.
            create = ["micromamba", "create", "-y", "-r", f"{self.folder}/root"]
            self._run([*create, "-p", self._prefix, "-f", lock], HOME=str(self.folder), USERPROFILE=str(self.folder))
        else:
            self._run([self._base, "-m", "venv", "--without-pip", self._prefix])
        return probed(self.python)

    def _change(self, files: Sequence[PackageFile], interpreter: Interpreter) -> None:
        inventory = Inventory(interpreter, self._session.disk)
        leaving = _with_overlapping({file.name for file in self._installed.difference(files)}, inventory)
        leaving &= {file.name for file in self._installed}
        coming = [file for file in files if file not in self._installed or file.name in leaving]
        destination = prefix_destination(self.python, interpreter.prefix, find_uv())
        try:
            self._installer.install(destination, inventory, coming, leaving)
        except InstallError as error:
            if error.installer != "uv":
                raise
            # pip takes some flawed wheels that uv refuses.
            self._installer.install(destination._replace(uv=None), inventory, coming, leaving)
        self._installed = set(files)

    def _run(self, command: Sequence[str | Path], **variables: str) -> None:
        code, output = run_child(list(map(str, command)), self.folder, {**os.environ, **variables}, cwd=Path())
        if code:
            said = without_credentials(output).strip().splitlines()[-_LINES_SHOWN:]
            raise InstallError("\n  ".join(["cannot make a throw-away environment:", *said]), str(command[0]))


def _with_overlapping(names: set[str], inventory: Inventory) -> set[str]:
    """Some projects, with those that share a path with them, as OpenCV's variants do. Either may have written it."""
    while names:
        sharing = {name for claims in inventory.claims.values() if not names.isdisjoint(claims) for name in claims}
        if sharing <= names:
            break
        names = names | sharing
    return names
