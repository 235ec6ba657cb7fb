"""Trials of one set of files after another, in one environment, with their results cached."""

import hashlib
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from abisolve.index.sources import Sources
from abisolve.installed.environment import InstalledEnvironment
from abisolve.installed.processes import scratch_folder
from abisolve.model.errors import InputError
from abisolve.model.faults import LinkReport
from abisolve.model.files import PackageFile
from abisolve.model.target import Target
from abisolve.model.trials import Failure, Observation
from abisolve.packages.repository import archive_of
from abisolve.packages.session import Session
from abisolve.packages.source_builds import pip_variables
from abisolve.store.codec import pack, unpack
from abisolve.trial.installing import ScratchEnvironment
from abisolve.trial.verification import Checks, Examiner
from abisolve.version import __version__

_FORMAT = 2  # raise it when `Observation` changes, or what a trial does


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
        self._folder = folder
        self._python = str(target.interpreter.executable)
        self._environment = ScratchEnvironment(session, self._python, folder, pip_variables(sources))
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
            key, database = self._key(files, predicted, checks), self.session.database
            stored = unpack(database.get(key, "observation")) if key else None
            if stored and not self.session.http.settings.refresh:
                imported, loaded, failures, alarms = _tuples(stored)
                return Observation(imported, loaded, tuple(Failure(*row) for row in failures), alarms)
            found = self._seen[trial] = self.run(files, predicted, checks)
            # What the machine lacks today it may have tomorrow. The model's own predictions are in the key.
            if key and all(f.want in (None, "optional") or f.predicted == "fails" for f in found.failures):
                database.put(key, [("observation", pack(found))])
        return self._seen[trial]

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
        return "trial:" + hashlib.sha256(repr(subject).encode()).hexdigest()


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
