"""A change to an environment's files that either happens whole or not at all.

The new files are first unpacked in a *workspace*, a hidden folder in the environment. A journal there lists every file
that is to leave and to come. The old files are then moved into the workspace, and the new ones out of it. Renaming the
journal ends the transaction. While it has its first name, the moves are undone: by this process if it can, and by the
next one that opens the environment if this one was killed.
"""

import errno
import hashlib
import json
import logging
import os
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from abisolve.environment import WORKSPACE_PREFIX
from abisolve.environment.dist_info import project_of, read_record
from abisolve.model.errors import AccessError, disk_errors
from abisolve.util.processes import uninterrupted

_JOURNAL = "journal.json"
_FINISHED_JOURNAL = "finished.json"
_FORMAT = 1

_log = logging.getLogger("abisolve")


class _Journal(NamedTuple):
    """What a transaction does. Its paths are relative to the workspace, so an environment can be moved or mounted."""

    leaving: list[tuple[str, str]]  # each file, with its project. The nth is kept as `old/n`
    coming: list[str]
    sites: list[str]
    records: list[str]  # a digest of each RECORD, old or new. Any other is the work of a later installer
    empty_folders: list[str]  # those that were empty before, and so are not removed afterwards
    format: int = _FORMAT


@contextmanager
def open_workspace(parent: Path) -> Iterator[Path]:
    """A new workspace in a folder. It is removed afterwards, unless it holds a change that could not be undone."""
    with disk_errors(f"cannot write to {parent}"):
        parent.mkdir(parents=True, exist_ok=True)
        workspace = Path(os.path.realpath(tempfile.mkdtemp(prefix=WORKSPACE_PREFIX, dir=parent)))
    try:
        yield workspace
    finally:
        with uninterrupted():
            if not (workspace / _JOURNAL).exists():
                shutil.rmtree(workspace, ignore_errors=True)


def replace_files(
    workspace: Path, leaving: Mapping[Path, str], coming: Mapping[Path, Path], sites: Collection[Path]
) -> None:
    """Remove the `leaving` files, each of which has its project, and put the `coming` ones in their places.

    `coming` gives the place of each file in the workspace. If anything fails, all is put back.
    """
    leaving = {**leaving, **{path: "" for path in coming if path not in leaving}}
    old = [path for path in leaving if os.path.islink(path) or os.path.isfile(path)]
    old = _not_below_links(old, old)
    with disk_errors("nothing was installed: cannot write the journal"):
        new_records = (coming[path] for path in coming if path.name == "RECORD" and path.parent.suffix == ".dist-info")
        journal = _Journal(
            leaving=[(_relative(path, workspace), leaving[path]) for path in old],
            coming=[_relative(path, workspace) for path in coming],
            sites=[_relative(site, workspace) for site in sites],
            records=[_digest(record) for record in (*_records(sites), *new_records)],
            empty_folders=[_relative(folder, workspace) for folder in _empty_folders(coming, sites)],
        )
        (workspace / "old").mkdir()
        with open(partial := _partial(workspace / _JOURNAL), "w", encoding="utf-8") as stream:
            json.dump(journal._asdict(), stream)
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(partial, workspace / _JOURNAL)
    moves = [(path, path, workspace / "old" / str(number)) for number, path in enumerate(old)]
    moves += [(path, staged, path) for path, staged in coming.items()]
    try:
        # One package at a time, so that each is absent for only a moment. abisolve itself may need it to start again.
        for path, source, destination in sorted(moves, key=lambda move: _top_level(move[0], sites)):
            with disk_errors(f"nothing was installed: cannot replace {path}"):
                # Where names ignore case, `Foo.py` and `foo.py` are one file, and it has left already.
                if source != path or os.path.lexists(path):
                    _move(source, destination)
        with disk_errors("nothing was installed: cannot write the journal"):
            os.replace(workspace / _JOURNAL, workspace / _FINISHED_JOURNAL)
    finally:
        with uninterrupted():
            _clean_up(workspace, journal)


def abandoned_workspaces(parents: Iterable[str]) -> list[Path]:
    """The workspaces in some folders. They are abandoned if no install holds the environment's lock."""
    return [folder for parent in parents for folder in sorted(Path(parent).glob(f"{WORKSPACE_PREFIX}*/"))]


def recover(workspace: Path, roots: Sequence[Path]) -> None:
    """Undo or complete the transaction of a process that was killed. It may touch only files below the `roots`."""
    workspace = Path(os.path.realpath(workspace))
    with uninterrupted():
        for name, outcome in ((_JOURNAL, "undone"), (_FINISHED_JOURNAL, "completed")):
            if os.path.exists(workspace / name):
                _clean_up(workspace, _read(workspace / name, roots))
                _log.warning("an install into this environment had been interrupted, and is now %s", outcome)
        shutil.rmtree(workspace, ignore_errors=True)


def _clean_up(workspace: Path, journal: _Journal) -> None:
    """Undo a transaction that has not finished, remove the folders that it leaves empty, and then its journal."""
    is_finished = not (workspace / _JOURNAL).exists()
    with disk_errors(f"cannot undo an install; the old files are in {workspace}, and the next run will try again"):
        if not is_finished:
            named = (*journal.coming, *(path for path, _ in journal.leaving))
            for partial in {_partial(_absolute(path, workspace)) for path in named}:
                if os.path.lexists(partial):
                    partial.unlink()
            _undo(workspace, journal)
        removed = [path for path, _ in journal.leaving] if is_finished else journal.coming
        kept = {_absolute(path, workspace) for path in (*journal.sites, *journal.empty_folders)}
        paths = [_absolute(path, workspace) for path in removed]
        paths = _not_below_links(paths, [_absolute(path, workspace) for path, _ in journal.leaving])
        _remove_empty_folders({path.parent for path in paths}, kept)
        os.unlink(workspace / (_FINISHED_JOURNAL if is_finished else _JOURNAL))


