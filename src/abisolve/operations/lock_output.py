"""The file that `lock` writes: its format, what it held before, and its replacement."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from abisolve.data.project_managers import conda_manifests
from abisolve.files.lockfile import WRITTEN_FORMATS, format_of
from abisolve.files.lockfile.header import check_version, read_headers
from abisolve.files.lockfile.lock_format import Choice, Texts, first_side, has_conflict, refuse_conflict
from abisolve.files.lockfile.shared_entries import part_for_target
from abisolve.managers import has_conda_table, is_conda_input, is_managers_lock
from abisolve.model.errors import InputError
from abisolve.model.lock import Header, StoredLock
from abisolve.model.request import LockRequest, StrPath
from abisolve.model.target import Target, subdir_of
from abisolve.targets.platforms import parse_platform
from abisolve.util.atomic_write import is_stream, write_atomically
from abisolve.util.optional_dependencies import require_conda_extra
from abisolve.util.text import read_text

_NEWLINES = {"lf": "\n", "crlf": "\r\n", "native": os.linesep}


class Output:
    """The file that a request's lock goes to. Whatever would be lost by writing there is refused before the solve."""

    def __init__(self, request: LockRequest) -> None:
        self._request = request
        self.path = Path(request.output) if request.output is not None else None
        self.folder = self.path.parent if self.path and not is_stream(self.path) else Path()
        self._format = WRITTEN_FORMATS[_format_name(request, self.path)]
        assert self._format.writer is not None
        self.writer = self._format.writer
        if self.path is not None:
            self._check_place(self.path)
        self.old_text = _contents(self.path)  # with any merge conflict in it
        self._earlier_text = self.old_text or ""
        self.headers = read_headers(first_side(self._earlier_text), self.path)
        if self.path and has_conflict(self._earlier_text):
            if not request.upgrade:
                refuse_conflict(self._earlier_text, self.path)
            check_version(self._earlier_text, self.path)
            self._earlier_text = ""
        self._had_several_targets = len(self.headers) > 1

    def refuse_targets(self, targets: Sequence[Target]) -> None:
        """Raise InputError if the format has no room for these targets."""
        if len(targets) > 1 and not self.writer.holds_several_targets:
            advice = "name a conda-lock.yml with -o, or one platform with --platform"
            raise InputError(f"a lock in the format {self._format.name} is for one target; {advice}")
        seen: dict[str, Target] = {}
        for target in targets if self.writer.is_conda else ():
            subdir = subdir_of(target.interpreter.platform)
            if (other := seen.setdefault(subdir, target)) is not target:
                both = f"{other.interpreter} and {target.interpreter} are both {subdir}"
                raise InputError(f"a conda lock has one environment for each platform, and {both}")

    def refuse_inputs(self, paths: Iterable[StrPath]) -> None:
        """Raise InputError if the output is one of these files."""
        if self.path and not is_stream(self.path) and os.path.realpath(self.path) in map(os.path.realpath, paths):
            raise InputError(f"{self.path} is both an input and the output; name another output with -o")

    def earlier(self, target: Target, targets: Sequence[Target]) -> StoredLock:
        """The lock that is there now, as far as it bears on one of the new lock's targets."""
        if self.path is None or not self._earlier_text.strip():
            return StoredLock()
        dropped, subdirs = self.dropped(targets), []
        if self.writer.is_conda:  # only the entries of these platforms may be overwritten
            subdirs = [subdir_of(other.interpreter.platform) for other in targets]
            subdirs += [subdir_of(parse_platform(header.platform)) for header in dropped]
        choice = Choice(target.interpreter, is_for_rewriting=True, platforms=subdirs)
        stored = self._format.read(self.path, self._earlier_text, choice)
        if len(targets) == 1 and not self._had_several_targets:
            return stored
        is_known = not self.headers or any(self._is_for(header, target) for header in self.headers)
        return part_for_target(stored, target.interpreter, is_known=is_known, has_lost_targets=bool(dropped))

    def dropped(self, targets: Sequence[Target]) -> list[Header]:
        """Those targets of an earlier lock for several that are not among these."""
        headers = self.headers if self._had_several_targets else []
        return [header for header in headers if not any(self._is_for(header, target) for target in targets)]

    def is_outdated(self, texts: Texts) -> bool:
        """Whether any of the files differs in more than its header and its notes."""
        comparable = self.writer.comparable
        for path, text in texts.items():
            old = _contents(path)
            if old is None or has_conflict(old) or (old != text and comparable(old) != comparable(text)):
                return True
        return False

    def save(self, texts: Texts) -> bool:
        """Write the files, unless it is a dry run. Say whether any of them held something else."""
        changed = None in texts
        for path in filter(None, texts):
            old = _contents(path)
            newline = _NEWLINES.get(self._request.style.newline) or ("\r\n" if "\r\n" in (old or "") else "\n")
            text = texts[path].replace("\n", newline)
            changed |= text != old
            # It is written even if it is the same, because make goes by the time of the last write.
            if not self._request.dry_run:
                write_atomically(path, text.encode())
        return changed

    def _is_for(self, header: Header, target: Target) -> bool:
        """Whether a header names a target. In a conda lock the Python is one of the packages, so it may differ."""
        if self.writer.is_conda:
            return header.platform == target.interpreter.platform.name or not self._had_several_targets
        return header.interpreter == str(target.interpreter)

    def _check_place(self, path: Path) -> None:
        """Raise InputError if the path is an input, another tool's lock, or cannot be written."""
        request, settings = self._request, self._request.settings
        inputs = [*request.sources, *request.constraints, *request.overrides, *settings.rules]
        self.refuse_inputs([*inputs, settings.host] if settings.host else inputs)
        if path.name == "Pipfile.lock" or is_managers_lock(path) or not format_of(path).writer:
            raise InputError(f"abisolve does not write {path.name}; name a requirements.txt or a pylock.toml with -o")
        if path.is_dir() or not path.parent.is_dir():
            cause = "it is a folder" if path.is_dir() else "its folder does not exist"
            raise InputError(f"cannot write {path}: {cause}")
        if not re.fullmatch(self.writer.name_pattern, path.name):
            raise InputError(self.writer.wrong_name.format(path=path))


def _format_name(request: LockRequest, path: Path | None) -> str:
    """The format to write: by `--format`, or else by the names of the output and the sources."""
    sources = list(map(str, request.sources))
    is_conda = any(map(is_conda_input, sources))
    by_name = format_of(path).name if path and format_of(path).writer and not is_managers_lock(path) else "requirements"
    # A pyproject.toml stands for a conda manager's table in it if a conda lock is asked for.
    if (request.format or by_name) in ("conda-lock", "explicit"):
        is_conda |= any(map(has_conda_table, sources))
    if is_conda and by_name == "requirements":
        by_name = "explicit" if path else "conda-lock"
    name = request.format or by_name
    if name not in WRITTEN_FORMATS or not (writer := WRITTEN_FORMATS[name].writer):
        raise InputError(f"{name} is not a lock format: {', '.join(WRITTEN_FORMATS)}")
    if is_conda != writer.is_conda:
        inputs = " or a ".join(["an environment.yml", *conda_manifests()])
        cause = "an environment file gives a conda lock" if is_conda else f"that takes {inputs}"
        raise InputError(f"cannot write {path or 'the lock'} in the format {name}: {cause}")
    if is_conda:
        require_conda_extra()
    return name


def _contents(path: Path | None) -> str | None:
    """What a file holds now. None if there is no such file, or if it is a stream such as stdout."""
    return read_text(path) if path and os.path.isfile(path) and not is_stream(path) else None
