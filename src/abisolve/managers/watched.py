"""A file that `fix` changes, and that its user may save at the same time."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from abisolve.model.errors import disk_errors
from abisolve.util.atomic_write import give_owner, write_atomically


class WatchedFile:
    """Tells the changes that abisolve and the manager make to a file from those of anyone else."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._expected = self.contents()
        self._edits: list[bytes | None] = []

    def contents(self) -> bytes | None:
        """Its bytes, or None if it is absent."""
        with disk_errors(f"cannot read {self.path}"):
            return self.path.read_bytes() if self.path.exists() else None

    def edits(self) -> list[bytes | None]:
        """Its contents after each change that someone else was seen to make, up to now."""
        if (data := self.contents()) != self._expected:
            self._edits.append(data)
            self._expected = data
        return self._edits

    def disown(self) -> None:
        """Count the last change as someone else's."""
        self._edits.append(self._expected)

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Count what happens to it in this block as abisolve's change. It keeps its symlink, owner and mode.

        PDM renames a new lock over the old one, which would lose the first two.
        """
        self.edits()
        link = os.readlink(self.path) if self.path.is_symlink() else None
        old = self.path.stat() if self.path.exists() else None
        try:
            yield
        finally:
            self._expected = self.contents()
            with disk_errors(f"cannot write {self.path}"):
                if link and not self.path.is_symlink() and self._expected is not None:
                    self.path.unlink()
                    self.path.symlink_to(link)
                    write_atomically(self.path, self._expected)
                if old and self._expected is not None:
                    give_owner(self.path, old)
                    if self.path.stat().st_mode != old.st_mode:
                        self.path.chmod(stat.S_IMODE(old.st_mode))

    def put_back(self, data: bytes | None) -> None:
        """Give it earlier contents."""
        if data != self.contents():
            with self.changing():
                if data is None:
                    self.path.resolve().unlink()
                else:
                    write_atomically(self.path, data)
