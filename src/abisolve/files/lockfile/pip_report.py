"""What `pip install --dry-run --report` writes."""

from collections.abc import Mapping
from typing import Any

from abisolve.files.lockfile.lock_format import FileFormat, parsing
from abisolve.model.filenames import normal_name
from abisolve.model.lock import Artifact, Asked, LockedPin, StoredLock
from abisolve.model.urls import filename_of
from abisolve.util.text import parse_json


def read_plan(report: Mapping[str, Any], name: object) -> StoredLock:
    """The files that pip is about to install."""
    found, asked = [], []
    with parsing(name, "what `pip install --report` writes"):
        for item in report["install"]:
            source, metadata = item["download_info"], item["metadata"]
            archive, url = source.get("archive_info"), source["url"]
            sha256 = (archive or {}).get("hashes", {}).get("sha256")
            artifacts = [] if archive is None else [Artifact(url, filename_of(url), sha256)]
            index = None if item.get("is_direct") else ""
            found.append(LockedPin(normal_name(metadata["name"]), metadata["version"], artifacts, index))
            if item.get("requested"):
                asked.append(Asked("", found[-1].name, item.get("requested_extras", ())))
    return StoredLock(found, is_plan=True, asked=asked)


FORMAT = FileFormat(
    "pip-report",
    claims=lambda path, text: path.suffix == ".json",
    read=lambda path, text, choice: read_plan(parse_json(text, path, "a JSON file"), path),
)
