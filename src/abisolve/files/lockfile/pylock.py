"""The lock as pylock.toml. docs/reference/formats.md describes abisolve's tables in it."""

import os
import posixpath
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

from packaging.tags import Tag

from abisolve.files.lockfile.extras_and_groups import Parts
from abisolve.files.lockfile.header import LOCK_FORMAT, ONE_TARGET_FORMAT, command_of, target_name
from abisolve.files.lockfile.lock_format import Choice, FileFormat, Texts, Writer, commit_url, parsing
from abisolve.files.lockfile.note_syntax import asked_via, parse_note, spell_note
from abisolve.files.lockfile.shared_entries import Member, SharedEntry, shared_entries
from abisolve.model.errors import InputError
from abisolve.model.filenames import normal_name, wheel_rank
from abisolve.model.lock import Artifact, Lock, LockedPin, LockEntry, StoredLock
from abisolve.model.open_markers import is_patch_open, lowest, may_hold
from abisolve.model.package_file import PackageFile
from abisolve.model.remarks import Rejection
from abisolve.model.target import Interpreter
from abisolve.model.urls import filename_of, local_path, to_url, without_credentials
from abisolve.util.text import check_format, parse_toml

_NAME = r"pylock\.([^.]+\.)?toml"
_WRONG_NAME = "installers would not read {path}: name it pylock.toml or pylock.<name without dots>.toml"


def _render(locks: Sequence[Lock], path: Path | None) -> Texts:
    import tomli_w  # no other format needs it

    names, tallies = [target_name(lock.target) for lock in locks], [lock.tally for lock in locks]
    about: dict[str, Any] = {"format": LOCK_FORMAT, "targets": names, "links": tallies}
    if len(locks) == 1:
        about = {"format": ONE_TARGET_FORMAT, "target": names[0], "links": tallies[0]}
    keys = "sys_platform", "platform_machine", "implementation_name"
    environments = (" and ".join(f"{key} == '{lock.target.markers[key]}'" for key in keys) for lock in locks)
    folder = path.parent if path else Path()
    document = {
        "lock-version": "1.0",
        "created-by": "abisolve",
        "requires-python": _python_range([lock.target.interpreter for lock in locks]),
        "environments": list(dict.fromkeys(environments)),
        "packages": [_package(shared, folder, len(locks) > 1) for shared in shared_entries(locks, _can_join)],
        "tool": {"abisolve": about | {"command": command_of(locks[0])}},
    }
    return {path: tomli_w.dumps(document)}


def _python_range(pythons: Sequence[Interpreter]) -> str:
    """The specifier that admits the minor versions of these, and no other."""
    minors, oldest = {python.version.minor for python in pythons}, min(pythons, key=lambda python: python.version)
    patch = f".{oldest.version.micro}" if oldest.version.micro and is_patch_open(oldest.markers) else ""
    first, last = min(minors), max(minors)
    gaps = (f",!=3.{minor}.*" for minor in range(first, last) if minor not in minors)
    return f"==3.{first}.*" if first == last and not patch else f">=3.{first}{patch},<3.{last + 1}{''.join(gaps)}"


def _by_file(members: Iterable[Member]) -> dict[PackageFile, LockEntry]:
    return {member.entry.file: member.entry for member in members}


def _can_join(members: Sequence[Member]) -> bool:
    """Whether one entry can list these files, so that each target takes the right one from among them."""
    entries = _by_file(members)
    if len(entries) == 1:
        return True
    if any(file.source is None or entry.is_renamed for file, entry in entries.items()):
        return False  # an entry has room for one archive
    if len({(str(file.version), file.source) for file in entries}) > 1:
        return False  # and for one index
    if len({file.filename for file in entries}) < len(entries):
        return False
    wheels = {file.filename for file in entries if file.is_wheel}
    return len(entries) - len(wheels) <= 1 and all(_is_preferred(member, wheels) for member in members)


