"""The metadata of sdists, folders and repositories: as stated where that can be trusted, or else from a build."""

import sys
from pathlib import Path

from abisolve.facts.store import codec
from abisolve.index.http import OfflineError
from abisolve.index.sources import Sources
from abisolve.model.errors import AccessError, InputError, disk_errors
from abisolve.model.facts import Metadata
from abisolve.model.urls import display, local_path, to_url
from abisolve.packages.archive import Archive
from abisolve.targets.environment_folders import python_in


def source_metadata(sources: Sources, source: Archive | str) -> tuple[Metadata, str | None]:
    """The metadata of an sdist, or of the folder or repository at a URL, and a repository's commit."""
    if isinstance(source, Archive):
        return _sdist_metadata(sources, source), None
    from abisolve.formats.archives import sdist  # keeps tarfile out of a warm run

    if (folder := local_path(source)) and "subdirectory=" not in source and (folder / "pyproject.toml").is_file():
        with disk_errors(f"cannot read {folder / 'pyproject.toml'}"):
            stated = sdist.static_metadata({"pyproject.toml": (folder / "pyproject.toml").read_bytes()}, None)
        if stated:
            return stated, None
    return _build(sources, source, display(source))


def folder_metadata(sources: Sources, folder: Path) -> Metadata:
    return source_metadata(sources, to_url(str(folder)))[0]


def _sdist_metadata(sources: Sources, archive: Archive) -> Metadata:
    """An sdist's metadata, through the cache. What a build gives holds only for the Python that built it."""
    built_row = f"Metadata built by {sources.python}"
    for row in ("Metadata", built_row):
        if plain := codec.unpack(archive.load(row)):
            return codec.record_from(Metadata, plain)
    # These keep tarfile and tempfile out of a warm run.
    from abisolve.formats.archives import sdist
    from abisolve.util.processes import scratch_folder

    filename, version = archive.file.filename, str(archive.file.version) if archive.file.source else None
    row = "Metadata"
    metadata = archive.read_whole(lambda data: sdist.static_metadata(sdist.read_descriptions(data, filename), version))
    if metadata is None:
        with archive.session.working_on(f"building {archive.file}"), scratch_folder() as folder:
            row, metadata = built_row, _build(sources, archive.copy_to(folder).as_uri(), filename)[0]
    archive.save({row: codec.pack(codec.to_plain(metadata))})
    return metadata


def _build(sources: Sources, location: str, title: str) -> tuple[Metadata, str | None]:
    if ":all:" in sources.only_binary:
        raise InputError(f"{title} must be built to learn its requirements, which --only-binary forbids")
    if sources.settings.offline:
        raise OfflineError(f"{title} must be built to learn its requirements, which --offline rules out")
    # This keeps the builder and subprocess out of a run that builds nothing.
    from abisolve.environment.building.builder import Builder
    from abisolve.environment.building.steps import BuildError

    # An executable's real path lies outside its virtual environment, which has what an unisolated build needs.
    python, prefix = sources.python.executable, Path(sources.python.prefix)
    if python and (prefix / "pyvenv.cfg").is_file():
        python = python_in(prefix) or python
    try:
        # Ours stands in for another machine's.
        return Builder(sources, python or sys.executable, title=title).metadata(location)
    except BuildError as error:
        message = error.message(title, " to learn its requirements")
        raise (AccessError(message) if error.kind == "network" else InputError(message)) from None
