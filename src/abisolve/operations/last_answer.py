"""The result of the last lock, so that a request which has not changed needs no solve.

The targets and the inputs are always read anew, and an answer is filed under all that they hold. While the solve runs,
what it reads is recorded. The answer is given again only while each of those things is the same, and is not stored if
one of them cannot be checked. So a feature that reads something new has nothing to declare here.

Pages of the indexes that are no longer fresh are asked for all at once. Any other stale page leads to a solve.
"""

import hashlib
import json
import logging
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any

from abisolve.facts.store.codec import pack, unpack
from abisolve.index.pip_settings import PipSettings
from abisolve.model import results
from abisolve.model.request import LockRequest, Settings
from abisolve.model.results import LockResult
from abisolve.model.target import Target
from abisolve.model.user_code import UserCode
from abisolve.operations.lock_output import Output
from abisolve.packages.session import OVERRULED, Session
from abisolve.solve.request_inputs import TargetInputs
from abisolve.util.reads import recheck, recording, stamp

_CODE = str(Path(__file__).parents[1])
# The keys of the cache whose values follow from a hash, or from something that is checked. Any other, such as that of
# a conda channel, a trial or a file with no hash, stands for something that may change unseen.
_STABLE_KEYS = ("sha256:", "derived:", "commit:", "verdict:", "disk:", "page:", "import:", "answer:", OVERRULED)
_PARTS: dict[str, type] = {
    "packages": results.LockedPackage,
    "changes": results.PinChange,
    "report": results.Report,
    "objects": results.ObjectReport,
    "faults": results.LinkFault,
    "system_requirements": results.SystemLibrary,
}


class LastAnswer:
    """The place in the cache for the result of one request."""

    def __init__(self, session: Session, request: LockRequest, output: Output, read: Sequence[TargetInputs]) -> None:
        self._session = session
        self._output = str(output.path)
        self._sources = [one.inputs.sources for one in read]
        self._key = "answer:" + _digest([os.getcwd(), request, output.old_text])
        symbol_indexes = session.symbols.digest(), session.database.get(OVERRULED, "latest")
        try:
            self._inputs: str | None = _digest([_code_stamp(), symbol_indexes, read])
        except TypeError:  # an input is more than a value, as an installed environment is
            self._inputs = None
        if request.wheel_dir:  # a build depends on compilers and variables, and has a cache of its own
            self._inputs = None
        session.http.requested.clear()  # what the inputs took is fetched on each run

    def recall(self) -> LockResult | None:
        """The earlier result, if it still holds. Someone who gives `--rebuild` or `-v` gets a solve."""
        session = self._session
        if (
            self._inputs is None
            or session.http.settings.refresh
            or logging.getLogger("abisolve").isEnabledFor(logging.INFO)
        ):
            return None
        kept = unpack(session.database.get(self._key, "answer"))
        holds = (
            kept
            and kept["inputs"] == self._inputs
            and all(session.disk.stamp(path) == seen for path, seen in kept["libraries"].items())
            and all(stamp(path) == seen for path, seen in kept["paths"].items())
            and all(recheck(name) == seen for name, seen in kept["results"].items())
            and self._are_unchanged(kept["pages"], kept["logins"])
        )
        return _restored(LockResult, kept["result"]) if holds else None

    def _are_unchanged(self, digests: Mapping[str, str], logins: str) -> bool:
        """Whether the pages at some URLs still have these digests. `logins` is the `_logins` of the earlier solve."""
        pages, http = self._session.pages, self._session.http
        at_hand = {url: pages.digest_at_hand(url) for url in digests}
        if any(found not in (None, digests[url]) for url, found in at_hand.items()):
            return False
        stale = {url: url.rsplit("/", 2)[0] for url, found in at_hand.items() if not found}  # each with its index
        if not stale:
            return True
        if not set(stale.values()) <= {index for sources in self._sources for index in sources.connect(http)}:
            return False
        if logins != _logins(self._session):
            return False  # the solve met a login in another URL, which an index on that host may need
        found = self._session.lookups.map(pages.digest_now, stale, stale.values())
        return list(found) == [digests[url] for url in stale]

    def record(self, solve: Callable[[], LockResult]) -> LockResult:
        """Run a solve, and store its result with what it read, if all of that can be checked."""
        if self._inputs is None:
            return solve()
        session = self._session
        with recording() as reads:
            result = solve()
        if not reads.has_run_programs and _used_only_pages_and_hashes(session):
            # The answer is filed under our code already, and under the lock, which each run rewrites.
            paths = {path: seen for path, seen in dict(reads.paths).items() if not path.startswith(_CODE + os.sep)}
            paths.pop(self._output, None)
            answer = {
                "inputs": self._inputs,
                "pages": {url: digest for url, digest in dict(session.pages.digests).items() if digest},
                "logins": _logins(session),
                "libraries": dict(session.disk.stamps),
                "paths": paths,
                "results": reads.results,
                "result": results.plain(result),
            }
            session.database.put(self._key, [("answer", pack(answer))])
        return result


def _logins(session: Session) -> str:
    """A hash of the URLs that came with a login so far. The logins themselves are no part of it."""
    return _digest(session.http.credentials.urls())


def _used_only_pages_and_hashes(session: Session) -> bool:
    """Whether all that came from servers, now or through the cache, was an index page or a file with a known hash."""
    # A `.metadata` file (PEP 658) counts as the wheel that it describes.
    requested = {re.sub(r"^([^?]*)\.metadata(?=\?|$)", r"\1", url) for url in set(session.http.requested)}
    return (
        not session.http.has_failed
        and requested <= {*session.pages.digests, *(file.url for file in session.files() if file.sha256)}
        and all(key.startswith(_STABLE_KEYS) for key in set(session.database.used_keys))
    )


def _code_stamp() -> list[tuple[str, int, int]]:
    """A value that changes when abisolve's code or data does."""
    folders, stamps = [_CODE], []
    for folder in folders:
        for entry in os.scandir(folder):
            if entry.is_file():
                stamps.append((entry.name, entry.stat().st_size, entry.stat().st_mtime_ns))
            elif entry.name not in ("__pycache__", "shards"):
                folders.append(entry.path)
    return stamps


def _digest(value: object) -> str:
    """A hash of nested values. Raise TypeError for an object whose text would not show what it holds."""
    return hashlib.sha256(json.dumps(value, default=_as_json).encode()).hexdigest()


def _as_json(value: Any) -> object:
    if isinstance(value, set | frozenset):
        return sorted(map(str, value))
    if isinstance(value, PipSettings):
        return value.variables()
    if isinstance(value, UserCode):
        return value.digest, value.notices
    if isinstance(value, Settings):
        value = replace(value, offline=False)  # an answer from the network holds offline too
    if is_dataclass(value):
        named = {field.name: getattr(value, field.name) for field in fields(value)}
        # A target's `identity` stands for its host.
        return named | {"host": None, "rules": value.rules.identity} if isinstance(value, Target) else named
    if repr(value) == object.__repr__(value):
        raise TypeError
    return str(value)


def _restored(kind: type, value: Any) -> Any:
    """A result, or a part of one, from what `results.plain` made of it."""
    if isinstance(value, dict):
        return kind(**{name: _restored(_PARTS.get(name, str), part) for name, part in value.items()})
    return tuple(_restored(kind, item) for item in value) if isinstance(value, list) else value
