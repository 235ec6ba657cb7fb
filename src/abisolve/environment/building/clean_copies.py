"""The files of a project's folder without what earlier builds left there. A stale object would be linked again.

All else is there, as it is for pip: what git ignores may be generated code, or a library that `make` has built.
"""

import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from abisolve.environment.building.kept_wheels import RECORD
from abisolve.model.errors import disk_errors

_LEFT_BY_TOOLS = (".git", ".hg", ".svn", "__pycache__", ".egg-info", ".eggs", ".tox", ".nox", ".o", ".pyc")
_OUTPUT_FOLDERS = ("build", "_skbuild", "target")
_NOT_SOURCE = ("pyvenv.cfg", "conda-meta", "CMakeCache.txt", "CACHEDIR.TAG", RECORD)  # each marks a folder
_BUILD_FILES = ("setup.py", "setup.cfg", "pyproject.toml", "CMakeLists.txt", "meson.build", "Cargo.toml", "Makefile")
_COMPILES = re.compile(
    rb"\b(?:ext[_-]modules|cffi_modules|rust|build_ext|backend-path|hooks|build\.py|scikit.build|mesonpy|maturin)"
)
_OUTSIDE = re.compile(rb"(?<![\w.])(?:\.\./)+[\w-][\w./-]*")
_INCIDENTAL = re.compile(r"\..*|.*(?:\.log|~)|_*version_*\.py")  # ignored files in a package, which tools rewrite
_BUILT_NOTE = b"# abisolve: built in "
_MAX_COPIED_BYTES = 64 * 2**20


class SourceFiles(NamedTuple):
    """The files, links and empty folders that a build gets."""

    counted: Collection[Path]  # a change to one calls for a new build
    lent: Collection[Path] = ()  # the others, such as data and logs. A whole folder may be among them


def source_files(root: Path, apart: Collection[Path] = ()) -> SourceFiles:
    """What a build gets of the user's folder. The folders `apart` are abisolve's."""
    tracked = {part for path in _git_files(root, "--cached") for part in (path, *path.parents)}
    ignored = _git_files(root, "--others", "--ignored", "--exclude-standard", "--directory")
    compiles = _COMPILES.search(_start(root / "setup.py") + _start(root / "pyproject.toml"))

    def is_leftover(path: Path) -> bool:
        is_module = ".cpython-" in path.name or path.name.endswith((".abi3.so", ".pyd"))
        is_output = path.parent == root and path.name in _OUTPUT_FOLDERS and not any(path.glob("*.py"))
        is_cythonized = path in ignored and path.suffix in (".c", ".cpp") and path.with_suffix(".pyx").exists()
        return is_output or path.name.endswith(_LEFT_BY_TOOLS) or bool(compiles and (is_module or is_cythonized))

    def is_lent(path: Path, is_in_package: bool) -> bool:
        if path in ignored and not (is_in_package or _is_package(path)):
            return True
        if path in ignored and (_INCIDENTAL.fullmatch(path.name) or path.lstat().st_size > _MAX_COPIED_BYTES):
            return True
        is_lock = path.suffix in (".txt", ".toml", ".lock") and _BUILT_NOTE in _start(path)
        return is_lock or (path == root / "dist" and path not in tracked)

    counted, lent, folders = [], set(), [(root, False)]
    with disk_errors(f"cannot read {root}"):
        for folder, is_in_package in folders:
            for path in sorted(folder.iterdir()):
                is_folder = path.is_dir() and not path.is_symlink()
                if is_folder and (path in apart or any(os.path.exists(path / mark) for mark in _NOT_SOURCE)):
                    continue
                if path not in tracked and is_leftover(path):
                    continue
                if is_lent(path, is_in_package) or not os.access(path, os.R_OK):
                    lent.add(path)
                elif is_folder and any(path.iterdir()):
                    folders.append((path, is_in_package or _is_package(path)))
                elif is_folder:  # git has no empty folders, so another checkout would lack it
                    lent.add(path)
                elif path.is_file() or path.is_symlink():
                    counted.append(path)
    return SourceFiles(counted, lent)


def unpacked_files(root: Path) -> SourceFiles:
    """What a build gets of an sdist or of a fresh checkout: all of it."""
    paths = (path for path in root.rglob("*") if ".git" not in path.relative_to(root).parts)
    return SourceFiles([path for path in paths if path.is_symlink() or path.is_file() or not any(path.iterdir())])


def digest_of(root: Path, files: Collection[Path]) -> str:
    """A hash of some files below a folder, and of what lies outside it and is linked to, or named in a build file."""
    digest = hashlib.sha256()
    with disk_errors(f"cannot read {root}"):
        named = [root / os.fsdecode(path) for name in _BUILD_FILES for path in _OUTSIDE.findall(_start(root / name))]
        named = [path for path in named if {"dist", *_OUTPUT_FOLDERS}.isdisjoint(path.relative_to(root).parts)]
        places = {path.resolve() for path in (*named, *files) if os.path.exists(path) and path.is_dir()}
        outside = sorted(place for place in places if not (place.is_relative_to(root) or root.is_relative_to(place)))
        beside = [(place, path) for place in outside for path in source_files(place).counted]
        for start, path in (*((root, path) for path in (*files, *filter(os.path.isfile, named))), *beside):
            digest.update(os.fsencode(path.relative_to(start).as_posix()) + b"\0")
            if path.is_file():
                with open(path, "rb") as stream:
                    digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()


def clean_copy(root: Path, files: SourceFiles, folder: Path, is_users: bool) -> Path:
    """Copy a project to a place within a new folder, and return that place.

    The neighbours of a user's folder stand around it as links: a build may ask git for its version, or read ../common.
    """
    repositories = [parent for parent in root.parents if os.path.exists(parent / ".git")]
    top = min([root, *root.parents[:2], *repositories], key=lambda path: len(path.parts)) if is_users else root
    copy = folder / top.name / root.relative_to(top)
    with disk_errors(f"cannot copy {root}"):
        copy.mkdir(parents=True, exist_ok=True)
        for path in files.counted:
            place = copy / path.relative_to(root)
            place.parent.mkdir(parents=True, exist_ok=True)
            if path.is_file():
                shutil.copy2(path, place)
            elif path.is_symlink():
                target = Path(os.path.realpath(path))
                place.symlink_to(copy / target.relative_to(root) if target.is_relative_to(root) else target)
            else:
                place.mkdir(exist_ok=True)
    around = [root / ".git"]
    for parent in (parent for parent in root.parents if parent.is_relative_to(top)):
        with suppress(OSError):
            around += parent.iterdir()
    for path in (*files.lent, *around):
        place, is_inside = folder / top.name / path.relative_to(top), path in files.lent
        with suppress(OSError, RuntimeError):  # it is on the way to the copy, or Windows allows no links
            place.parent.mkdir(parents=True, exist_ok=True)
            if is_inside and path.is_file() and path.stat().st_size <= _MAX_COPIED_BYTES:
                shutil.copy2(path, place)
            elif is_inside and path.is_dir() and not any(path.iterdir()):
                place.mkdir()
            else:
                place.symlink_to(path.resolve(strict=True))
    return copy


def _is_package(path: Path) -> bool:
    return path.name == "src" or os.path.exists(path / "__init__.py")


def _start(path: Path) -> bytes:
    """The first megabyte of a file, if there is one."""
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as stream:
            return stream.read(2**20)
    return b""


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
