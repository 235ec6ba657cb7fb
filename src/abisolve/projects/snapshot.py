"""A project's files at one time, so that they can be put back."""

from pathlib import Path

from abisolve.projects.project import Project


class Snapshot:
    """A project's manifest and lock at one time. The lock may be absent."""

    def __init__(self, project: Project) -> None:
        manager, self._interpreter = project.manager, project.target.interpreter
        self._manager, self._bounds = manager, manager.bounds()
        self._files = (manager.watched_manifest, manager.watched_lock)
        self._contents = {file: file.contents() for file in self._files}
        self._edits = {file: len(file.edits()) for file in self._files}

    @property
    def changed(self) -> bool:
        """Whether either file now differs."""
        return any(file.contents() != data for file, data in self._contents.items())

    @property
    def edited(self) -> list[Path]:
        """The files that someone else has changed since."""
        return [file.path for file in self._files if len(file.edits()) > self._edits[file]]

    def restore(self) -> None:
        """Undo abisolve's changes, and keep anyone else's."""
        (manifest, lock), edited = self._files, self.edited
        lock.put_back(lock.edits()[-1] if lock.path in edited else self._contents[lock])
        if manifest.path not in edited:
            manifest.put_back(self._contents[manifest])
            return
        manager, now = self._manager, self._manager.bounds()
        added = [bound for bound in now if bound.is_among(manager.rewritten) and not bound.is_among(self._bounds)]
        removed = [bound for bound in self._bounds if bound.is_among(manager.rewritten) and not bound.is_among(now)]
        manager.rewrite(added, removed, self._interpreter)
