"""Trials of one set of files after another, in one environment, with their results cached."""

import hashlib
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from abisolve.facts.store.codec import pack, unpack
from abisolve.index.sources import Sources
from abisolve.model.errors import InputError
from abisolve.model.faults import LinkReport
from abisolve.model.files import PackageFile
from abisolve.model.target import Target
from abisolve.model.trial_results import Failure, Observation
from abisolve.packages.repository import archive_of
from abisolve.packages.session import Session
from abisolve.reporting.error_summary import error_summary
from abisolve.solve.on_top.installed_environment import InstalledEnvironment
from abisolve.targets.machine import library_path
from abisolve.trial.loading import real_path
from abisolve.trial.outcomes import trial_variables
from abisolve.trial.scratch_environment import ScratchEnvironment
from abisolve.trial.verification import Checks, Examiner
from abisolve.util.processes import scratch_folder
from abisolve.version import __version__

_FORMAT = 3  # raise it when `Observation` changes, or what a trial does
_HASH_ROUNDS = 100_000


@contextmanager
def open_bench(session: Session, sources: Sources, target: Target) -> Iterator["Bench"]:
    """A bench for a target that is this machine. Nothing of it is left afterwards."""
    if target.interpreter.executable is None or target.host is None:
        raise InputError("a lock can be verified only on its own target: name that interpreter with --python")
    with scratch_folder() as folder:
        yield Bench(session, sources, target, folder)


class Bench:
    """Installs sets of files and runs their code. Nothing is installed for as long as the cache has the answers."""

    def __init__(self, session: Session, sources: Sources, target: Target, folder: Path) -> None:
        self.session = session
        self.target = target
        self.may_replay = not session.http.settings.refresh  # whether cached results are used
        self.has_replayed = False
        self._folder = folder
        self._python = str(target.interpreter.executable)
        self._environment = ScratchEnvironment(session, self._python, folder, sources)
        self._held: tuple[frozenset[PackageFile], Examiner] | None = None
        self._seen: dict[object, Observation] = {}

    def run(self, files: Collection[PackageFile], predicted: LinkReport, checks: Checks) -> Observation:
        """Install these files, and really run the checks."""
        if self._held is None or self._held[0] != frozenset(files):
            self._held = None
            python = self._environment.hold(files)
            installed = InstalledEnvironment(self.session, replace(self.target, interpreter=python))
            examiner = Examiner(self.session, installed, self._environment.python, predicted, self._folder)
            self._held = frozenset(files), examiner
        return self._held[1].observe(checks)

    def observe(self, files: Collection[PackageFile], predicted: LinkReport, checks: Checks) -> Observation:
        """As `run`, unless the answer is known."""
        trial = frozenset(files), checks
        if trial not in self._seen:
            key = self._key(files, predicted, checks)
            if key and self.may_replay and (found := self._recalled(key)):
                self.has_replayed = True
                return found
            found = self._seen[trial] = self.run(files, predicted, checks)
            if key and all(map(_is_repeatable, found.failures)):
                self._keep(key, found)
        return self._seen[trial]

    def _recalled(self, key: str) -> Observation | None:
        """The cached result, if the machine's libraries that took part in it are unchanged."""
        stored = unpack(self.session.database.get(key, "observation"))
        if not stored or any(self.session.disk.stamp(path) != stamp for path, stamp in stored["stamps"]):
            return None
        imported, loaded, failures, alarms, _ = _tuples(stored["found"])
        return Observation(imported, loaded, tuple(Failure(*row) for row in failures), alarms)

    def _keep(self, key: str, found: Observation) -> None:
        disk, scratch = self.session.disk, real_path(str(self._folder))
        # Among the stamps are the places where the loader's model looked for a library, and found none.
        paths = {path for path in (*found.libraries, *disk.stamps) if os.path.isabs(path)}
        stamps = [(path, disk.stamp(path)) for path in sorted(paths) if not real_path(path).startswith(scratch)]
        failures = tuple(failure._replace(error=error_summary(failure.error)) for failure in found.failures)
        stored = {"stamps": stamps, "found": found._replace(failures=failures, libraries=())}
        self.session.database.put(key, [("observation", pack(stored))])

    @cached_property
    def _surroundings(self) -> object:
        """What stands for the environment variables, and for the libraries that the loader could find."""
        # Native code reads variables unseen, so all count. A slow, salted hash makes guessing a password costly.
        variables = repr(sorted(trial_variables().items())).encode()
        salt = os.fsencode(self.session.database.folder)
        libraries = sorted(str(path) for folder in library_path() for path in Path(folder).glob("*.so*"))
        stamps = [(path, self.session.disk.stamp(path)) for path in ("/etc/ld.so.cache", *libraries)]
        return hashlib.pbkdf2_hmac("sha256", variables, salt, _HASH_ROUNDS), stamps

    def _key(self, files: Collection[PackageFile], predicted: LinkReport, checks: Checks) -> str | None:
        """A digest of all that a result depends on. There is none with a source tree, whose contents have no hash."""
        if any(file.is_tree for file in files):
            return None
        hashes = sorted(self.session.readers.map(lambda file: archive_of(self.session, file).sha256(), files))
        status = os.stat(self._python)
        python = self.target.identity, status.st_size, status.st_mtime_ns, sorted(self.target.markers.items())
        verdicts = sorted((entry.path, entry.verdict, entry.optional) for entry in predicted.objects)
        faults = sorted(fault.root for fault in predicted.faults)
        subject = _FORMAT, __version__, self.target.rules.identity, python, hashes, verdicts, faults, tuple(checks)
        return "trial:" + hashlib.sha256(repr((subject, self._surroundings)).encode()).hexdigest()


def _is_repeatable(failure: Failure) -> bool:
    """Whether a failure may be cached. The model's predictions are in the key.

    What the machine lacks today it may have tomorrow, and a crash or a failed load leaves no list of its libraries.
    """
    return failure.predicted == "fails" or (failure.want in (None, "optional", "order") and not failure.is_abi)


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