def _undo(workspace: Path, journal: _Journal) -> None:
    """Remove the new files and move the old ones back. It can be cut short and run again.

    What another installer has put in since the transaction began stays: the user may have mended things with pip.
    """
    sites, known = [_absolute(site, workspace) for site in journal.sites], set(journal.records)
    later = [record for record in _records(sites) if _digest(record) not in known]
    later_projects = {project_of(record.parent) for record in later}
    later_files = {path for record in later for path in recorded_files(record)}
    replaced = {path for path, _ in journal.leaving}
    added = [_absolute(path, workspace) for path in journal.coming if path not in replaced]
    for path in _not_below_links(added, [_absolute(path, workspace) for path in replaced]):
        if path not in later_files and (path.is_symlink() or path.is_file()):
            path.unlink()
        # Python may have compiled it since.
        for compiled in compiled_files(path) if path not in later_files else ():
            if _relative(compiled, workspace) not in replaced:
                compiled.unlink()
    for number, (relative, project) in enumerate(journal.leaving):
        path, kept = _absolute(relative, workspace), workspace / "old" / str(number)
        if os.path.lexists(kept) and path not in later_files:
            if project in later_projects:
                path.unlink(missing_ok=True)
            else:
                _move(kept, path)


def _not_below_links(paths: Sequence[Path], leaving: Iterable[Path]) -> list[Path]:
    """The paths that lie below none of the links among the `leaving`. Such a link may lead to the user's source."""
    links = [path for path in leaving if os.path.islink(path) and os.path.isdir(path)]
    return [path for path in paths if not any(link in path.parents for link in links)]


def recorded_files(record: Path) -> list[Path]:
    """The files that a RECORD lists."""
    return [_absolute(path, record.parent.parent) for path in read_record(record)]


def compiled_files(source: Path) -> list[Path]:
    """The files in `__pycache__` that Python has compiled from a file."""
    cache = source.parent / "__pycache__"
    names = os.listdir(cache) if source.suffix == ".py" and os.path.isdir(cache) else ()
    return [cache / name for name in names if name.partition(".")[0] == source.stem]


def _move(source: Path, destination: Path) -> None:
    """Move a file so that it is whole in one of the two places at any time, even between file systems."""
    os.makedirs(destination.parent, exist_ok=True)
    if os.path.isdir(destination) and not os.path.islink(destination):
        # One release has a folder where the other has a file. The files that we know of have left it.
        for folder, _, _ in os.walk(destination, topdown=False):
            os.rmdir(folder)
    try:
        os.replace(source, destination)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        partial = _partial(destination)
        shutil.copy2(source, partial, follow_symlinks=False)
        os.replace(partial, destination)
        os.unlink(source)


def _partial(path: Path) -> Path:
    """Where a copy into a file's folder is written first."""
    return path.with_name(f"{WORKSPACE_PREFIX}copy")


def _remove_empty_folders(folders: Iterable[Path], kept: Collection[Path]) -> None:
    """Remove these folders, and their parents, as far as they are empty. Python would import one as a namespace."""
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):
            os.rmdir(folder / "__pycache__")
        with suppress(OSError):
            while folder not in kept:
                with suppress(FileNotFoundError):
                    os.rmdir(folder)
                folder = folder.parent


def _empty_folders(paths: Iterable[Path], sites: Collection[Path]) -> set[Path]:
    """The folders above these files that are empty now, such as a new environment's `include`."""
    above = {folder for parent in {path.parent for path in paths} for folder in (parent, *parent.parents)}
    readable = (folder for folder in above.difference(sites) if os.access(folder, os.R_OK) and folder.is_dir())
    return {folder for folder in readable if not os.listdir(folder)}


def _top_level(path: Path, sites: Collection[Path]) -> str:
    """The entry of site-packages that a file lies in, or nothing for a file elsewhere."""
    inside = (path.parts[len(site.parts)] for site in sites if path.parts[: len(site.parts)] == site.parts)
    return next(inside, "").casefold()


def _read(path: Path, roots: Sequence[Path]) -> _Journal:
    """A journal that another process wrote. Raise AccessError if it is damaged, or leads out of the environment."""
    try:
        journal = _Journal(**json.loads(path.read_bytes()))
        named = (*(relative for relative, _ in journal.leaving), *journal.coming)
        folders = {_absolute(relative, path.parent).parent for relative in named}
        if journal.format == _FORMAT and all(any(map(folder.is_relative_to, roots)) for folder in folders):
            return journal
        cause = "it is not one that this release of abisolve writes"
    except (OSError, ValueError, TypeError) as error:
        cause = str(error)
    raise AccessError(f"an install was interrupted, and cannot be undone from {path}: {cause}")


def _records(sites: Iterable[Path]) -> Iterator[Path]:
    return (record for site in sites for record in site.glob("*.dist-info/RECORD"))


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _relative(path: Path, folder: Path) -> str:
    return os.path.relpath(path, folder).replace(os.sep, "/")


def _absolute(relative: str, folder: Path) -> Path:
    return Path(os.path.normpath(folder / relative))
