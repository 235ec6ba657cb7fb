"""Read what earlier releases wrote into symbol indexes. No other module knows how those differ from today's.

A fact that an index lacks, or holds from another version of its extractor, needs nothing here: it is read from the
wheel. This module is for records that gained a field and kept their version. That happened only to the first indexes,
which were written when abisolve read ELF alone. `tests/data/release-1/index` is one.
"""

import re
from collections.abc import Container, Mapping
from typing import Any

from abisolve.model.facts import NOT_A_BINARY, FileFacts

_MACOS_OR_WINDOWS_WHEEL = re.compile(r"-(?:macosx_|win)[^-]*\.whl$")
_MACOS_OR_WINDOWS_CONDA_URL = re.compile(r"/(?:osx|win)-\w+/[^/]+$")
_UNLOADABLE = re.compile(
    "it is cut short|.* lies beyond|it is an ELF file of|it has no dynamic|its (ELF|program) header"
)


def _is_elf_only(listing_fields: Container[str]) -> bool:
    """Whether a stored listing leaves out the Mach-O and PE files of its package."""
    return "has_all_formats" not in listing_fields


def migrated_file(file: FileFacts, listing_fields: Container[str]) -> FileFacts:
    """An index's entry, with only its metadata if it is for a macOS or Windows wheel that was read as ELF."""
    if _MACOS_OR_WINDOWS_WHEEL.search(file.filename) and _is_elf_only(listing_fields):
        metadata = {"Metadata": file.records["Metadata"]} if "Metadata" in file.records else {}
        return file._replace(records=metadata, objects={})
    return file


def migrated_record(name: str, record: Mapping[str, Any], url: str) -> Mapping[str, Any] | None:
    """An index's record of the file at a URL, with the fields that it lacks. None if it must be read again."""
    if name == "Listing" and _is_elf_only(record):
        # Only its URL says what system a conda package is for, and an index holds no URLs.
        if _MACOS_OR_WINDOWS_CONDA_URL.search(url):
            return None
        # With these values, no search of the package's files is skipped.
        return {"may_have_programs": True, "python_bytes": 0, **record}
    if name == "CodeHints":
        return {"global_by_variable": bool(record.get("global_names")), **record}
    return record


def migrated_unreadable(line: Mapping[str, Any]) -> Mapping[str, Any]:
    """An index's line for an unreadable object, with its `damage`. Where that is absent, it follows from the reason."""
    if "damage" in line:
        return line
    reason = str(line["unreadable"])
    if reason.startswith("it is not an ELF file"):
        return {"unreadable": NOT_A_BINARY, "damage": "not-elf"}
    return {"unreadable": reason, "damage": "unloadable" if _UNLOADABLE.match(reason) else "unknown"}
