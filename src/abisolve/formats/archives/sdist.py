"""The metadata of an sdist or a source tree, where it is stated and needs no build."""

import lzma
import tarfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import tomli
from packaging.requirements import Requirement

from abisolve.formats.archives import zips
from abisolve.formats.archives.byte_source import ByteSource, as_stream
from abisolve.formats.archives.metadata import MAX_METADATA_BYTES, parse_fields, parse_metadata
from abisolve.formats.size_limits import check_size
from abisolve.model.errors import CorruptError
from abisolve.model.facts import Metadata

DESCRIPTIONS = ("PKG-INFO", "pyproject.toml")
_MAX_SCANNED_BYTES = 8 << 30
_NEEDED_FIELDS = {"requires-dist", "requires-python", "provides-extra"}


def read_descriptions(source: ByteSource, filename: str) -> dict[str, bytes]:
    """The top-level PKG-INFO and pyproject.toml of an sdist, as far as it has them."""
    if filename.endswith(".zip"):
        entries = {entry.name.partition("/")[2]: entry for entry in zips.read_directory(source)}
        return {name: zips.read_member(source, entries[name]) for name in DESCRIPTIONS if name in entries}
    found: dict[str, bytes] = {}
    with tar_errors():
        for name, archive, member in tar_members(source):
            if name in DESCRIPTIONS and (stream := archive.extractfile(member)):
                check_size(member.size, MAX_METADATA_BYTES, f"its {name} is")
                found[name] = stream.read()
            if len(found) == len(DESCRIPTIONS):
                break
    return found


def tar_members(source: ByteSource) -> Iterator[tuple[str, tarfile.TarFile, tarfile.TarInfo]]:
    """Each regular file of an sdist, by its path from the project's root. It can be read until the next is taken."""
    with tarfile.open(fileobj=as_stream(source), mode="r|*") as archive:
        for member in archive:
            if member.offset_data + member.size > _MAX_SCANNED_BYTES:
                raise CorruptError(f"it unpacks to more than the limit of {_MAX_SCANNED_BYTES >> 30} GiB")
            if member.isfile():
                yield member.name.removeprefix("./").partition("/")[2], archive, member


@contextmanager
def tar_errors() -> Iterator[None]:
    """Turn what a damaged tar archive raises into CorruptError."""
    try:
        yield
    except (tarfile.TarError, EOFError, OSError, zlib.error, lzma.LZMAError) as error:
        raise CorruptError(f"it is not a valid tar archive ({error})") from error


def static_metadata(files: Mapping[str, bytes], version: str | None) -> Metadata | None:
    """The metadata that those files state, or None if only a build can tell.

    `version` is what the file's name says, which serves where pyproject.toml leaves it to the build.
    """
    fields = parse_fields(files.get("PKG-INFO", b""))
    # Before metadata 2.2, nothing in PKG-INFO had to hold for the wheel that is built.
    number = tuple(int(part) for part in fields.get("metadata_version", "").split(".") if part.isdecimal())
    if number >= (2, 2) and _NEEDED_FIELDS.isdisjoint(name.lower() for name in fields.get("dynamic", ())):
        return parse_metadata(files["PKG-INFO"])
    try:
        return _project_metadata(tomli.loads(files.get("pyproject.toml", b"").decode("utf-8-sig"))["project"], version)
    except (KeyError, TypeError, AttributeError, ValueError):
        return None


def _project_metadata(project: Mapping[str, Any], version: str | None) -> Metadata | None:
    """The metadata in a [project] table, or None if any that a solve needs is dynamic."""
    version = project.get("version", version)
    if not version or {"dependencies", "optional-dependencies", "requires-python"} & set(project.get("dynamic", ())):
        return None
    requires = [str(Requirement(line)) for line in project.get("dependencies", ())]
    for extra, lines in project.get("optional-dependencies", {}).items():
        for requirement in map(Requirement, lines):
            marker, requirement.marker = requirement.marker, None
            requires.append(f"{requirement} ; " + (f"({marker}) and " if marker else "") + f'extra == "{extra}"')
    python, extras = project.get("requires-python"), tuple(project.get("optional-dependencies", ()))
    return Metadata(str(project["name"]), str(version), python and str(python), tuple(requires), extras)
