"""A conda package, in either of its formats. Its payload is streamed, and nothing in it is run or unpacked."""

import bz2
import io
import json
import posixpath
import re
import shutil
import tarfile
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypeVar

from abisolve.formats.archives import zips
from abisolve.formats.archives.byte_source import ByteSource
from abisolve.formats.archives.listings import make_listing, normal_member_name, object_facts
from abisolve.formats.archives.metadata import MAX_METADATA_BYTES, used_fields
from abisolve.formats.archives.tar_stream import FIRST_FETCH, open_tar
from abisolve.formats.binary.random_access import Image
from abisolve.model.errors import AccessError, CorruptError
from abisolve.model.facts import (
    MAX_SOURCE_BYTES,
    PREFIX,
    CondaInfo,
    Links,
    Listing,
    ObjectFacts,
    SharedObject,
    is_object_name,
    is_python_source,
)
from abisolve.util import zstd

MAX_PAYLOAD_BYTES = 32 << 30
_IN_MEMORY_BYTES = 8 << 20
_STEP = 1 << 20
_SITE = re.compile(r"(?:lib/python\d\.\d+t?/|[Ll]ib/)?site-packages/")
_EXECUTABLE = re.compile(re.escape(PREFIX) + r"bin/python3\.\d+t?")
_DISTRIBUTION = re.compile(r"([^/]+?-[^/-]+)(?:-py[\d.]+)?\.(?:dist|egg)-info(?:/|$)")
_METADATA = re.compile(r"[^/]+\.(?:dist-info/METADATA|egg-info(?:/PKG-INFO)?)")
_INFO = ("info/index.json", "info/paths.json")
_ENVIRONMENT = "@executable_path/.."  # as dyld spells the prefix of an environment, whose python is in `bin`

T = TypeVar("T")


def installed_path(name: str) -> str:
    """Where a member is installed, relative to site-packages, as a wheel's paths are."""
    path = normal_member_name(name)
    return path[site.end() :] if (site := _SITE.match(path)) else PREFIX + path


def _listing(sizes: Mapping[str, int], fingerprints: Mapping[str, str], links: Collection[str]) -> Listing:
    """A conda package's listing. Unlike a wheel's, it has symbolic links and the Python executable."""
    files = {path: size for path, size in sizes.items() if path not in links}
    listing = make_listing(files, fingerprints.__getitem__)
    executables = {path: fingerprints[path] for path in filter(_EXECUTABLE.fullmatch, files)}
    # A link to a folder has no suffix to tell it by.
    kept = (path for path in links if is_object_name(path) or "." not in posixpath.basename(path))
    return listing._replace(
        objects={**listing.objects, **executables},
        has_python=any(size > 1 and is_python_source(path) for path, size in files.items()),
        links={path: fingerprints[path] for path in sorted(kept, reverse=True)},  # libx.so.1 before libx.so
        is_conda=True,
    )


def distributions_in(paths: Iterable[str]) -> tuple[str, ...]:
    """The Python distributions whose metadata is among these paths, each as `name-version`."""
    return tuple(sorted({match[1] for path in paths if "-info" in path and (match := _DISTRIBUTION.match(path))}))