def _is_preferred(member: Member, wheels: Iterable[str]) -> bool:
    """Whether both installers would take the file that was locked for a target, and none of these other wheels."""
    locked, tags = member.entry.file.filename, member.lock.target.interpreter.tags
    ranks = {name: rank for name in wheels if not isinstance(rank := wheel_rank(name, tags), Rejection)}
    rivals = [name for name in ranks if name != locked]
    if rivals and any("-linux_" in name for name in ranks):
        return False  # pip ranks linux_x86_64 above manylinux, and uv below
    return all(locked in ranks and ranks[name] < ranks[locked] for name in rivals)


def _package(shared: SharedEntry, folder: Path, names_targets: bool) -> dict[str, Any]:
    """One `[[packages]]` table."""
    tables = [_file_table(entry, folder) for entry in _by_file(shared.members).values()]
    package: dict[str, Any] = {key: tables[0][key] for key in ("name", "version") if key in tables[0]}
    package |= {"marker": shared.marker} if shared.marker else {}
    for table in tables:
        package |= table
    if "wheels" in package:
        package["wheels"] = [wheel for table in tables for wheel in table.get("wheels", ())]
    if tool_table := _tool_table(shared, names_targets):
        package["tool"] = {"abisolve": tool_table}
    return package


def _file_table(entry: LockEntry, folder: Path) -> dict[str, Any]:
    """The keys of a `[[packages]]` table for one file. Paths are written relative to the lock's `folder`."""
    file = entry.file
    package: dict[str, Any] = {"name": entry.name} | ({} if file.is_tree else {"version": str(file.version)})
    address, _, fragment = file.url.partition("#")
    inside = {"subdirectory": parts[0]} if (parts := parse_qs(fragment).get("subdirectory")) else {}
    path = local_path(address)
    place = {"path": Path(os.path.relpath(path, os.path.realpath(folder))).as_posix()} if path else {"url": address}
    hashes = {"hashes": entry.hashes} if entry.hashes else {}
    if file.is_tree and path:
        package["directory"] = place | inside | ({"editable": True} if entry.requirement.startswith("-e ") else {})
    elif file.is_tree:
        kind, _, rest = address.partition("+")
        url, _, commit = rest.rpartition("@")
        package["vcs"] = {"type": kind, "url": url, "commit-id": commit} | inside
    elif file.source is None or entry.is_renamed:
        package["archive"] = place | inside | hashes
    else:
        artifact = {"name": file.filename} | place | hashes
        package |= {"wheels": [artifact]} if file.is_wheel else {"sdist": artifact}
        package |= {"index": without_credentials(entry.index_url)} if entry.is_signed and entry.index_url else {}
    return package


def _tool_table(shared: SharedEntry, names_targets: bool) -> dict[str, Any]:
    """A package's `[tool.abisolve]`: who needs it, its notes, and the objects that do not link."""
    shown = "path", "verdict", "optional", "missing_libraries", "missing_versions"
    objects = [
        (lock.target, verdict)
        for _, lock, entry in shared.members
        for verdict in lock.objects
        if verdict.distribution == entry.name
    ]
    others = [
        ({"target": target_name(target)} if names_targets else {})
        | {key.replace("_", "-"): value for key in shown if (value := getattr(verdict, key))}
        | ({"reason": verdict.reason} if verdict.reason else {})
        | ({"missing-symbol-count": len(verdict.missing_symbols)} if verdict.missing_symbols else {})
        for target, verdict in objects
        if verdict.verdict != "links"
    ]
    notes = list(map(spell_note, shared.notes))
    table = {"via": shared.via, "notes": notes, "linking": len(objects) - len(others), "not-linking": others}
    table["signed"] = any(member.entry.is_signed for member in shared.members)
    return {key: value for key, value in table.items() if value}


