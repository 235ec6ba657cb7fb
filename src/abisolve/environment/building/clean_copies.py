"""The files of a project's folder without what earlier builds left there. A stale object would be linked again."""

import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from abisolve.environment.building.kept_wheels import RECORD
from abisolve.model.errors import disk_errors

_LEFT_BY_TOOLS = (".git", ".hg", ".svn", "__pycache__", ".egg-info", ".eggs", "_cache", ".tox", ".nox", ".o", ".obj")
_OUTPUT_FOLDERS = ("build", "_skbuild", "dist", "target")
_LOCK = re.compile(rb'Locked by abisolve|created-by = "abisolve"|--find-links .*-[0-9a-f]{12}\b')
_NOT_SOURCE = ("pyvenv.cfg", "conda-meta", "CMakeCache.txt", "CACHEDIR.TAG", RECORD)  # each marks a folder


def source_files(root: Path, left_out: Collection[Path]) -> list[Path]:
    """The files and links below a folder, less those that git ignores or that tools make."""
    tracked = _git_files(root, "--cached")
    skipped = {*left_out, *_git_files(root, "--others", "--ignored", "--exclude-standard", "--directory")}
    skipped |= {root / name for name in _OUTPUT_FOLDERS if not any(root / name in path.parents for path in tracked)}
    found, folders = [], [root]
    with disk_errors(f"cannot read {root}"):
        for folder in folders:
            for path in sorted(folder.iterdir()):
                is_module = ".cpython-" in path.name or path.name.endswith((".abi3.so", ".pyd"))
                if path in skipped or ((is_module or path.name.endswith(_LEFT_BY_TOOLS)) and path not in tracked):
                    continue
                if path.is_file() or path.is_symlink():
                    found.append(path)
                elif path.is_dir() and not any((path / mark).exists() for mark in _NOT_SOURCE):
                    folders.append(path)
    return found


def digest_of(root: Path, files: Collection[Path]) -> str:
    """A hash of the names and the contents of some files below a folder."""
    digest = hashlib.sha256()
    with disk_errors(f"cannot read {root}"):
        for path in (path for path in files if not _is_output(path)):
            digest.update(os.fsencode(path.relative_to(root).as_posix()) + b"\0")
            if path.is_file():
                with open(path, "rb") as stream:
                    digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()


def _is_output(path: Path) -> bool:
    """Whether a file is a log or a lock. Two locks of one project would otherwise make each other stale."""
    if path.suffix in (".txt", ".toml") and path.is_file():
        with open(path, "rb") as stream:
            return bool(_LOCK.search(stream.read(1024)))
    return path.suffix == ".log"


def clean_copy(root: Path, files: Collection[Path], folder: Path) -> Path:
    """Copy some files of a project to a place within a new folder, and return that place.

    The rest of its repository stands around it as links: a build may ask git for its version, or read ../common.
    """
    top = next((parent for parent in (root, *root.parents) if (parent / ".git").exists()), root)
    copy = folder / top.name / root.relative_to(top)
    with disk_errors(f"cannot copy {root}"):
        copy.mkdir(parents=True)
        for path in files:
            place = copy / path.relative_to(root)
            place.parent.mkdir(parents=True, exist_ok=True)
            if path.is_file():
                shutil.copy2(path, place)
            else:
                target = path.resolve()
                place.symlink_to(copy / target.relative_to(root) if target.is_relative_to(root) else target)
    around = [path for parent in root.parents if parent.is_relative_to(top) for path in parent.iterdir()]
    for path in (*around, top / ".git"):
        with suppress(OSError):  # it is on the way to the copy, or Windows allows no links
            (folder / top.name / path.relative_to(top)).symlink_to(path.resolve(strict=True))
    return copy


def _git_files(root: Path, *options: str) -> set[Path]:
    """What `git ls-files` lists, or nothing outside a repository."""
    # A git hook that runs abisolve has variables which name the user's repository.
    variables = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    command = ["git", "-C", str(root), "-c", "core.fsmonitor=false", "ls-files", "-z", *options]
    with suppress(OSError):
        names = subprocess.run(command, capture_output=True, env=variables, input=b"").stdout.split(b"\0")
        # In a folder that is itself ignored, git has nothing to say.
        return set() if b"./" in names else {root / os.fsdecode(name) for name in names if name}
    return set()
