"""Run trials: install a set of files in a temporary environment, and run the checks there."""

import os
import shutil
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import permutations
from pathlib import Path

from abisolve.environment.install.destination import find_uv, prefix_destination
from abisolve.environment.install.installer import Installer, InstallError
from abisolve.environment.inventory import Inventory
from abisolve.index.sources import Sources
from abisolve.model.errors import InputError
from abisolve.model.faults import LinkReport
from abisolve.model.files import FileKind, PackageFile
from abisolve.model.target import Interpreter, Target
from abisolve.model.trial_results import TrialResult
from abisolve.model.urls import without_credentials
from abisolve.packages.session import Session
from abisolve.solve.checking.installed_environment import InstalledEnvironment
from abisolve.targets.environment_folders import command_of, python_in
from abisolve.targets.interpreter import probed
from abisolve.trial.checks import Checker, Checks
from abisolve.trial.result_cache import ResultCache
from abisolve.util.graphs import reachable
from abisolve.util.grouping import grouped
from abisolve.util.processes import run_child

_LINES_SHOWN = 10


class TrialRunner:
    """Tries one set of files after another in one environment, which it makes under `folder` at first use.

    Between two trials only the packages that differ are changed, and nothing is installed for a cached result.
    """

    def __init__(self, session: Session, sources: Sources, target: Target, folder: Path) -> None:
        if target.interpreter.executable is None or target.host is None:
            raise InputError("a lock can be verified only on its own target: name that interpreter with --python")
        self.session, self.target = session, target
        self.may_use_cache, self.has_used_cache = not session.http.settings.refresh, False
        self._folder, self._prefix = folder, folder / "environment"
        # A build with no isolation needs the packages of the target's environment.
        self._installer = Installer(session, sources, command_of(sources.python), folder)
        self._interpreter: Interpreter | None = None
        self._installed: set[PackageFile] = set()  # other than conda's
        self._checker: tuple[frozenset[PackageFile], Checker] | None = None
        self._cache: ResultCache | None = ResultCache(session, target, folder)
        self._seen: dict[object, TrialResult] = {}  # in this run, with the whole text of each error

    def run(self, files: Collection[PackageFile], predicted: LinkReport, checks: Checks) -> TrialResult:
        """As `run_uncached`, unless this run or an earlier one has the result."""
        trial, cache = (frozenset(files), checks), self._cache
        if trial not in self._seen:
            key = cache.key(files, predicted, checks) if cache else None
            if cache and key and self.may_use_cache and (result := cache.get(key)):
                self.has_used_cache = True
                return result
            self._seen[trial] = self.run_uncached(files, predicted, checks)
            if cache and key:
                cache.put(key, self._seen[trial])
        return self._seen[trial]

    def run_uncached(self, files: Collection[PackageFile], predicted: LinkReport, checks: Checks) -> TrialResult:
        """Install these files, and run the checks. `predicted` is the loader model's report on the files."""
        if self._checker is None or self._checker[0] != frozenset(files):
            self._checker = None
            installed = InstalledEnvironment(self.session, replace(self.target, interpreter=self._sync(files)))
            self._checker = frozenset(files), Checker(self.session, installed, self._python, predicted, self._folder)
        return self._checker[1].run(checks)

    @property
    def _python(self) -> str:
        return python_in(self._prefix) or str(self._prefix)

    def _sync(self, files: Collection[PackageFile]) -> Interpreter:
        """Install exactly these files, and remove all others. Conda packages are installed by the first call alone."""
        real = [file for file in files if file.kind not in (FileKind.CONDA_COMPANION, FileKind.UNLOCATED_TREE)]
        try:
            self._interpreter = self._interpreter or self._create([file for file in real if file.is_conda])
            self._change([file for file in real if not file.is_conda], self._interpreter)
        finally:
            stamps = self.session.disk.stamps
            for path in [path for path in stamps if Path(path).is_relative_to(self._prefix)]:
                del stamps[path]
        return self._interpreter

    def _create(self, conda: Sequence[PackageFile]) -> Interpreter:
        shutil.rmtree(self._prefix, ignore_errors=True)  # what a failed attempt left
        command = [str(self.target.interpreter.executable), "-m", "venv", "--without-pip", str(self._prefix)]
        variables = dict(os.environ)
        if conda:
            if not shutil.which("micromamba"):
                raise InputError("a conda lock is verified with micromamba, which is not on the PATH")
            lock, folder = self._folder / "conda.lock", str(self._folder)
            lock.write_text("\n".join(["@EXPLICIT", *(path.as_uri() for path in self._installer.download(conda)), ""]))
            command = ["micromamba", "create", "-y", "-r", f"{folder}/root", "-p", str(self._prefix), "-f", str(lock)]
            variables |= {"HOME": folder, "USERPROFILE": folder}  # or it would write to ~/.conda/environments.txt
        code, output = run_child(command, self._folder, variables, cwd=Path())
        if code:
            said = without_credentials(output).strip().splitlines()[-_LINES_SHOWN:]
            raise InstallError("\n  ".join(["cannot make a throw-away environment:", *said]), command[0])
        return probed(self._python)

    def _change(self, files: Sequence[PackageFile], interpreter: Interpreter) -> None:
        inventory = Inventory(interpreter, self.session.disk)
        leaving = {file.name for file in self._installed.difference(files)}
        if leaving:  # so do those that share a path with them, as OpenCV's variants do: either may have written it
            sharing = grouped(pair for claims in inventory.claims.values() for pair in permutations(claims, 2))
            leaving = reachable(leaving, sharing) & {file.name for file in self._installed}
        coming = [file for file in files if file not in self._installed or file.name in leaving]
        destination = prefix_destination(self._python, interpreter.prefix, find_uv())
        try:
            self._installer.install(destination, inventory, coming, leaving)
        except InstallError as error:
            if error.installer != "uv":
                raise
            # pip takes some flawed wheels that uv refuses.
            self._installer.install(destination._replace(uv=None), inventory, coming, leaving)
        self._installed = set(files)
