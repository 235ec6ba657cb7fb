"""Run trials: install a set of files in a temporary environment, run the checks there, and cache the result."""

import hashlib
import json
import os
import shutil
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import permutations
from pathlib import Path
from typing import Any

from abisolve.environment.building.build_settings import build_settings
from abisolve.environment.building.source_metadata import build_python
from abisolve.environment.install.destination import find_uv, prefix_destination
from abisolve.environment.install.installer import Installer, InstallError
from abisolve.environment.inventory import Inventory
from abisolve.environment.own_pip import own_pip_runs_on
from abisolve.facts.store.codec import pack, unpack
from abisolve.index.sources import Sources
from abisolve.model.errors import InputError, disk_errors
from abisolve.model.faults import LinkReport
from abisolve.model.filenames import split_conda_filename
from abisolve.model.package_file import FileKind, PackageFile
from abisolve.model.target import HostKind, Interpreter, Target
from abisolve.model.trial_results import Failure, TrialResult, error_summary
from abisolve.model.urls import without_credentials
from abisolve.packages.repository import archive_of
from abisolve.packages.session import Session
from abisolve.solve.checking.installed_environment import InstalledEnvironment
from abisolve.targets.environment_folders import python_in
from abisolve.targets.hosts.this_machine import library_path
from abisolve.targets.installed_pythons import find_python, language_of
from abisolve.targets.interpreter import probed, running
from abisolve.trial.checks import Checker, Checks
from abisolve.trial.child_process import trial_variables
from abisolve.trial.child_script import real_path
from abisolve.util.graphs import reachable
from abisolve.util.grouping import grouped
from abisolve.util.optional_dependencies import require_conda_extra
from abisolve.util.processes import run_child
from abisolve.version import __version__

_LINES_SHOWN = 10

_FORMAT = 6  # raise it when `TrialResult` changes, or what a trial does
_HASH_ROUNDS = 100_000


def refuse_other_system(target: Target) -> None:
    """Raise InputError unless this machine can run a target's files."""
    platform, here = target.interpreter.platform, running().platform
    if target.host is None:
        raise InputError("a trial needs the links to be checked: it cannot be run with --no-abi, or on this system")
    if target.system.kind is not HostKind.THIS_MACHINE and platform.tags[0] not in here.tags:
        cause = f"this lock is for {platform.name}, and this machine is {here.name}"
        raise InputError(f"a lock can be verified only on its own target: {cause}")


def python_for(target: Target) -> Interpreter:
    """The interpreter of this machine that runs a target's trials. Raise InputError if there is none."""
    python = target.interpreter
    if found := python if python.executable else find_python(python):
        return found
    advice = f"install one, as with `uv python install {python.markers['python_version']}`, or name it with --python"
    raise InputError(f"a trial needs {language_of(python)}, and none was found on this machine; {advice}")


