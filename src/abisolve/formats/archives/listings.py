"""The `Listing` of a package and the facts of its objects, whether it is a wheel, a conda package or installed."""

import posixpath
from collections.abc import Callable, Mapping

from abisolve.formats.binary.random_access import Image
from abisolve.model.errors import CorruptError, NotBinaryError, UnloadableError
from abisolve.model.facts import (
    NOT_A_BINARY,
    READER_VERSIONS,
    Listing,
    ObjectFacts,
    Unreadable,
    is_object_name,
    is_python_source,
    possible_programs,
)


def normal_member_name(name: str) -> str:
    """An archive member's name without `.` and `..`. Raise CorruptError if it leads out of the environment."""
    path = posixpath.normpath(name)
    if path.startswith(("/", "../")):
        raise CorruptError(f"its member {name} would be installed outside the environment")
    return path


def zip_fingerprint(crc: int, size: int) -> str:
    """The fingerprint of an object in a wheel's listing."""
    return f"{crc:08x}-{size}"


def make_listing(sizes: Mapping[str, int], fingerprint: Callable[[str], str]) -> Listing:
    """The listing of a package that has files of these sizes."""
    directories: set[str] = set()
    for path in sizes:
        while (path := posixpath.dirname(path)) and path not in directories:
            directories.add(path)
    return Listing(
        objects={path: fingerprint(path) for path in sorted(sizes) if is_object_name(path)},
        directories=frozenset(directories),
        has_python=any(size > 1 and path.endswith(".py") for path, size in sizes.items()),
        may_have_programs=bool(possible_programs(sizes)),
        python_bytes=sum(size for path, size in sizes.items() if is_python_source(path)),
    )


def object_facts(open_image: Callable[[], Image]) -> ObjectFacts:
    """The facts of one shared object, or why it cannot be read."""
    from abisolve.formats.binary.shared_object import read_object  # keeps the readers of binaries out of a warm run

    try:
        facts = read_object(open_image())
        return facts._replace(reader_version=READER_VERSIONS[facts.format])
    except NotBinaryError:
        return Unreadable(NOT_A_BINARY, "not-elf")
    except UnloadableError as error:
        return Unreadable(str(error), "unloadable")
    except CorruptError as error:
        return Unreadable(str(error))