class CondaArchive:
    """A .conda or .tar.bz2 file. Each method streams it anew, and keeps large members in files under `scratch`."""

    def __init__(self, source: ByteSource, filename: str, scratch: Path) -> None:
        self._source, self._filename, self._scratch = source, filename, scratch

    def read_info(self) -> tuple[Listing, CondaInfo]:
        """What it installs and depends on, from its `info` folder."""
        found, payload_members = self._info_files()
        with _info_errors():
            depends = tuple(map(str, json.loads(found["info/index.json"]).get("depends", ())))
            rows = _path_rows(found)
            if "info/paths.json" in found:
                sizes = {path: int(row.get("size_in_bytes") or 0) for path, row in rows.items()}
                links = {path for path, row in rows.items() if row["path_type"] == "softlink"}
            else:  # packages from before 2017 list no paths
                sizes = {path: member.size for path, member in payload_members.items()}
                links = {path for path, member in payload_members.items() if member.issym()}
            fingerprints = {path: str(rows.get(path, {}).get("sha256") or self._filename)[:32] for path in sizes}
        return _listing(sizes, fingerprints, links), CondaInfo(depends, distributions_in(sizes))

    def read_payload(self, listing: Listing) -> tuple[dict[str, ObjectFacts], Links, bytes]:
        """Stream it once for its objects, its links, and the metadata of its first Python distribution."""
        objects: dict[str, ObjectFacts] = {}
        links, metadata = {}, b""
        with self.tar("pkg-") as archive:
            for path, member in _members(archive):
                if member.issym():
                    links[path] = member.linkname
                elif member.islnk():
                    if original := objects.get(installed_path(member.linkname)):
                        objects[path] = original
                elif path in listing.objects and (stream := archive.extractfile(member)):
                    objects[path] = self._read_object(stream, member.size)
                elif not metadata and _METADATA.fullmatch(path) and (stream := archive.extractfile(member)):
                    metadata = used_fields(stream.read(MAX_METADATA_BYTES + 1))
        kept = {path: links[path] for path in listing.links if path in links}
        return self._as_installed(objects), Links(kept), metadata

    def read_objects(self, paths: Collection[str]) -> dict[str, ObjectFacts]:
        """Stream it only as far as some of its objects. One that is a hard link is left out."""
        objects: dict[str, ObjectFacts] = {}
        with self.tar("pkg-") as archive:
            for path, member in _members(archive):
                if path in paths and member.isfile() and (stream := archive.extractfile(member)):
                    objects[path] = self._read_object(stream, member.size)
                    if len(objects) == len(paths):
                        break
        return self._as_installed(objects)

    def with_files(self, use: Callable[["CondaFiles"], T]) -> T:
        with tempfile.TemporaryFile(dir=self._scratch) as spool:
            return use(CondaFiles(self, spool))

    @contextmanager
    def tar(self, part: str) -> Iterator[tarfile.TarFile]:
        """Its `info-` or its `pkg-` part, as a tar stream. A .tar.bz2 has both in one."""
        source = self._source
        if self._filename.endswith(".conda"):
            found = [e for e in zips.read_directory(source) if e.name.startswith(part) and e.name.endswith(".tar.zst")]
            if len(found) != 1:
                raise CorruptError(f"it does not have exactly one {part}*.tar.zst member")
            start, size = found[0].offset, found[0].end - found[0].offset
            source.prefetch(start, min(size, FIRST_FETCH + size - found[0].compressed))
            packed, decompressor = zips.open_member(source, found[0], in_memory=False), zstd.decompressor
        else:
            start, size, packed, decompressor = 0, source.size, source, bz2.BZ2Decompressor

        def fetch_to(count: int) -> None:
            source.prefetch(start, min(size, count + size - packed.size))  # with the zip's header of the member

        try:
            with open_tar(packed, decompressor, fetch_to) as archive:
                yield archive
        except (tarfile.TarError, EOFError, ValueError, OSError, *zstd.errors()) as error:
            if isinstance(error, OSError) and error.errno:
                raise AccessError(f"cannot read {self._filename}: {error.strerror}") from error
            raise CorruptError(f"it is not a valid conda package ({error})") from error

    def _info_files(self) -> tuple[dict[str, bytes], dict[str, tarfile.TarInfo]]:
        """The files of `_INFO` that it has, and the other members that were passed on the way to them."""
        found: dict[str, bytes] = {}
        payload_members: dict[str, tarfile.TarInfo] = {}
        with self.tar("info-") as archive:
            for member in _headers(archive):
                name = member.name.removeprefix("./")
                is_wanted = name in _INFO and member.isfile() and member.size <= zips.MAX_WHOLE_BYTES
                if is_wanted and (stream := archive.extractfile(member)):
                    found[name] = stream.read()
                elif not member.isdir() and not name.startswith("info/"):
                    payload_members[installed_path(name)] = member
                if found.keys() >= set(_INFO):
                    break
        return found, payload_members

    def _read_object(self, stream: IO[bytes], size: int) -> ObjectFacts:
        with io.BytesIO() if size <= _IN_MEMORY_BYTES else tempfile.TemporaryFile(dir=self._scratch) as spool:
            shutil.copyfileobj(stream, spool, _STEP)
            return object_facts(lambda: _SpooledImage(spool, size))

    def _as_installed(self, objects: dict[str, ObjectFacts]) -> dict[str, ObjectFacts]:
        """Some of its objects, as they are once an installer has rewritten the paths in the Mach-O files."""
        macho = {path: o for path, o in objects.items() if isinstance(o, SharedObject) and o.format == "macho"}
        if macho:
            with _info_errors():
                rows = _path_rows(self._info_files()[0])
            for path, facts in macho.items():
                if placeholder := rows.get(path, {}).get("prefix_placeholder"):
                    objects[path] = _without_placeholder(facts, str(placeholder))
        return objects


