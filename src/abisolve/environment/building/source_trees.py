"""The folder in which a build runs: an unpacked sdist, a repository's checkout, or the user's folder."""

import base64
import hashlib
import json
import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from abisolve.environment.building.steps import Steps
from abisolve.index.credentials import git_login
from abisolve.model.errors import disk_errors
from abisolve.model.urls import local_path, split_repository, userinfo, without_login
from abisolve.util.processes import uninterrupted

# The folders that backends make in a project. setuptools would reuse the objects in `build` for another torch.
_LEFTOVERS = ("build", "_skbuild", ".eggs", ".mesonpy-*", "*.egg-info", "*/*.egg-info", "__pycache__", "*/__pycache__")


class SourceTree(NamedTuple):
    """A project's source on disk."""

    url: str  # where it came from, with no login
    root: Path
    commit: str | None = None

    @property
    def subdirectory(self) -> str:
        """The folder below the root that the URL names as the project's, or else an empty text."""
        return "".join(re.findall(r"[#&]subdirectory=([^&]*)", self.url)[:1])

    @property
    def project(self) -> Path:
        return self.root / self.subdirectory

    @contextmanager
    def left_as_it_was(self, is_editable: bool) -> Iterator[None]:
        """Remove the folders that a build adds to the project. An editable one that succeeds may need them."""

        def leftovers() -> set[Path]:
            return {path for pattern in _LEFTOVERS for path in self.project.glob(pattern)}

        before, is_kept = leftovers(), False
        try:
            yield
            is_kept = is_editable
        finally:
            with uninterrupted():
                for path in () if is_kept else leftovers() - before:
                    shutil.rmtree(path, ignore_errors=True)

    def record_origin(self, dist_info: Path, is_editable: bool) -> None:
        """Make the direct_url.json (PEP 610) of an unpacked wheel name this source, in place of the wheel."""
        data = json.dumps(self._direct_url(is_editable), sort_keys=True).encode()
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=")
        row = b"%s/direct_url.json," % dist_info.name.encode()
        with disk_errors(f"cannot write to {dist_info}"):
            (dist_info / "direct_url.json").write_bytes(data)
            rows = (dist_info / "RECORD").read_bytes()
            rows = re.sub(rb"(?<=%s)[^\r\n]*" % re.escape(row), b"sha256=%s,%d" % (digest, len(data)), rows)
            (dist_info / "RECORD").write_bytes(rows)

    def _direct_url(self, is_editable: bool) -> dict[str, Any]:
        if is_editable:
            return {"url": self.project.as_uri(), "dir_info": {"editable": True}}
        record: dict[str, Any] = {"url": self.url.partition("#")[0], "dir_info": {}}
        if self.commit:
            system, address, revision = split_repository(self.url)
            requested = {"requested_revision": revision} if revision else {}
            record = {"url": address, "vcs_info": {"vcs": system, "commit_id": self.commit} | requested}
        return record | ({"subdirectory": self.subdirectory} if self.subdirectory else {})


def source_tree(location: str, folder: Path, steps: Steps) -> SourceTree:
    """The source at a URL. An sdist is unpacked into `folder`, and a repository is checked out there."""

    def get(source: str, login: dict[str, str]) -> str:
        variables = os.environ | login | {"ABISOLVE_SOURCE": source, "PIP_NO_INPUT": "1"}
        script = Path(__file__).with_name("get_source.py")
        return steps.run("pip", [sys.executable, "-P", str(script), str(folder)], variables)

    path = local_path(location)
    if path is None:
        # pip refuses to update a checkout whose remote differs, and those that pip made have the login in theirs.
        config = folder / ".git/config"
        has_login = config.is_file() and f"//{userinfo(location)}@".encode() in config.read_bytes()
        output = get(location, {}) if has_login else get(*git_login(location))
        return SourceTree(without_login(location), folder, output.split()[-1])
    if path.is_dir():
        return SourceTree(location, path)
    get(str(path.absolute()), {})
    return SourceTree(location, folder)
