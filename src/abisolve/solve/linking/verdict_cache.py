"""The cache of link reports.

The key covers the files, their entries in symbol indexes, the target, the rules, and the code of the analysis and of
the extractors. What the analysis asked of the host and of other releases is kept beside the result and asked again, so
a changed library or a new release is noticed.
"""

import hashlib
import logging
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Protocol

from abisolve.facts.store import codec
from abisolve.model.faults import Fault, Gap, LinkReport, ObjectVerdict, SystemRequirement, Unknown
from abisolve.model.remarks import Remark, RemarkKind
from abisolve.model.target import Target
from abisolve.packages.session import Session
from abisolve.version import __version__


def _fault(row: Sequence[Any]) -> Fault:
    fault = Fault(*row)
    return fault._replace(gap=fault.gap and Gap(*fault.gap))


# How to rebuild an item of each field of a `LinkReport`.
_PARTS: list[Callable[[Any], Any]] = [
    ObjectVerdict._make,
    _fault,
    SystemRequirement._make,
    Unknown._make,
    _fault,
    str,
    str,
    _fault,
]
_REMARK_KINDS = {str(kind): kind for group in RemarkKind.__subclasses__() for kind in group}


class Questioned(Protocol):
    """What a judge asks about other releases. An answer is a JSON value."""

    questions: dict[tuple[Any, ...], None]

    def answer(self, name: str, *question: Any) -> object: ...


class VerdictCache:
    def __init__(self, session: Session, target: Target) -> None:
        self._session = session
        self._database, self._disk = session.database, session.disk
        python = target.interpreter
        parts = str(python), python.suffixes, python.version, target.identity, target.rules.identity, target.backend
        self._key_prefix = repr((_analysis_digest(), parts, target.is_for_cuda, target.allow_unlinked))

    def judged(
        self, title: str, subject: object, judge: Callable[[], LinkReport], history: Questioned | None = None
    ) -> LinkReport:
        """The report that is kept for a subject if it still holds. Else a new one, shown as a task while it is made."""
        key = "verdict:" + hashlib.sha256(f"{self._key_prefix} {subject!r}".encode()).hexdigest()
        if kept := codec.unpack(self._database.get(key, "report")):
            stamps, (answers, parts) = kept[0], _decoded(kept[1])
            is_same_host = all(self._disk.stamp(path) == stamp for path, stamp in stamps.items())
            if is_same_host and all(history and history.answer(*asked) == answer for asked, answer in answers):
                logging.getLogger(__name__).debug("cache hit: %s", key[:20])
                return LinkReport(*(tuple(map(make, rows)) for make, rows in zip(_PARTS, parts, strict=True)))
        with self._session.working_on(f"trying {title}"):
            report = judge()
        if self._session.lacks_facts:
            return report
        answers = [(question, history.answer(*question)) for question in list(history.questions)] if history else []
        self._database.put(key, [("report", codec.pack([dict(self._disk.stamps), _encoded([answers, report])]))])
        return report


@cache
def _analysis_digest() -> str:
    """A digest of the code and data that verdicts come from, so that an edit to them discards the old ones."""
    root = Path(__file__).parents[2]
    folders = "link", "facts/extract", "model", "data"
    paths = (path for name in folders for path in (root / name).rglob("*.*"))
    sources = sorted(path for path in paths if path.suffix in (".py", ".toml"))
    return __version__ + hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def _encoded(value: Any) -> Any:
    """A value as lists and maps that the codec can pack. `_decoded` is the reverse."""
    if isinstance(value, Remark):
        return {str(value.kind): _encoded(value.values)}
    return [_encoded(item) for item in value] if isinstance(value, tuple | list) else value


def _decoded(value: Any) -> Any:
    if isinstance(value, dict):
        ((kind, values),) = value.items()
        return Remark(_REMARK_KINDS[kind], _decoded(values))
    return tuple(map(_decoded, value)) if isinstance(value, list) else value
