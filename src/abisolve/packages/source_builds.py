"""Metadata of sdists, source trees and repositories: as stated where that can be trusted, else built by pip."""

import json
import os
import re
import sys
from pathlib import Path

from abisolve.facts.store import codec
from abisolve.formats.archives.byte_source import ByteSource
from abisolve.index.http import OfflineError
from abisolve.index.remote import RemoteFile
from abisolve.index.sources import Sources, network_settings
from abisolve.model.errors import AccessError, InputError, disk_errors
from abisolve.model.facts import Metadata
from abisolve.model.urls import display, local_path, to_url, without_credentials
from abisolve.packages.archive import Archive
from abisolve.util.text import decode_local

_LINES_SHOWN = 12
_NETWORK_TROUBLE = re.compile(r"NewConnectionError|ConnectTimeout|ReadTimeout|Could not resolve host|Failed to connect")


def pip_variables(sources: Sources) -> dict[str, str]:
    """The environment variables that give a child pip these sources. They may hold credentials."""
    main, *extra = sources.indexes or [""]
    network = network_settings(sources, connections=1)
    optional = {"PIP_CERT": network.cert, "PIP_CLIENT_CERT": network.client_cert, "PIP_PROXY": network.proxy}
    return {
        "PIP_INDEX_URL": main,
        "PIP_EXTRA_INDEX_URL": " ".join(extra),
        "PIP_NO_INDEX": "" if main else "1",
        "PIP_FIND_LINKS": " ".join(to_url(option.value) for option in sources.find_links),
        "PIP_TRUSTED_HOST": " ".join(sources.trusted_hosts),
        "PIP_REQUIRE_HASHES": "0",  # the user's setting is for what gets installed, and no child pip is given hashes
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PYTHONIOENCODING": "utf-8",  # on Windows pip would write to a pipe in the code page, and fail on other text
    } | {name: value for name, value in optional.items() if value}


class SourceBuilder:
    """Finds the metadata of sdists, folders and repositories."""

    def __init__(self, sources: Sources) -> None:
        self._sources = sources

    def sdist(self, archive: Archive) -> Metadata:
        """An sdist's metadata: from the cache, or as it states it, or else from a build."""
        from abisolve.formats.archives import sdist

        for name in ("Metadata", f"Metadata built by {self._sources.python}"):
            if plain := codec.unpack(archive.load(name)):
                stored: Metadata = codec.record_from(Metadata, plain)
                return stored
        file = archive.file

        def read(source: ByteSource) -> tuple[str, Metadata]:
            if isinstance(source, RemoteFile):
                source.download()
            version = str(file.version) if file.source else None
            stated = sdist.static_metadata(sdist.read_descriptions(source, file.filename), version)
            return ("Metadata", stated) if stated else (name, self._build_copy(archive))

        name, metadata = archive.read(read)
        archive.save({name: codec.pack(codec.to_plain(metadata))})
        return metadata

    def tree(self, url: str, secret_url: str) -> tuple[Metadata, str | None]:
        """The metadata of a folder or a repository, and the latter's commit. `secret_url` has the login."""
        from abisolve.formats.archives import sdist

        if (folder := local_path(url)) and "subdirectory=" not in url and (folder / "pyproject.toml").is_file():
            with disk_errors(f"cannot read {folder / 'pyproject.toml'}"):
                stated = sdist.static_metadata({"pyproject.toml": (folder / "pyproject.toml").read_bytes()}, None)
            if stated:
                return stated, None
        return self._build(secret_url if "subdirectory=" in url else str(folder or secret_url), display(url))

    def _build_copy(self, archive: Archive) -> Metadata:
        import tempfile

        task = f"building {archive.file}"
        archive.session.report(task, 0, 1)
        try:
            with disk_errors(f"cannot build {archive.file.filename}"), tempfile.TemporaryDirectory() as folder:
                return self._build(str(archive.copy_to(Path(folder))), archive.file.filename)[0]
        finally:
            archive.session.report(task, 1, 1)

    def _build(self, location: str, title: str) -> tuple[Metadata, str | None]:
        """The metadata and the commit that `pip install --dry-run` reports. This runs the package's code."""
        import subprocess

        sources, settings = self._sources, self._sources.settings
        if ":all:" in sources.only_binary:
            raise InputError(f"{title} must be built to learn its requirements, which --only-binary forbids")
        if settings.offline:
            raise OfflineError(f"{title} must be built to learn its requirements, which --offline rules out")
        is_other_python = sources.python.executable and (settings.python or sources.python.prefix != sys.prefix)
        # An executable's real path lies outside its virtual environment, which has what an unisolated build needs.
        is_virtual = os.path.isfile(f"{sources.python.prefix}/pyvenv.cfg")
        interpreter = sources.python.prefix if is_virtual else str(sources.python.executable)
        # It is always named, or else PIP_PYTHON or pip.conf could name another.
        command = [
            sys.executable,
            "-P",  # or a pip.py in the current folder would run
            "-m",
            "pip",
            "--python",
            interpreter if is_other_python else sys.executable,
            "install",
        ]
        if settings.no_build_isolation:
            command.append("--no-build-isolation")
        command += ["--dry-run", "--no-deps", "--ignore-installed", "--ignore-requires-python", "--no-input"]
        command += ["--quiet", "--report", "-", "--", location]
        environment = {**os.environ, **pip_variables(sources)}
        done = subprocess.run(command, capture_output=True, env=environment, input=b"")
        if done.returncode:
            raise _build_failure(title, without_credentials(decode_local(done.stderr)))
        (entry,) = json.loads(decode_local(done.stdout[done.stdout.index(b"{") :]))["install"]
        fields = entry["metadata"]
        requires, extras = tuple(fields.get("requires_dist", ())), tuple(fields.get("provides_extra", ()))
        metadata = Metadata(fields["name"], fields["version"], fields.get("requires_python"), requires, extras)
        return metadata, entry["download_info"].get("vcs_info", {}).get("commit_id")


def _build_failure(title: str, output: str) -> AccessError | InputError:
    """The error for a failed build, with the end of pip's output."""
    lines = [line.strip() for line in output.partition("[end of output]")[0].splitlines()]
    # The frames of the build's own traceback say nothing to the user.
    lines = [line for line in lines if line.strip("^~") and not line.startswith(("File ", "Traceback"))]
    message = "\n  ".join([f"cannot build {title} to learn its requirements; pip says:", *lines[-_LINES_SHOWN:]])
    if missing := re.search(r"No module named '(\w+)'", output):
        message += (
            f"\nhint: its build imports {missing[1]} without declaring it, so it cannot be built in isolation. "
            "Supply wheels instead: `--find-links PAGE_OR_FOLDER` lets abisolve choose the one that links, "
            "and `name @ URL` names one"
        )
    return AccessError(message) if _NETWORK_TROUBLE.search(output) else InputError(message)
