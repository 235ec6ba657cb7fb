"""The files of an sdist, and the metadata that an sdist or a source tree states without a build."""

import lzma
import tarfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import IO, Any, cast

import tomli
from packaging.requirements import Requirement

from abisolve.formats.archives import zips
from abisolve.formats.archives.byte_source import ByteSource, as_stream
from abisolve.formats.archives.metadata import MAX_METADATA_BYTES, parse_fields, parse_metadata
from abisolve.model.errors import CorruptError
from abisolve.model.facts import Metadata

_MAX_SCANNED_BYTES = 8 << 30
_NEEDED_FIELDS = {"requires-dist", "requires-python", "provides-extra"}


SdistFile = tuple[str, int, Callable[[], bytes]]  # its path from the project's root, its size, and what reads it


def sdist_files(source: ByteSource, filename: str, cut_at: int = MAX_METADATA_BYTES) -> Iterator[SdistFile]:
    """Each file of a zip or tar sdist. One in a tar can be read only until the next is taken, and up to `cut_at`."""
    if filename.endswith(".zip"):
        for entry in zips.read_directory(source):
            yield entry.name.partition("/")[2], entry.size, partial(zips.read_member, source, entry)
        return

    def read(member: tarfile.TarInfo) -> bytes:
        with _tar_errors():
            return cast("IO[bytes]", archive.extractfile(member)).read(cut_at)

    with _tar_errors(), tarfile.open(fileobj=as_stream(source), mode="r|*") as archive:
        for member in archive:
            if member.offset_data + member.size > _MAX_SCANNED_BYTES:
                raise CorruptError(f"it unpacks to more than the limit of {_MAX_SCANNED_BYTES >> 30} GiB")
            if member.isfile():
                yield member.name.removeprefix("./").partition("/")[2], member.size, partial(read, member)


@contextmanager
def _tar_errors() -> Iterator[None]:
    """Turn what a damaged tar archive raises into CorruptError."""
    try:
        yield
    except (tarfile.TarError, EOFError, OSError, zlib.error, lzma.LZMAError) as error:
        raise CorruptError(f"it is not a valid tar archive ({error})") from error


def has_recent_metadata(files: Mapping[str, bytes]) -> bool:
    """Whether PKG-INFO is of version 2.2 or later. Before that, nothing in it had to hold for the wheel."""
    number = parse_fields(files.get("PKG-INFO", b"")).get("metadata_version", "")
    return tuple(int(part) for part in number.split(".") if part.isdecimal()) >= (2, 2)


def static_metadata(files: Mapping[str, bytes], version: str | None) -> Metadata | None:
    """The metadata that those files state, or None if only a build can tell.

    `version` is what the file's name says, which serves where pyproject.toml leaves it to the build.
    """
    dynamic = parse_fields(files.get("PKG-INFO", b"")).get("dynamic", ())
    if has_recent_metadata(files) and _NEEDED_FIELDS.isdisjoint(map(str.lower, dynamic)):
        return parse_metadata(files["PKG-INFO"])
    try:
        return project_metadata(tomli.loads(files.get("pyproject.toml", b"").decode("utf-8-sig"))["project"], version)
    except (KeyError, TypeError, AttributeError, ValueError):
        return None


def project_metadata(project: Mapping[str, Any], version: str | None) -> Metadata | None:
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
