"""A requirements file. A bound is one more line of it, or of the requirements.in that it was compiled from."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from abisolve.files.inputs.requirements import logical_lines
from abisolve.files.lockfile.header import read_headers
from abisolve.files.lockfile.lock_format import refuse_conflict
from abisolve.files.lockfile.requirements_txt import read_pins
from abisolve.managers.marks import MARK, bound_from, spell_mark, warn_of_stray_mark, with_mark
from abisolve.managers.plain.base import PlainManager, activated
from abisolve.managers.plain.compiled import compiled_from
from abisolve.model.bounds import Bound
from abisolve.model.filenames import normal_name
from abisolve.model.lock import Header
from abisolve.model.locked_releases import LockedRelease
from abisolve.model.request import StrPath
from abisolve.targets.active_environment import named_or_active
from abisolve.targets.environment_folders import prefix_of, python_in
from abisolve.targets.project_python import read_project
from abisolve.util.text import read_text

# An exact pin, an option, a URL or a path: all that a resolver or `pip freeze` writes.
_SETTLED = re.compile(r"[\w.-]+\s*(\[[^\]]*\])?\s*(===?\s*[\w.+!-]+(?=[\s;]|$)|@)|[-./]|\S+://|\S+/")
# A line with a comment that no resolver has written.
_COMMENTED = re.compile(r"(?m)^[ \t]*([\w.-]+)[^#\n]*[ \t]#(?!\s*(?:via\b|from \S+://|abisolve\())")
_HASHES = re.compile(r"(?m)^[^#\n]*--(hash[= ]|require-hashes)")


class Pip(PlainManager):
    """A requirements file, with the files that it was compiled from."""

    name = "pip"

    def __init__(self, path: Path, folder: Path) -> None:
        """`path` is the file that gets installed, or the requirements.in of that."""
        if path.suffix == ".in" and (compiled := path.with_suffix(".txt")).is_file():
            path = compiled if Pip(compiled, folder).manifest.samefile(path) else path
        text = read_text(path)
        refuse_conflict(text, path)
        lines = logical_lines("\n".join(line for line in text.splitlines() if not MARK.search(line)))
        self.has_only_pins = any(read_pins(text)) and all(_SETTLED.match(line) for _, line in lines)
        # The user has given a reason for these pins, so they never move.
        self.commented = set(map(normal_name, _COMMENTED.findall(re.sub(r"\\\r?\n", " ", text))))
        self.compiled_from = compiled_from(path, text) if self.has_only_pins else None
        sources = map(Path, self.compiled_from.sources if self.compiled_from else ())
        super().__init__(next((source for source in sources if source.suffix in (".in", ".txt")), path), path, folder)

    @property
    def headers(self) -> list[Header]:
        return read_headers(self.lock_text(), self.lock)

    def releases(self) -> list[LockedRelease]:
        return [LockedRelease(pin.name, pin.version) for pin in read_pins(self.lock_text()) if self.has_only_pins]

    @property
    def install_command(self) -> list[str]:
        return ["pip", "install", "-r", str(self.lock)]

    def find_environment(self, python: StrPath | None) -> Path | None:
        if python:
            return prefix_of(named_or_active(python).executable)
        near = (folder / name for folder in (self.lock.parent, self.folder) for name in (".venv", "venv", "env"))
        folders = [*activated("VIRTUAL_ENV", "CONDA_PREFIX"), *near, read_project(self.manifest).environment]
        return next((folder.absolute() for folder in folders if folder and python_in(folder)), None)

    def sync(self, prefix: Path | None, name: str = "") -> Path | None:
        return prefix  # abisolve has installed it all

    @cached_property
    def _prefix(self) -> str:
        """pip refuses a line with no hash among lines that have them. There the pins obey a bound in a comment."""
        is_hashed = self.has_only_pins and self.lock == self.manifest and _HASHES.search(self.lock_text())
        return "# " if is_hashed else ""

    def marked(self, text: str) -> Iterator[Bound]:
        for number, line in enumerate(text.splitlines(), 1):
            entry = line[: mark.start()].removeprefix(self._prefix).strip() if (mark := MARK.search(line)) else ""
            if mark and entry and not entry.startswith("#"):
                try:
                    yield with_mark(bound_from(entry), mark)._replace(line=number)
                except ValueError:
                    warn_of_stray_mark(self.manifest, number)

    def with_bound(self, text: str, bound: Bound, newline: str) -> str:
        lines = text.splitlines(keepends=True)
        at = len(lines)
        while at and lines[at - 1].rstrip().endswith("\\"):  # it would run on into the new line
            at -= 1
        return "".join([*lines[:at], f"{self._prefix}{bound}  {spell_mark(bound)}{newline}", *lines[at:]])

    def without_bound(self, text: str, line: int) -> str:
        lines = text.splitlines(keepends=True)
        return "".join([*lines[: line - 1], *lines[line:]])
