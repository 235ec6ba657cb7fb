"""The file that `lock` writes: its format, what it held before, and its replacement."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from abisolve.files.lockfile import WRITTEN_FORMATS, format_of, is_conda_input
from abisolve.files.lockfile.conflicts import first_side, has_conflict, refuse_conflict
from abisolve.files.lockfile.earlier import pins_for
from abisolve.files.lockfile.header import check_version, read_headers
from abisolve.files.lockfile.lock_format import Choice, FileFormat
from abisolve.files.lockfile.writer import Texts
from abisolve.model.errors import InputError
from abisolve.model.lock import Header, Lock, StoredLock
from abisolve.model.request import LockRequest, StrPath
from abisolve.model.target import Target, subdir_of
from abisolve.targets.platforms import parse_platform
from abisolve.util.optional_dependencies import require_extra
from abisolve.util.text import is_stream, read_text, write_atomically

_OTHER_TOOLS = ("uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock", "pixi.lock")
_NEWLINES = {"lf": "\n", "crlf": "\r\n", "native": os.linesep}


class Output:
    """The file that a request's lock goes to. Whatever would be lost by writing there is refused before the solve."""

    def __init__(self, request: LockRequest) -> None:
        self._request = request
        self.path = Path(request.output) if request.output is not None else None
        self._format = _choose_format(request, self.path)
        assert self._format.writer is not None
        self.writer = self._format.writer
        self._text = ""
        if self.path is not None:
            self._check_place(self.path)
            self._text = read_text(self.path) if _is_a_file(self.path) else ""
        self.old_text = self._text if self.path and _is_a_file(self.path) else None  # conflicts and all
        self.headers = read_headers(first_side(self._text), self.path)
        if self.path and has_conflict(self._text):
            if not request.upgrade:
                refuse_conflict(self._text, self.path)
            check_version(self._text, self.path)
            self._text = ""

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

    def earlier(self, target: Target, targets: Sequence[Target]) -> StoredLock:
        """The lock that is there now, as far as it bears on one of the new lock's targets."""
        if self.path is None or not self._text.strip():
            return StoredLock()
        is_conda = self.writer.is_conda
        platforms = [own.interpreter.platform for own in targets]
        platforms += [parse_platform(header.platform) for header in self.headers if self.headers[1:] and is_conda]
        subdirs = list(map(subdir_of, platforms)) if is_conda else []
        choice = Choice(target.interpreter, is_for_rewriting=True, platforms=subdirs)
        stored = self._format.read(self.path, self._text, choice)
        if not (targets[1:] or self.headers[1:]):
            return stored
        is_known = not self.headers or any(self._is_for(header, target) for header in self.headers)
        return pins_for(stored, target.interpreter, is_known=is_known, has_lost_targets=bool(self.dropped(targets)))

    def dropped(self, targets: Sequence[Target]) -> list[Header]:
        """The targets of a lock for several that are not among these."""
        lacking = [header for header in self.headers if not any(self._is_for(header, own) for own in targets)]
        return lacking if self.headers[1:] else []

    def _is_for(self, header: Header, target: Target) -> bool:
        """Whether a header names a target. In a conda lock the Python is one of the packages."""
        if self.writer.is_conda:
            return header.platform == target.interpreter.platform.name or not self.headers[1:]
        return header.interpreter == str(target.interpreter)

    def render(self, locks: Sequence[Lock]) -> Texts:
        """The text of each file, from the lock of each target."""
        return self.writer.render(locks, self.path)

    def refuse_inputs(self, paths: Iterable[StrPath]) -> None:
        """Raise InputError if the output is one of these files."""
        if self.path and not is_stream(self.path) and os.path.realpath(self.path) in map(os.path.realpath, paths):
            raise InputError(f"{self.path} is both an input and the output; name another output with -o")

    def is_outdated(self, texts: Texts) -> bool:
        """Whether any of the files differs in more than its header and its notes."""
        comparable = self.writer.comparable
        for path, text in texts.items():
            old = read_text(path) if path and _is_a_file(path) else None
            if old is None or has_conflict(old) or (old != text and comparable(old) != comparable(text)):
                return True
        return False

    def save(self, texts: Texts) -> bool:
        """Write the files, unless it is a dry run. Say whether any of them held something else."""
        changed = None in texts
        for path in filter(None, texts):
            old = read_text(path) if _is_a_file(path) else None
            newline = _NEWLINES.get(self._request.style.newline) or ("\r\n" if "\r\n" in (old or "") else "\n")
            text = texts[path].replace("\n", newline)
            changed |= text != old
            # It is written even if it is the same, because make goes by the time of the last write.
            if not self._request.dry_run:
                write_atomically(path, text.encode())
        return changed

    def _check_place(self, path: Path) -> None:
        """Raise InputError if the path is an input, another tool's lock, or cannot be written."""
        request, settings = self._request, self._request.settings
        self.refuse_inputs([*request.sources, *request.constraints, *request.overrides, *settings.rules])
        self.refuse_inputs(filter(None, [settings.host]))
        if path.name in _OTHER_TOOLS or not format_of(path).writer:
            raise InputError(f"abisolve does not write {path.name}; name a requirements.txt or a pylock.toml with -o")
        if path.is_dir() or not path.parent.is_dir():
            cause = "it is a folder" if path.is_dir() else "its folder does not exist"
            raise InputError(f"cannot write {path}: {cause}")
        self.writer.check_name(path)


def _choose_format(request: LockRequest, path: Path | None) -> FileFormat:
    """The format to write: by `--format`, or else by the names of the output and the sources."""
    is_conda = any(is_conda_input(str(source)) for source in request.sources)
    name = format_of(path).name if path and format_of(path).writer else "requirements"
    # A pyproject.toml stands for its `[tool.pixi]` if a conda lock is asked for.
    if (request.format or name) in ("conda-lock", "explicit"):
        is_conda |= any(
            Path(source).name == "pyproject.toml" and "tool.pixi" in read_text(source) for source in request.sources
        )
    if is_conda and name == "requirements":
        name = "explicit" if path else "conda-lock"
    chosen = WRITTEN_FORMATS.get(request.format or name)
    if chosen is None or chosen.writer is None:
        raise InputError(f"{request.format} is not a lock format: {', '.join(WRITTEN_FORMATS)}")
    if is_conda != chosen.writer.is_conda:
        cause = "an environment file gives a conda lock" if is_conda else "that takes an environment.yml or a pixi.toml"
        raise InputError(f"cannot write {path or 'the lock'} in the format {chosen.name}: {cause}")
    if is_conda:
        require_extra()
    return chosen


def _is_a_file(path: Path) -> bool:
    return os.path.isfile(path) and not is_stream(path)