class TrialRunner:
    """Tries one set of files after another in one environment, which it makes under `folder` at first use.

    Between two trials only the wheels that differ are changed, and nothing is installed for a cached result. Other
    conda packages take a new environment.
    """

    def __init__(self, session: Session, sources: Sources, target: Target, folder: Path) -> None:
        refuse_other_system(target)
        self.session, self.target = session, target
        self.may_use_cache, self.has_used_cache = not session.http.settings.refresh, False
        self._folder, self._prefix = folder, folder / "environment"
        self.installer = Installer(session, sources, self._python, folder)
        self._interpreter: Interpreter | None = None
        self._conda: frozenset[PackageFile] = frozenset()
        self._activation: Mapping[str, str] = {}
        self._installed: set[PackageFile] = set()  # other than conda's
        self._checker: tuple[frozenset[PackageFile], Checker] | None = None
        self._cache: ResultCache | None = ResultCache(session, target, folder)
        self._seen: dict[object, TrialResult] = {}  # in this run, with the whole text of each error

    def build_with(self, sources: Sources) -> None:
        """Take the indexes and the settings of builds from other sources."""
        self.installer.sources = sources

    def run(self, files: Collection[PackageFile], predicted: LinkReport, checks: Checks) -> TrialResult:
        """As `run_uncached`, unless this run or an earlier one has the result."""
        trial, cache = (frozenset(files), checks), self._cache
        if trial not in self._seen:
            key = cache.key(files, predicted, checks, self.installer.sources) if cache else None
            if cache and key and self.may_use_cache and (result := cache.get(key)):
                self.has_used_cache = True
                return result
            self._seen[trial] = self.run_uncached(files, predicted, checks)
            if cache and key:
                cache.put(key, self._seen[trial])
        return self._seen[trial]

    def run_uncached(self, files: Collection[PackageFile], predicted: LinkReport, checks: Checks) -> TrialResult:
        """Install these files, and run the checks. `predicted` is the loader model's report on the files."""
        conda = [split_conda_filename(file.filename)[0] for file in files if file.kind is FileKind.CONDA]
        if conda and "python" not in conda:
            if checks.smoke:
                raise InputError("--verify-with takes Python code, and this conda environment has no python")
            return TrialResult()
        if self._checker is None or self._checker[0] != frozenset(files):
            self._checker = None
            installed = InstalledEnvironment(self.session, replace(self.target, interpreter=self._sync(files)))
            checker = Checker(self.session, installed, self._python, predicted, self._folder, self._activation)
            self._checker = frozenset(files), checker
        return self._checker[1].run(checks)

    @property
    def _python(self) -> str:
        return python_in(self._prefix) or str(self._prefix)

    def _sync(self, files: Collection[PackageFile]) -> Interpreter:
        """Install exactly these files, and remove all others."""
        real = [file for file in files if file.kind not in (FileKind.CONDA_COMPANION, FileKind.UNLOCATED_TREE)]
        conda = frozenset(file for file in real if file.is_conda)
        try:
            if self._interpreter is None or conda != self._conda:
                self._interpreter, self._conda, self._installed = None, conda, set()
                shutil.rmtree(self._prefix, ignore_errors=True)
                self._interpreter = self._create_with_conda() if conda else self._create()
            self._change([file for file in real if not file.is_conda], self._interpreter)
        finally:
            stamps = self.session.disk.stamps
            for path in [path for path in stamps if Path(path).is_relative_to(self._prefix)]:
                del stamps[path]
        return self._interpreter

    def _create(self) -> Interpreter:
        python = str(python_for(self.target).executable)
        self._make([python, "-m", "venv", "--without-pip", str(self._prefix)], os.environ)
        # A build with no isolation needs the packages of the target's environment.
        self.installer.builder = build_python(self.installer.sources) or python
        return probed(self._python)

    def _create_with_conda(self) -> Interpreter:
        require_conda_extra()
        exchange, folder = self._folder / "conda.json", str(self._folder)
        archives = self.installer.download(sorted(self._conda, key=str))
        with disk_errors(f"cannot write {exchange}"):
            exchange.write_text(json.dumps(list(map(str, archives))))
        script = [sys.executable, "-P", str(Path(__file__).with_name("conda_script.py"))]
        variables = trial_variables() | {"HOME": folder, "USERPROFILE": folder}  # link scripts may write there
        with self.session.working_on("installing"):
            self._make([*script, str(exchange), str(self._prefix), f"{folder}/packages"], variables)
        self._activation, self.installer.builder = json.loads(exchange.read_text()), self._python
        return probed(self._python)

    def _make(self, command: Sequence[str], variables: Mapping[str, str]) -> None:
        code, output = run_child(command, self._folder, variables, cwd=Path())
        if code:
            said = without_credentials(output).strip().splitlines()[-_LINES_SHOWN:]
            raise InstallError("\n  ".join(["cannot make a throw-away environment:", *said]), command[0])

    def _change(self, files: Sequence[PackageFile], interpreter: Interpreter) -> None:
        inventory = Inventory(interpreter, self.session.disk)
        leaving = {file.name for file in self._installed.difference(files)}
        leaving |= self.installer.match_runtime(files) & {file.name for file in self._installed}
        if leaving:  # so do those that share a path with them, as OpenCV's variants do: either may have written it
            sharing = grouped(pair for claims in inventory.claims.values() for pair in permutations(claims, 2))
            leaving = reachable(leaving, sharing) & {file.name for file in self._installed}
        coming = [file for file in files if file not in self._installed or file.name in leaving]
        uv = find_uv()
        destination = prefix_destination(self._python if uv else self._with_pip(interpreter), interpreter.prefix, uv)
        self.installer.install_for_now(destination, inventory, coming, leaving)
        self._installed = set(files)

    def _with_pip(self, interpreter: Interpreter) -> str:
        """The interpreter that installs. One that is too old for abisolve's pip gets its own, outside the trial."""
        if own_pip_runs_on(interpreter.version):
            return self._python
        folder = self._folder / f"pip-for-{interpreter.version}"
        if not folder.exists():
            self._make([self._python, "-m", "venv", str(folder)], os.environ)
        return str(python_in(folder))


