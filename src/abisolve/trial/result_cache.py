"""The results of earlier trials, kept under a digest of all that they depend on."""

import hashlib
import os
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import Any

from abisolve.facts.store.codec import pack, unpack
from abisolve.model.faults import LinkReport
from abisolve.model.files import PackageFile
from abisolve.model.target import Target
from abisolve.model.trial_results import Failure, TrialResult, error_summary
from abisolve.packages.repository import archive_of
from abisolve.packages.session import Session
from abisolve.targets.hosts.this_machine import library_path
from abisolve.trial.checks import Checks
from abisolve.trial.child_process import trial_variables
from abisolve.trial.child_script import real_path
from abisolve.version import __version__

_FORMAT = 3  # raise it when `TrialResult` changes, or what a trial does
_HASH_ROUNDS = 100_000


class ResultCache:
    """The trials of one target in abisolve's cache. Nothing under the `scratch` folder counts as the machine's."""

    def __init__(self, session: Session, target: Target, scratch: Path) -> None:
        self._session, self._target, self._scratch = session, target, real_path(str(scratch))

    def key(self, files: Collection[PackageFile], predicted: LinkReport, checks: Checks) -> str | None:
        """A digest of all that a result depends on. There is none with a source tree, whose contents have no hash."""
        if any(file.is_tree for file in files):
            return None
        hashes = sorted(self._session.readers.map(lambda file: archive_of(self._session, file).sha256(), files))
        status = os.stat(str(self._target.interpreter.executable))
        python = self._target.identity, status.st_size, status.st_mtime_ns, sorted(self._target.markers.items())
        verdicts = sorted((entry.path, entry.verdict, entry.optional) for entry in predicted.objects)
        faults = sorted(fault.root for fault in predicted.faults)
        subject = _FORMAT, __version__, self._target.rules.identity, python, hashes, verdicts, faults, tuple(checks)
        return "trial:" + hashlib.sha256(repr((subject, self._machine_state)).encode()).hexdigest()

    def get(self, key: str) -> TrialResult | None:
        """The cached result, if the machine's libraries that took part in it are unchanged."""
        stored = unpack(self._session.database.get(key, "observation"))
        if not stored or any(self._session.disk.stamp(path) != stamp for path, stamp in stored["stamps"]):
            return None
        imported, loaded, failures, alarms, _ = _tuples(stored["found"])
        return TrialResult(imported, loaded, tuple(Failure(*row) for row in failures), alarms)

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
