"""The results of earlier locks, so that a request which has not changed needs no solve.

The target and the inputs are always read anew, and an answer is filed under them. It is given again only while the
index pages, symbol indexes and system libraries that it rests on are the same. Seeing to that makes no request, so a
page that would have to be asked for again leads to a solve.
"""

import hashlib
import json
import logging
import os
from collections.abc import Sequence
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any

from abisolve.facts.store.codec import pack, unpack
from abisolve.model import results
from abisolve.model.request import LockRequest
from abisolve.model.results import LockResult
from abisolve.operations.lock_output import Output
from abisolve.packages.session import Session
from abisolve.solve.inputs import TargetInputs
from abisolve.targets.gpu_detection import detected

_PARTS: dict[str, type] = {
    "packages": results.LockedPackage,
    "changes": results.PinChange,
    "report": results.Report,
    "objects": results.ObjectReport,
    "faults": results.LinkFault,
    "system_requirements": results.SystemLibrary,
}


class Answers:
    """The place in the cache for the result of one request."""

    def __init__(self, session: Session, request: LockRequest, output: Output, read: Sequence[TargetInputs]) -> None:
        self._session = session
        # These rest on more than pages and hashed files: on an environment, a channel, a trial or another's index.
        rests_on_more = request.keep_installed or output.writer.is_conda or request.verify
        self._is_possible = not (rests_on_more or request.settings.symbol_index)
        question = replace(request, settings=replace(request.settings, offline=False))
        self._key = "answer:" + _digest([os.getcwd(), question, output.old_text])
        self._inputs = None
        if self._is_possible:
            self._inputs = _digest([_code_stamp(), session.index_state(), *map(_circumstances, read)])

    def recalled(self) -> LockResult | None:
        """The earlier result, if it still holds. Someone who asks to see the solver's decisions gets a solve."""
        session = self._session
        if not self._is_possible or logging.getLogger("abisolve").isEnabledFor(logging.INFO):
            return None
        kept = unpack(session.database.get(self._key, "answer"))
        holds = (
            kept
            and kept["inputs"] == self._inputs
            and all(session.pages.digest_at_hand(url) == digest for url, digest in kept["pages"].items())
            and all(session.disk.stamp(path) == stamp for path, stamp in kept["stamps"].items())
            and (kept["gpu"] is None or kept["gpu"] == repr(detected()))
        )
        return _restored(LockResult, kept["result"]) if holds else None

    def keep(self, result: LockResult, looked_at_gpu: bool) -> None:
        """Store a result, unless something that it rests on could change unseen."""
        session = self._session
        if self._is_possible and session.is_repeatable:
            answer = {
                "inputs": self._inputs,
                "pages": dict(session.pages.digests),
                "stamps": dict(session.disk.stamps),
                "gpu": repr(detected()) if looked_at_gpu else None,
                "result": results.plain(result),
            }
            session.database.put(self._key, [("answer", pack(answer))])


def _circumstances(read: TargetInputs) -> object:
    """What a solve is given for one target, other than the request and the earlier lock."""
    target, sources = read.target, read.inputs.sources
    return [
        _values(target, but=("host", "rules")),  # its `identity` stands for the host
        target.rules.identity,
        _values(sources, but=("settings", "pip")),  # what pip's settings say is among the rest
        read.inputs.given,
    ]


def _code_stamp() -> list[tuple[str, int, int]]:
    """A value that changes when abisolve's own code or data does."""
    folders, stamps = [str(Path(__file__).parents[1])], []
    for folder in folders:
        for entry in os.scandir(folder):
            if entry.is_file():
                stamps.append((entry.name, entry.stat().st_size, entry.stat().st_mtime_ns))
            elif entry.name not in ("__pycache__", "shards"):
                folders.append(entry.path)
    return stamps


def _digest(value: object) -> str:
    def as_json(part: object) -> object:
        if isinstance(part, set | frozenset):
            return sorted(map(str, part))
        return _values(part) if is_dataclass(part) else str(part)

    return hashlib.sha256(json.dumps(value, default=as_json).encode()).hexdigest()


def _values(record: Any, but: Sequence[str] = ()) -> list[object]:
    return [getattr(record, field.name) for field in fields(record) if field.name not in but]


def _restored(kind: type, value: Any) -> Any:
    """A result, or a part of one, from what `results.plain` made of it."""
    if isinstance(value, dict):
        return kind(**{name: _restored(_PARTS.get(name, str), part) for name, part in value.items()})
    return tuple(_restored(kind, item) for item in value) if isinstance(value, list) else value