class ResultCache:
    """The trials of one target in abisolve's cache. Nothing under the `scratch` folder counts as the machine's."""

    def __init__(self, session: Session, target: Target, scratch: Path) -> None:
        self._session, self._target, self._scratch = session, target, real_path(str(scratch))

    def key(
        self, files: Collection[PackageFile], predicted: LinkReport, checks: Checks, sources: Sources
    ) -> str | None:
        """A digest of all that a result depends on. There is none with a source tree, whose contents have no hash."""
        if any(file.is_tree for file in files):
            return None
        hashes = sorted(self._session.readers.map(lambda file: archive_of(self._session, file).sha256(), files))
        hashes += sorted(build_settings(sources, file.name).digest for file in files if not file.is_binary)
        python: list[object] = [self._target.identity, sorted(self._target.markers.items())]
        if not any(file.is_conda for file in files):
            status = os.stat(executable := str(python_for(self._target).executable))
            python += executable, status.st_size, status.st_mtime_ns
        verdicts = sorted((entry.path, entry.verdict, entry.optional) for entry in predicted.objects)
        faults = sorted(fault.root for fault in predicted.faults)
        subject = _FORMAT, __version__, self._target.rules.identity, python, hashes, verdicts, faults, tuple(checks)
        return "trial:" + hashlib.sha256(repr((subject, self._machine_state)).encode()).hexdigest()

    def get(self, key: str) -> TrialResult | None:
        """The cached result, if the machine's libraries that took part in it are unchanged."""
        stored = unpack(self._session.database.get(key, "observation"))
        if not stored or any(self._session.disk.stamp(path) != stamp for path, stamp in stored["stamps"]):
            return None
        found = TrialResult(*_tuples(stored["found"]))
        return found._replace(failures=tuple(Failure(*row) for row in found.failures))

    def put(self, key: str, found: TrialResult) -> None:
        """Keep a result, unless the same trial could end otherwise tomorrow."""
        for failure in found.failures:
            # The machine may get what it lacks, and a crash or a failed load leaves no list of its libraries.
            if failure.predicted != "fails" and (failure.is_abi or failure.want not in (None, "optional", "order")):
                return
        disk, scratch = self._session.disk, self._scratch
        # Among the stamps are the places where the loader's model looked for a library, and found none.
        paths = {path for path in (*found.libraries, *disk.stamps) if os.path.isabs(path)}
        stamps = [(path, disk.stamp(path)) for path in sorted(paths) if not real_path(path).startswith(scratch)]
        failures = tuple(failure._replace(error=error_summary(failure.error)) for failure in found.failures)
        stored = {"stamps": stamps, "found": found._replace(failures=failures, libraries=())}
        self._session.database.put(key, [("observation", pack(stored))])

    @cached_property
    def _machine_state(self) -> object:
        """A digest of the environment variables, and the stamps of the libraries that the loader could find."""
        # Native code reads variables unseen, so all count. A slow, salted hash makes guessing a password costly.
        variables = repr(sorted(trial_variables().items())).encode()
        salt = os.fsencode(self._session.database.folder)
        libraries = sorted(str(path) for folder in library_path() for path in Path(folder).glob("*.so*"))
        stamps = [(path, self._session.disk.stamp(path)) for path in ("/etc/ld.so.cache", *libraries)]
        return hashlib.pbkdf2_hmac("sha256", variables, salt, _HASH_ROUNDS), stamps


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
