"""The lock as requirements.txt. docs/lock-format.md describes it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from packaging.version import Version

from abisolve.errors import InputError
from abisolve.files import PackageFile
from abisolve.formats.requirements import logical_lines
from abisolve.sources.filenames import normal_name, parse_version, split_filename
from abisolve.sources.urls import filename_of
from abisolve.words import printable

FORMAT = 1
_NOTE = "    # abisolve: "
_FORMAT = re.compile(r"^# .*abisolve.*\(lock format (\d{1,9})\)", re.MULTILINE)
_PIN = re.compile(r"([\w.-]+)\s*(?:\[[^\]]*\])?\s*===?\s*([\w.+!-]+)(?=[\s;]|$)")
_REPOSITORY = re.compile(r"([\w.-]+)\S* @ \w+\+\w+://|-e \w+\+\w+://\S*[#&]egg=([\w.-]+)")
_ARCHIVE = re.compile(r"[^\s@]+\.(?:whl|tar\.gz|zip)(?=[\s#?;\[]|$)")


class Entry(NamedTuple):
    name: str
    version: Version
    text: str = ""  # the requirement as it is written
    hashes: tuple[str, ...] = ()
    via: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    file: PackageFile | None = None
    is_renamed: bool = False  # its metadata gives another version than its name


def render(header: Sequence[str], options: Sequence[str], entries: Iterable[Entry], annotation: str) -> str:
    lines = [
        *(f"# {line}".rstrip() for line in header),
        *([""] * bool(header and options)),
        *options,
        *[""] * bool(options),
    ]
    for entry in entries:
        requirement = [entry.text, *(f"    --hash=sha256:{digest}" for digest in entry.hashes)]
        lines += [f"{line} \\" for line in requirement[:-1]] + requirement[-1:]
        via = entry.via if annotation != "none" else ()
        if via and annotation == "line" and not entry.hashes:
            lines[-1] = f"{lines[-1]:24}  # via {', '.join(via)}"
        elif len(via) == 1 or (via and annotation == "line"):
            lines.append(f"    # via {', '.join(via)}")
        elif via:
            lines += ["    # via", *(f"    #   {source}" for source in via)]
        lines += [_NOTE + note for note in entry.notes]
    # Names come from indexes and wheels. None of them may start a line of its own.
    return "".join(printable(line) + "\n" for line in lines)


def check_version(text: str, name: object) -> None:
    if (match := _FORMAT.search(text)) and int(match[1]) > FORMAT:
        raise InputError(f"{name} has lock format {match[1]}, and this abisolve reads up to {FORMAT}: upgrade abisolve")


def read_entries(text: str) -> Iterator[Entry]:
    """The pins of an existing lock, with their notes. Lines that are not pins are passed over."""
    physical = text.splitlines()
    logical = list(logical_lines(text))
    ends = [number - 1 for number, _ in logical[1:]] + [len(physical)]
    for (number, line), end in zip(logical, ends, strict=False):
        pin, file = _PIN.match(line), _ARCHIVE.search(line)
        parts = (normal_name(pin[1]), pin[2]) if pin else split_filename(filename_of(file[0])) if file else None
        if repository := _REPOSITORY.match(line):
            parts = normal_name(repository[1] or repository[2]), "0"
        if parts and (repository or not line.startswith("-")) and (version := parse_version(parts[1])):
            hashes = tuple(re.findall(r"--hash[= ]sha256:(\w{64})", line))
            notes = tuple(note.removeprefix(_NOTE) for note in physical[number:end] if note.startswith(_NOTE))
            yield Entry(parts[0], version, hashes=hashes, notes=notes)
