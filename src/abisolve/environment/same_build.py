"""Compare an installed distribution with a file on an index. A private build may have a public version number."""

import zlib
from collections.abc import Collection, Iterator, Mapping

from abisolve.environment.distribution import InstalledPackage
from abisolve.facts.store.codec import pack, unpack
from abisolve.formats.archives.byte_source import ByteSource
from abisolve.formats.archives.listings import zip_fingerprint
from abisolve.model.facts import MAX_SOURCE_BYTES, is_object_name, is_python_source
from abisolve.model.package_file import PackageFile
from abisolve.packages.repository import archive_of
from abisolve.packages.session import Session


def is_same_build(package: InstalledPackage, file: PackageFile, session: Session, shared: Collection[str]) -> bool:
    """Whether a wheel has the installed files, or an sdist has all of the installed code.

    A file that is missing is not compared. Nor is one that is `shared` with another distribution, which may have
    overwritten it, as OpenCV's variants do.
    """
    installed = {path for path in package.paths if _is_compared(path)}
    present = [path for path in installed if path not in shared and package.place(path).is_file()]
    if not file.is_wheel:
        # What was compiled here took a compiler, flags and perhaps hours. Its sdist does not give that back.
        sources = () if any(map(is_object_name, installed)) else set(fingerprints(session, file).values())
        code = (package.fingerprint(path) for path in present if is_python_source(path))
        return bool(sources) and all(found in sources or found == zip_fingerprint(0, 0) for found in code)
    members = {_portable(path): found for path, found in fingerprints(session, file).items() if _is_compared(path)}
    if members.keys() != set(map(_portable, installed)):
        return False
    return all(package.fingerprint(path) == members[_portable(path)] for path in present)


def fingerprints(session: Session, file: PackageFile) -> Mapping[str, str]:
    """The fingerprint of each file that a wheel installs, or of each Python file in an sdist, by its path."""
    archive = archive_of(session, file)
    found: dict[str, str] | None = unpack(archive.load("fingerprints"))
    if found is None:
        found = archive.read(lambda source: dict(_members(source, file)))
        archive.save({"fingerprints": pack(found)})
    return found


def _members(source: ByteSource, file: PackageFile) -> Iterator[tuple[str, str]]:
    from abisolve.formats.archives import sdist, wheel, zips  # a warm run has the fingerprints in its cache

    if file.filename.endswith((".whl", ".zip")):
        for entry in zips.read_directory(source):
            yield wheel.installed_path(entry.name), zip_fingerprint(entry.crc, entry.size)
    else:
        for path, size, read in sdist.sdist_files(source, file.filename):
            if path.endswith(".py") and size <= MAX_SOURCE_BYTES:
                yield path, zip_fingerprint(zlib.crc32(read()), size)


def _is_compared(path: str) -> bool:
    """Whether a file is installed as it is in the wheel. An installer writes metadata, scripts and bytecode itself."""
    if path.startswith("../"):
        return is_object_name(path)
    return not path.endswith(".pyc") and not path.partition("/")[0].endswith(".dist-info")


def _portable(path: str) -> str:
    """A path that is the same in a wheel and in any environment, whose folders beside site-packages may differ."""
    return path.lstrip("./") if path.startswith("../") else path