class CondaFiles:
    """A conda package's files, as the `Files` of an extractor.

    The Python files are copied to one temporary file, so that they can be read in any order. To open any other takes
    another pass over the package.
    """

    def __init__(self, package: CondaArchive, spool: IO[bytes]) -> None:
        self._package, self._spool = package, spool
        self._spans: dict[str, tuple[int, int]] = {}
        self._sizes: dict[str, int] = {}
        with package.tar("pkg-") as archive:
            for path, member in _members(archive):
                self._sizes[path] = member.size
                is_wanted = member.isfile() and member.size <= MAX_SOURCE_BYTES and is_python_source(path)
                if is_wanted and (stream := archive.extractfile(member)):
                    self._spans[path] = spool.tell(), spool.write(stream.read())

    def file_sizes(self) -> Mapping[str, int]:
        return self._sizes

    def read_files(self, paths: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        for path in filter(self._spans.__contains__, paths):
            self._spool.seek(self._spans[path][0])
            yield path, self._spool.read(self._spans[path][1])

    @contextmanager
    def open(self, path: str) -> Iterator[Image]:
        with tempfile.TemporaryFile() as copy:
            with self._package.tar("pkg-") as archive:
                member = next((one for name, one in _members(archive) if name == path and one.isfile()), None)
                if member is None or (stream := archive.extractfile(member)) is None:
                    raise CorruptError(f"it lists {path} and does not hold it")
                shutil.copyfileobj(stream, copy, _STEP)
            yield _SpooledImage(copy, member.size)


class _SpooledImage:
    def __init__(self, spool: IO[bytes], size: int) -> None:
        self._spool, self.size = spool, size

    def read(self, offset: int, size: int) -> bytes:
        self._spool.seek(offset)
        return self._spool.read(size)


def _headers(archive: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
    """The members of a tar stream, within the limits on size."""
    while member := archive.next():
        archive.members.clear()  # type: ignore[attr-defined]  # tarfile would keep every header
        if member.size > zips.MAX_MEMBER_BYTES or member.offset_data + member.size > MAX_PAYLOAD_BYTES:
            raise CorruptError(f"it unpacks to more than the limit of {MAX_PAYLOAD_BYTES >> 30} GiB")
        yield member


def _members(archive: tarfile.TarFile) -> Iterator[tuple[str, tarfile.TarInfo]]:
    """The members of a payload, each with the path at which it is installed."""
    return ((installed_path(member.name), member) for member in _headers(archive))


def _path_rows(info_files: Mapping[str, bytes]) -> dict[str, Any]:
    """The rows of `info/paths.json` by installed path. There are none if the package lacks that file."""
    rows = json.loads(info_files["info/paths.json"])["paths"] if "info/paths.json" in info_files else ()
    return {installed_path(row["_path"]): row for row in rows}


@contextmanager
def _info_errors() -> Iterator[None]:
    """Turn what malformed JSON raises into CorruptError."""
    try:
        yield
    except (KeyError, ValueError, TypeError, AttributeError, RecursionError) as error:
        raise CorruptError(f"its info folder is not valid ({error!r})") from error


def _without_placeholder(facts: SharedObject, placeholder: str) -> SharedObject:
    """A Mach-O file's facts, with the environment in the place of the long path under which it was built.

    conda-forge's libncursesw asks for libtinfow by such a path.
    """

    def moved(path: str) -> str:
        return _ENVIRONMENT + path.removeprefix(placeholder) if f"{path}/".startswith(f"{placeholder}/") else path

    return facts._replace(
        soname=facts.soname and moved(facts.soname),
        needed=tuple(map(moved, facts.needed)),
        rpath=tuple(map(moved, facts.rpath)),
        weak_needed=tuple(map(moved, facts.weak_needed)),
        reexported=tuple(map(moved, facts.reexported)),
        forwards={name: (moved(library), there) for name, (library, there) in facts.forwards.items()},
        other_slices=tuple(_without_placeholder(part, placeholder) for part in facts.other_slices),
    )
