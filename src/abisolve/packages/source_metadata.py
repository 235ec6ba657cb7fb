"""The metadata of sdists, folders and repositories: as stated where that can be trusted, or else from a build."""

from collections.abc import Callable

from abisolve.facts.store import codec
from abisolve.model.errors import disk_errors
from abisolve.model.facts import Metadata
from abisolve.model.target import Interpreter
from abisolve.model.urls import display, local_path
from abisolve.packages.archive import Archive

_Build = Callable[[str, str], tuple[Metadata, str | None]]  # a `MetadataBuilder` that has been given its sources


def sdist_metadata(archive: Archive, python: Interpreter, build: _Build) -> Metadata:
    """An sdist's metadata, through the cache. What a build gives holds only for the `python` that built it."""
    built_row = f"Metadata built by {python}"
    for row in ("Metadata", built_row):
        if plain := codec.unpack(archive.load(row)):
            stored: Metadata = codec.record_from(Metadata, plain)
            return stored
    from abisolve.formats.archives import sdist  # keeps tarfile out of a warm run

    filename, version = archive.file.filename, str(archive.file.version) if archive.file.source else None
    stated = archive.read_whole(lambda data: sdist.static_metadata(sdist.read_descriptions(data, filename), version))
    metadata = stated or _built_from_a_copy(archive, build)
    archive.save({"Metadata" if stated else built_row: codec.pack(codec.to_plain(metadata))})
    return metadata


def tree_metadata(url: str, secret_url: str, build: _Build) -> tuple[Metadata, str | None]:
    """The metadata of a folder or a repository, and the latter's commit. `secret_url` has the login."""
    from abisolve.formats.archives import sdist  # keeps tarfile out of a warm run

    if (folder := local_path(url)) and "subdirectory=" not in url and (folder / "pyproject.toml").is_file():
        with disk_errors(f"cannot read {folder / 'pyproject.toml'}"):
            stated = sdist.static_metadata({"pyproject.toml": (folder / "pyproject.toml").read_bytes()}, None)
        if stated:
            return stated, None
    return build(secret_url, display(url))


def _built_from_a_copy(archive: Archive, build: _Build) -> Metadata:
    from abisolve.util.processes import scratch_folder  # keeps subprocess out of a run that builds nothing

    with archive.session.working_on(f"building {archive.file}"), scratch_folder() as folder:
        return build(archive.copy_to(folder).as_uri(), archive.file.filename)[0]
