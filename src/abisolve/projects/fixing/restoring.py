"""Put a project's files back if a change to them does not run to its end."""

import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

from abisolve.model.bounds import Bound
from abisolve.model.errors import AbisolveError
from abisolve.projects.fixing.judged_project import Project
from abisolve.reporting.fix_messages import not_restored_note, restored_note

_STOPPING = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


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
        added = [bound for bound in now if _is_among(bound, manager.rewritten) and not _is_among(bound, self._bounds)]
        removed = [bound for bound in self._bounds if _is_among(bound, manager.rewritten) and not _is_among(bound, now)]
        manager.rewrite(added, removed, self._interpreter)


def _is_among(bound: Bound, others: Sequence[Bound]) -> bool:
    return any(map(bound.is_like, others))


@contextmanager
def restored_on_failure(project: Project) -> Iterator[Snapshot]:
    """Restore a project after an error, Ctrl-C, or a signal that would end the process, as a cancelled CI job gets."""
    manager, snapshot = project.manager, Snapshot(project)
    with _handling([number for number in _STOPPING if signal.getsignal(number) == signal.SIG_DFL], _interrupt):
        try:
            yield snapshot
        except BaseException as error:
            with _handling([signal.SIGINT, *_STOPPING], signal.SIG_IGN):
                try:
                    snapshot.restore()
                    error.add_note(restored_note([manager.manifest, manager.lock], snapshot.edited))
                except AbisolveError as failure:  # such as an edit that is saved half done
                    error.add_note(not_restored_note(manager.manifest, failure))
            raise


@contextmanager
def _handling(numbers: list[Any], handler: Any) -> Iterator[None]:
    """Handle some signals in another way for a while. Only the main thread can."""
    is_main = threading.current_thread() is threading.main_thread()
    earlier = {number: signal.signal(number, handler) for number in numbers if is_main}
    try:
        yield
    finally:
        for number, own in earlier.items():
            signal.signal(number, own)


def _interrupt(number: int, frame: FrameType | None) -> None:
    raise KeyboardInterrupt