def _read(path: Path, text: str, choice: Choice) -> StoredLock:
    from packaging import pylock  # slow to import, and of no use to a run on any other format

    document = parse_toml(text, path)
    with parsing(path, "a pylock.toml"):
        if about := document.get("tool", {}).get("abisolve"):
            check_format(about, LOCK_FORMAT, path, "a lock")
        try:
            lock = pylock.Pylock.from_dict(document)
            if choice.is_for_rewriting:
                pins = [_pin(one, [*(one.wheels or ()), one.sdist, one.archive], path) for one in lock.packages]
                return StoredLock(pins)
            selected = _selected(lock, choice)
            via = {package.name: (package.tool or {}).get("abisolve", {}).get("via", ()) for package, _ in selected}
            asked = [item for name in via for item in asked_via(name, via[name])]
            return StoredLock([_pin(package, [file], path) for package, file in selected], asked=asked)
        except pylock.PylockValidationError as error:
            raise ValueError(error) from error
        except pylock.PylockSelectError as error:
            raise InputError(f"{path} cannot be installed on this target: {error}") from error


def _selected(lock: Any, choice: Choice) -> list[tuple[Any, Any]]:
    """The packages that an installer takes from a `Pylock` on any of the target's machines, each with its file."""
    python = choice.interpreter
    options = {
        "environment": lowest(python.markers),
        "tags": [Tag(*tag.split("-")) for tag in sorted(python.tags, key=python.tags.__getitem__)],
        "extras": choice.extras,
        "dependency_groups": choice.groups,
    }
    on_oldest = list(lock.select(**options))
    names = {package.name for package, _ in on_oldest}
    on_later_patches = {
        package.name: replace(package, marker=None)
        for package in lock.packages
        if package.name not in names and may_hold(str(package.marker or ""), python.markers, if_unknown=False)
    }
    return [*on_oldest, *replace(lock, packages=list(on_later_patches.values())).select(**options)]


def _parts(path: Path, text: str, interpreter: Interpreter) -> Parts:
    document, keys = parse_toml(text, path), ("extras", "dependency-groups", "default-groups")
    with parsing(path, "a pylock.toml"):
        extras, groups, defaults = (list(map(normal_name, document.get(key, ()))) for key in keys)
    return Parts(extras, list(dict.fromkeys([*groups, *defaults])), defaults)


def _pin(package: Any, files: Iterable[Any], path: Path) -> LockedPin:
    """One of packaging's `Package`s, with some of its files. `path` is the lock's."""
    artifacts, table = [], (package.tool or {}).get("abisolve", {})
    for file in (file for file in files if hasattr(file, "hashes")):  # a folder or a repository has none
        url = to_url(file.path, path.parent) if file.path else str(file.url)
        filename = getattr(file, "name", "") or filename_of(url)
        is_left_to_its_source = table.get("signed") and not package.is_direct  # which signs the URL anew
        artifacts.append(Artifact("" if is_left_to_its_source else url, filename, file.hashes.get("sha256")))
    notes = [parse_note(str(line)) for line in table.get("notes", ())]
    index = None if package.is_direct else package.index or ""
    version, marker = str(package.version or "0"), str(package.marker or "")
    tree = ""
    if folder := package.directory:
        tree = to_url(posixpath.join(folder.path, folder.subdirectory or ""), path.parent)
    elif (vcs := package.vcs) and vcs.type == "git" and vcs.url:
        tree = commit_url(vcs.url, vcs.commit_id, vcs.subdirectory)
    return LockedPin(package.name, version, artifacts, index, notes, marker=marker, tree=tree)


def _comparable(text: str) -> object:
    """The document without what differs from machine to machine: all of abisolve's tables but `via`."""
    document = parse_toml(text, "the lock")
    for package in document.get("packages", ()):
        package["tool"] = package.get("tool", {}).get("abisolve", {}).get("via")
    return document | {"tool": None}


_WRITER = Writer(_render, _comparable, "pylock.toml", names_files=True, name_pattern=_NAME, wrong_name=_WRONG_NAME)
FORMAT = FileFormat("pylock", lambda path, text: path.suffix == ".toml", _read, _WRITER, _parts)
