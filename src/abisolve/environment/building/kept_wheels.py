"""The wheels that were built against a lock, as the cache and a lock's wheel folder keep them.

Each has a folder of its own, since builds for two torches have one file name. Beside it, a record says what it was
built from. A folder appears in one step, and is never written to again.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from abisolve.model.errors import disk_errors
from abisolve.util.processes import uninterrupted

RECORD = "abisolve-build.json"
_FORMAT = 1


class Recipe(NamedTuple):
    """All that decides what a build gives. Hashes stand for whatever could hold a path or a secret."""

    source: str  # the hash of an sdist or of a folder's files, or a commit
    interpreter: str
    against: Mapping[str, str]  # by project, the sha256 of the locked file
    settings: str  # those that the request gives
    tools: str  # this machine's compilers and variables


class KeptWheel(NamedTuple):
    """A wheel in its folder."""

    path: Path
    sha256: str
    recipe: Recipe
    left_out: str = ""  # what its build should have made and did not, in words

    @property
    def is_whole(self) -> bool:
        """Whether the file is there as it was built."""
        with suppress(OSError):
            return _sha256(self.path) == self.sha256
        return False

    def copy_to(self, store: Path) -> "KeptWheel":
        """The same wheel in another store. A damaged copy is replaced, and no other file is touched."""
        copy = self._replace(path=store / self.path.parent.name / self.path.name)
        folder = copy.path.parent
        if copy.is_whole and (folder / RECORD).is_file():
            return copy
        record = {"format": _FORMAT, "wheel": self.path.name, "sha256": self.sha256, **self.recipe._asdict()}
        record |= {"left-out": self.left_out} if self.left_out else {}
        draft = store / f".{folder.name}.{os.urandom(4).hex()}.tmp"
        with disk_errors(f"cannot write to {store}"), uninterrupted():
            try:
                draft.mkdir(parents=True)
                shutil.copyfile(self.path, draft / self.path.name)
                (draft / RECORD).write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
                if folder.exists():
                    for name in (self.path.name, RECORD):
                        os.replace(draft / name, folder / name)
                else:
                    draft.rename(folder)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
        return copy


def keep(wheel: Path, name: str, recipe: Recipe, left_out: str, store: Path) -> KeptWheel:
    """Put a project's new wheel, which lies alone in a temporary folder, into a store."""
    with disk_errors(f"cannot read {wheel}"):
        sha256 = _sha256(wheel)
        label = hashlib.sha256(json.dumps([sha256, *recipe], sort_keys=True).encode()).hexdigest()[:12]
        folder = wheel.parent.rename(wheel.parent.with_name(f"{name}-{label}"))
    return KeptWheel(folder / wheel.name, sha256, recipe, left_out).copy_to(store)


def kept_in(store: Path, name: str) -> Iterator[KeptWheel]:
    """The wheels of a project in a store, whether or not they are whole."""
    for path in sorted(store.glob(f"{name}-{'?' * 12}/{RECORD}")):
        if kept := kept_at(path.parent):
            yield kept


def kept_at(folder: Path) -> KeptWheel | None:
    """The wheel that a folder's record names. None if it has no record that this release can read."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        record = json.loads((folder / RECORD).read_bytes())
        if record["format"] == _FORMAT and isinstance(record["against"], dict):
            recipe = Recipe(*(record[key] for key in Recipe._fields))
            return KeptWheel(folder / Path(record["wheel"]).name, record["sha256"], recipe, record.get("left-out", ""))
    return None


def _sha256(path: Path) -> str:
    with open(path, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
