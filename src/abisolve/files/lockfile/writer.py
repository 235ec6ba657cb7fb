"""The interface of a lock format that abisolve writes, and helpers for those that are lines of text."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from abisolve.files.lockfile.note_syntax import COMMENT
from abisolve.model.lock import Lock
from abisolve.util.words import printable

Texts = Mapping[Path | None, str]  # a lock can be two files; None stands for stdout


class Writer(NamedTuple):
    """How a format is written."""

    render: Callable[[Sequence[Lock], Path | None], Texts]  # from the lock of each target, and the output's path
    comparable: Callable[[str], object]  # what `--check` compares: a file's contents without its header and its notes
    usual_name: str
    is_conda: bool = False
    names_files: bool = False  # it gives each file's URL and hash, where a requirements file gives a version
    holds_several_targets: bool = True
    check_name: Callable[[Path], None] = lambda path: None  # raises InputError if installers would not read the file


def as_text(lines: Iterable[str]) -> str:
    """The lines as a file. Names come from indexes and wheels, so a line break in one is escaped."""
    return "".join(printable(line) + "\n" for line in lines)


def without_comments(text: str) -> list[str]:
    """The lines of a lock without its header and its notes."""
    return [line for line in text.splitlines() if line and not line.startswith("#") and COMMENT not in line]
