"""conda's explicit file, with a requirements.txt beside it for the wheels."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from abisolve.files.lockfile.header import check_version, header_comments
from abisolve.files.lockfile.lock_format import Choice, FileFormat, Texts, Writer, as_text, refuse_conflict
from abisolve.files.lockfile.note_syntax import COMMENT, note_comments, notes_in, without_comments
from abisolve.files.lockfile.requirements_txt import read_requirements, render_text
from abisolve.model.errors import InputError
from abisolve.model.filenames import CONDA_SUFFIXES, split_conda_filename
from abisolve.model.lock import Artifact, Lock, LockedPin, StoredLock
from abisolve.model.target import subdir_of
from abisolve.model.urls import filename_of, to_url
from abisolve.util.optional_dependencies import require_conda_extra
from abisolve.util.text import read_text

_INSTALL_WHEELS = "Then install its wheels: pip install --no-deps -r "


def _render(locks: Sequence[Lock], path: Path | None) -> Texts:
    (lock,) = locks
    if lock.wheels and path is None:
        raise InputError("an explicit lock with wheels is two files, so it cannot be printed; name one with -o")
    texts: dict[Path | None, str] = {}
    advice = []
    if path and (lock.wheels or (path.is_file() and _named_wheels_file(path, read_text(path)))):
        wheels = _choose_wheels_file(path)
        texts[wheels] = render_text([replace(lock, left_out=())], f"The wheels of {path.name}.")
        advice.append(_INSTALL_WHEELS + wheels.name)
    subdir = subdir_of(lock.target.interpreter.platform)
    lines = [*header_comments(locks, *advice), f"# platform: {subdir}", "@EXPLICIT"]
    for entry in lock.conda:
        digest = entry.hashes.get("sha256") or entry.hashes.get("md5")
        lines += [entry.file.url + (f"#{digest}" if digest else ""), *note_comments(entry.notes)]
    return {path: as_text(lines), **texts}


def _named_wheels_file(explicit: Path, text: str) -> Path | None:
    """The requirements file that an explicit lock's header names, if any."""
    match = re.search(rf"(?m)^# {_INSTALL_WHEELS}([^/\r\n]+)", text)
    return explicit.with_name(match[1]) if match else None


def _choose_wheels_file(explicit: Path) -> Path:
    """Where the wheels go, beside an explicit lock. A file that the user wrote is never overwritten."""
    for path in (explicit.with_name("requirements.txt"), explicit.with_name(f"{explicit.stem}-requirements.txt")):
        if not path.exists() or f"The wheels of {explicit.name}." in read_text(path):
            return path
    raise InputError(f"the wheels would go in {path}, which is another file; name another output with -o")


def _read(path: Path, text: str, choice: Choice) -> StoredLock:
    require_conda_extra()
    check_version(text, path)
    pins: list[LockedPin] = []
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if line.startswith(COMMENT) and pins:
            pins[-1] = pins[-1]._replace(notes=[*pins[-1].notes, *notes_in([line])])
        elif line and not line.startswith(("#", "@EXPLICIT")):
            url, _, digest = line.partition("#")
            filename, digest = filename_of(url), digest.removeprefix("sha256:")
            if not filename.endswith(CONDA_SUFFIXES):
                raise InputError("this is not the URL of a conda package", f"{path}:{number}")
            name, version, _ = split_conda_filename(filename)
            artifact = Artifact(to_url(url), filename, digest if len(digest) == 64 else None)
            pins.append(LockedPin(name, version, [artifact]))
    wheels = _named_wheels_file(path, text)
    if wheels is None or (choice.is_for_rewriting and not wheels.is_file()):
        return StoredLock(conda=pins)
    wheels_text = read_text(wheels)
    refuse_conflict(wheels_text, wheels)
    return read_requirements(wheels, wheels_text)._replace(conda=pins)


_WRITER = Writer(_render, without_comments, "conda.lock", is_conda=True, holds_several_targets=False)
FORMAT = FileFormat("explicit", lambda path, text: "@EXPLICIT" in text, _read, _WRITER)
