"""`PlainManager`: what takes a manager's place for a file that is given straight to an installer."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path

from abisolve.files.lockfile.extras_and_groups import Parts
from abisolve.managers.base import Manager
from abisolve.managers.saved_text import SavedText
from abisolve.model.bounds import Bound
from abisolve.model.lock import LockedPin
from abisolve.model.locked_releases import LockedRelease
from abisolve.model.target import Interpreter
from abisolve.targets.active_environment import holds_a_tool


def activated(*variables: str) -> list[Path]:
    """The environments that these variables name. conda's base does not count, since a shell starts in it."""
    is_base = os.environ.get("CONDA_DEFAULT_ENV") in ("base", "root")
    folders = (os.environ.get(name) for name in variables if not (is_base and name == "CONDA_PREFIX"))
    return [Path(folder) for folder in folders if folder and not holds_a_tool(Path(folder))]


class PlainManager(Manager, ABC):
    """Keeps the bounds in such a file. It has no program that locks: projects/plain_project.py does that work.

    Its `lock` is the file that gets installed, which may be the manifest itself.
    """

    can_run, has_locked = True, False

    def __init__(self, manifest: Path, lock: Path, folder: Path) -> None:
        """`folder` is where the installer would be run, and so where a requirement such as `-e .` starts from."""
        self.manifest, self.lock, self.folder, self.title = manifest, lock, folder, self.name
        self.rewritten = []
        if lock == manifest:
            self.watched_lock = self.watched_manifest

    @abstractmethod
    def marked(self, text: str) -> Iterator[Bound]:
        """Each bound with abisolve's mark in a text of the manifest."""

    @abstractmethod
    def with_bound(self, text: str, bound: Bound, newline: str) -> str:
        """The text with one more bound."""

    @abstractmethod
    def without_bound(self, text: str, line: int) -> str:
        """Undo `with_bound`, given the number of the line with the mark."""

    def bounds(self) -> list[Bound]:
        return list(self.marked(SavedText(self.manifest).text))

    def rewrite(self, removed: Sequence[Bound], added: Sequence[Bound], interpreter: Interpreter) -> None:
        with self.watched_manifest.changing():
            file, unwanted = SavedText(self.manifest), {bound._replace(line=None) for bound in removed}
            text = file.text
            while line := next((b.line for b in self.marked(text) if b._replace(line=None) in unwanted), None):
                text = self.without_bound(text, line)
            for bound in added:
                text = self.with_bound(text, bound, file.newline)
            self.rewritten += [*removed, *added]
            file.save(text)

    def releases(self) -> list[LockedRelease]:
        return []

    def parts(self, interpreter: Interpreter) -> Parts:
        return Parts()

    def marker_for(self, pin: LockedPin | None) -> str:
        """A bound is a requirement here, so a package that is for some systems only must stay so."""
        return pin.marker if pin else ""
