"""conda-lock.yml, in its version 1. It holds the conda packages and the wheels."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

from abisolve.files.lockfile.header import check_version, header_comments
from abisolve.files.lockfile.lock_format import Choice, FileFormat, parsing
from abisolve.files.lockfile.note_syntax import COMMENT, notes_in, spell_note
from abisolve.files.lockfile.writer import Texts, Writer, as_text
from abisolve.model.errors import InputError
from abisolve.model.filenames import normal_name
from abisolve.model.lock import Artifact, Lock, LockedPin, LockEntry, StoredLock
from abisolve.model.target import subdir_of
from abisolve.model.urls import filename_of
from abisolve.util.optional_dependencies import require_extra

_PACKAGE = re.compile(r"(?m)^(?=- name: )")


def _check_name(path: Path) -> None:
    if not path.name.endswith(("-lock.yml", "-lock.yaml")):
        raise InputError(f"micromamba would make an empty environment of {path}: its name must end in -lock.yml")


def _render(locks: Sequence[Lock], path: Path | None) -> Texts:
    from abisolve.util.yaml_text import Inline, yaml_lines

    entries = {subdir_of(lock.target.interpreter.platform): [*lock.conda, *lock.wheels] for lock in locks}
    urls = {subdir: " ".join(entry.file.url for entry in own) for subdir, own in entries.items()}
    channels = dict.fromkeys(url for lock in locks for url in lock.channels)
    metadata = {
        "content_hash": {subdir: hashlib.sha256(own.encode()).hexdigest() for subdir, own in urls.items()},
        "channels": [Inline({"url": url, "used_env_vars": []}) for url in channels],
        "platforms": Inline(list(entries)),
        "sources": Inline([locks[0].source]),
    }
    lines = [*header_comments(locks), *yaml_lines({"version": 1, "metadata": metadata})]
    lines.append("package:" if any(entries.values()) else "package: []")
    for subdir, own in entries.items():
        for entry in own:
            name, *rest = yaml_lines([_package(entry, subdir)])
            lines += [name, *(f"  {COMMENT}{spell_note(note)}" for note in entry.notes), *rest]
    return {path: as_text(lines)}


def _package(entry: LockEntry, subdir: str) -> dict[str, object]:
    from abisolve.util.yaml_text import Inline

    if entry.file.is_tree:
        raise InputError(f"conda-lock.yml cannot hold {entry.name}, which is from source; use --format explicit")
    if entry.config_settings:
        raise InputError("conda-lock.yml cannot hold --config-settings; use --format explicit", entry.place)
    return {
        "name": entry.name,
        "version": entry.file.release,
        "manager": "conda" if entry.file.is_conda else "pip",
        "platform": subdir,
        "dependencies": Inline(entry.requires),
        "url": entry.file.url,
        "hash": Inline(entry.hashes),
        "category": "main",
        "optional": False,
    }


def _read(path: Path, text: str, choice: Choice) -> StoredLock:
    require_extra()
    from abisolve.util.yaml_text import parse_yaml

    check_version(text, path)
    document, subdir = parse_yaml(text, path), subdir_of(choice.interpreter.platform)
    if isinstance(document, dict) and "dependencies" in document:
        raise InputError(f"{path} is an environment file, and not a lock; `abisolve lock {path}` makes one")
    # YAML has no comments to give, so the notes are taken from each package's lines.
    notes = iter([notes_in(block.splitlines()) for block in _PACKAGE.split(text)[1:]])
    conda: list[LockedPin] = []
    wheels: list[LockedPin] = []
    with parsing(path, "a conda lock"):
        if document["version"] != "1":
            raise ValueError(f"its version is {document['version']}, and abisolve reads version 1")
        for row in document["package"]:
            own, url, is_conda = next(notes, []), str(row["url"]).partition("#")[0], row["manager"] == "conda"
            is_main = row.get("category", "main") == "main"
            if row["platform"] == subdir and is_main:
                name = str(row["name"]) if is_conda else normal_name(row["name"])
                artifact = Artifact(url, filename_of(url), row["hash"].get("sha256"))
                (conda if is_conda else wheels).append(LockedPin(name, str(row["version"]), [artifact], "", own))
            elif choice.is_for_rewriting and (row["platform"] not in choice.platforms or not is_main):
                held = row["platform"] if is_main else f"the category {row['category']}"
                raise InputError(f"{path} also holds {held}, which would be lost; name another output with -o")
    if not (conda or wheels or choice.is_for_rewriting):
        raise InputError(f"{path} has no packages for {subdir}; name its platform with --platform")
    return StoredLock(wheels, conda=conda)


def _comparable(text: str) -> object:
    from abisolve.util.yaml_text import parse_yaml

    return parse_yaml(text, Path("the lock"))


FORMAT = FileFormat(
    "conda-lock",
    claims=lambda path, text: path.suffix in (".yml", ".yaml"),
    read=_read,
    writer=Writer(_render, _comparable, "conda-lock.yml", is_conda=True, names_files=True, check_name=_check_name),
)
