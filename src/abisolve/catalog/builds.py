"""Metadata of sdists, source trees and repositories: as stated where that can be trusted, else built by pip."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from abisolve.archives.source import ByteSource
from abisolve.catalog.archive import Archive
from abisolve.errors import AccessError, InputError
from abisolve.facts import Metadata
from abisolve.sources.http import OfflineError
from abisolve.sources.remote import RemoteFile
from abisolve.sources.urls import display, local_path, without_credentials
from abisolve.store import codec

_LINES_SHOWN = 12
_NETWORK_TROUBLE = re.compile(r"NewConnectionError|ConnectTimeout|ReadTimeout|Could not resolve host|Failed to connect")


@dataclass(frozen=True)
class Builder:
    python: str | None  # the interpreter to build with, if not ours
    label: str  # built metadata holds only for the interpreter that made it
    environment: Mapping[str, str] = field(repr=False)  # pip's settings, which may hold credentials
    offline: bool = False
    forbidden: bool = False
    isolated: bool = True

    def sdist(self, archive: Archive) -> Metadata:
        from abisolve.archives import sdist

        for name in ("Metadata", f"Metadata built by {self.label}"):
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
        """A folder or a repository. For a repository, also the commit that was read."""
        from abisolve.archives import sdist

        if (folder := local_path(url)) and "subdirectory=" not in url and (folder / "pyproject.toml").is_file():
            try:
                stated = sdist.static_metadata({"pyproject.toml": (folder / "pyproject.toml").read_bytes()}, None)
            except OSError as error:
                raise AccessError(f"cannot read {folder / 'pyproject.toml'}: {error.strerror}") from error
            if stated:
                return stated, None
        return self._build(secret_url if "subdirectory=" in url else str(folder or secret_url), display(url))

    def _build_copy(self, archive: Archive) -> Metadata:
        import tempfile

        task = f"building {archive.file}"
        archive.session.report(task, 0, 1)
        try:
            with tempfile.TemporaryDirectory() as folder:
                return self._build(str(archive.copy_to(Path(folder))), archive.file.filename)[0]
        except OSError as error:
            raise AccessError(f"cannot build {archive.file.filename}: {error.strerror}") from error
        finally:
            archive.session.report(task, 1, 1)

    def _build(self, location: str, title: str) -> tuple[Metadata, str | None]:
        import subprocess

        if self.forbidden:
            raise InputError(f"{title} must be built to learn its requirements, which --only-binary forbids")
        if self.offline:
            raise OfflineError(f"{title} must be built to learn its requirements, which --offline rules out")
        command = [sys.executable, "-m", "pip", *(["--python", self.python] if self.python else []), "install"]
        command += [] if self.isolated else ["--no-build-isolation"]
        command += ["--dry-run", "--no-deps", "--ignore-installed", "--ignore-requires-python", "--no-input"]
        command += ["--quiet", "--report", "-", "--", location]
        environment = {**os.environ, **self.environment, "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", env=environment, input="")
        if done.returncode:
            raise _build_failure(title, without_credentials(done.stderr))
        (entry,) = json.loads(done.stdout[done.stdout.index("{") :])["install"]
        fields = entry["metadata"]
        requires, extras = tuple(fields.get("requires_dist", ())), tuple(fields.get("provides_extra", ()))
        metadata = Metadata(fields["name"], fields["version"], fields.get("requires_python"), requires, extras)
        return metadata, entry["download_info"].get("vcs_info", {}).get("commit_id")


def _build_failure(title: str, output: str) -> AccessError | InputError:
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
