"""Judgments, kept in the cache with all that they rest on.

The key covers the files, the target, the rules and the model's own code. What the model asked of the host and of
other releases is kept beside the result and asked again, so a changed library or a new release is noticed.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from abisolve import link
from abisolve.link.report import Fault, ObjectVerdict, Report, SystemRequirement, Unknown
from abisolve.store import codec
from abisolve.store.database import Database
from abisolve.targets.machine import DiskObjects
from abisolve.version import __version__

Question = Sequence[Any]  # the name of a query, then its arguments
_PARTS = ObjectVerdict, Fault, SystemRequirement, Unknown, Fault


class Verdicts:
    def __init__(self, database: Database, disk: DiskObjects, circumstances: object) -> None:
        """`circumstances` stands for all that shapes the model: the target, the rules and the backend."""
        self._database = database
        self._disk = disk
        self._circumstances = circumstances
        self._asked: list[Question] = []

    def note(self, *question: object) -> None:
        """The judgment in hand rests on this query."""
        self._asked.append(question)

    def judged(self, subject: object, judge: Callable[[], Report], queries: Mapping[str, Callable[..., Any]]) -> Report:
        key = "verdict:" + hashlib.sha256(repr((_model(), self._circumstances, subject)).encode()).hexdigest()
        if kept := codec.unpack(self._database.get(key, "report")):
            stamps, answers, parts = kept
            is_same_host = all(self._disk.stamp(path) == stamp for path, stamp in stamps.items())
            if is_same_host and all(queries[name](*arguments) == answer for name, arguments, answer in answers):
                return _report(parts)
        self._asked.clear()
        report = judge()
        answers = [(name, arguments, queries[name](*arguments)) for name, *arguments in dict.fromkeys(self._asked)]
        self._database.put(key, [("report", codec.pack([self._disk.stamps, answers, report]))])
        return report


@cache
def _model() -> str:
    sources = sorted(path for path in Path(link.__file__).parent.rglob("*.*") if path.suffix in (".py", ".toml"))
    return __version__ + hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def _report(parts: Sequence[Sequence[Sequence[Any]]]) -> Report:
    def value(kind: Any, row: Sequence[Any]) -> Any:
        return kind(*(tuple(item) if isinstance(item, list) else item for item in row))

    return Report(*(tuple(value(kind, row) for row in rows) for kind, rows in zip(_PARTS, parts, strict=True)))
