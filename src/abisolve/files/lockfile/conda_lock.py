"""conda-lock.yml, in its version 1. It holds the conda packages and the wheels.

PyYAML is imported in `_render` and `_parse` alone, which keeps it out of runs on the other formats.
"""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from abisolve.files.lockfile.header import check_version, header_comments
from abisolve.files.lockfile.lock_format import Choice, FileFormat, Texts, Writer, as_text, parsing
from abisolve.files.lockfile.note_syntax import note_comments, notes_in
from abisolve.model.errors import InputError
from abisolve.model.filenames import normal_name
from abisolve.model.lock import Artifact, Lock, LockedPin, LockEntry, StoredLock
from abisolve.model.target import subdir_of
from abisolve.model.urls import filename_of
from abisolve.util.optional_dependencies import require_conda_extra

_PACKAGE = re.compile(r"(?m)^(?=- name: )")
_NAME = r"(?s).*-lock\.ya?ml"
_WRONG_NAME = "micromamba would make an empty environment of {path}: its name must end in -lock.yml"


def _render(locks: Sequence[Lock], path: Path | None) -> Texts:
    from abisolve.util.yaml_text import Inline, yaml_lines

    by_subdir = {subdir_of(lock.target.interpreter.platform): lock.entries for lock in locks}
    urls = {subdir: " ".join(entry.file.url for entry in entries) for subdir, entries in by_subdir.items()}
    channels = dict.fromkeys(url for lock in locks for url in lock.channels)
    metadata = {
        "content_hash": {subdir: hashlib.sha256(text.encode()).hexdigest() for subdir, text in urls.items()},
        "channels": [Inline({"url": url, "used_env_vars": []}) for url in channels],
        "platforms": Inline(list(by_subdir)),
        "sources": Inline([locks[0].source]),
    }
    lines = [*header_comments(locks), *yaml_lines({"version": 1, "metadata": metadata})]
    lines.append("package:" if any(by_subdir.values()) else "package: []")
    for subdir, entries in by_subdir.items():
        for entry in entries:
            row = _row(entry, subdir)
            name, *rest = yaml_lines([row | {key: Inline(row[key]) for key in ("dependencies", "hash")}])
            lines += [name, *note_comments(entry.notes, "  "), *rest]
    return {path: as_text(lines)}


def _row(entry: LockEntry, subdir: str) -> dict[str, object]:
    """One item of the list `package`."""
    if entry.file.is_tree:
        raise InputError(f"conda-lock.yml cannot hold {entry.name}, which is from source; use --format explicit")
    if entry.config_settings:
        raise InputError("conda-lock.yml cannot hold --config-settings; use --format explicit", entry.place)
    return {
        "name": entry.name,
        "version": entry.file.release,
        "manager": "conda" if entry.file.is_conda else "pip",
        "platform": subdir,
        "dependencies": entry.requires,
        "url": entry.file.url,
        "hash": entry.hashes,
        "category": "main",
        "optional": False,
    }


def _read(path: Path, text: str, choice: Choice) -> StoredLock:
    require_conda_extra()
    check_version(text, path)
    document, subdir = _parse(text, path), subdir_of(choice.interpreter.platform)
    if isinstance(document, dict) and "dependencies" in document:
        raise InputError(f"{path} is an environment file, and not a lock; `abisolve lock {path}` makes one")
    # YAML has no comments to give, so the notes are taken from each package's lines.
    notes_by_row = iter([notes_in(block.splitlines()) for block in _PACKAGE.split(text)[1:]])
    conda: list[LockedPin] = []
    wheels: list[LockedPin] = []
    with parsing(path, "a conda lock"):
        if document["version"] != "1":
            raise ValueError(f"its version is {document['version']}, and abisolve reads version 1")
        for row in document["package"]:
            notes, url, is_conda = next(notes_by_row, []), str(row["url"]).partition("#")[0], row["manager"] == "conda"
            is_main = row.get("category", "main") == "main"
            if row["platform"] == subdir and is_main:
                name = str(row["name"]) if is_conda else normal_name(row["name"])
                artifact = Artifact(url, filename_of(url), row["hash"].get("sha256"))
                (conda if is_conda else wheels).append(LockedPin(name, str(row["version"]), [artifact], "", notes))
            elif choice.is_for_rewriting and (row["platform"] not in choice.platforms or not is_main):
                held = row["platform"] if is_main else f"the category {row['category']}"
                raise InputError(f"{path} also holds {held}, which would be lost; name another output with -o")
    if not (conda or wheels or choice.is_for_rewriting):
        raise InputError(f"{path} has no packages for {subdir}; name its platform with --platform")
    return StoredLock(wheels, conda=conda)


def _parse(text: str, path: Path = Path("the lock")) -> Any:
    from abisolve.util.yaml_text import parse_yaml

    return parse_yaml(text, path)


_WRITER = Writer(
    _render, _parse, "conda-lock.yml", is_conda=True, names_files=True, name_pattern=_NAME, wrong_name=_WRONG_NAME
)
FORMAT = FileFormat("conda-lock", lambda path, text: path.suffix in (".yml", ".yaml"), _read, _WRITER)
