"""Core metadata: METADATA in a wheel, PKG-INFO in an sdist."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from abisolve.formats.size_limits import check_size
from abisolve.model.errors import CorruptError
from abisolve.model.facts import Metadata

if TYPE_CHECKING:
    from packaging.metadata import RawMetadata

MAX_METADATA_BYTES = 64 << 20
MAX_FIELD_BYTES = 1 << 20
# As in the email package, the headers end at the first line that is neither a header nor part of one.
_END_OF_HEADERS = re.compile(rb"\n(?!From |[!-9;-~]*+:|[\t ])")
_USED_FIELD = re.compile(
    rb"(?is)\n(?:metadata-version|name|version|dynamic|requires-dist|requires-python|provides-extra):.*?(?=\n[^\t ]|\Z)"
)


def used_fields(data: bytes) -> bytes:
    """The headers that a lock depends on. The email parser would take 300 bytes of memory for each other line."""
    check_size(len(data), MAX_METADATA_BYTES, "its metadata is")
    text = b"\n" + data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    end = _END_OF_HEADERS.search(text)
    fields = bytearray()
    for match in _USED_FIELD.finditer(text, 0, end.start() if end else len(text)):
        size = len(fields) + match.end() - match.start()
        check_size(size, MAX_FIELD_BYTES, "the names and requirements in its metadata are")
        fields += match[0]
    return bytes(fields[1:])


def parse_fields(data: bytes) -> RawMetadata:
    """The fields that a lock depends on, none of which need be there."""
    from packaging.metadata import parse_email  # keeps the email package out of a warm run

    return parse_email(used_fields(data).decode("utf-8", "replace"))[0]


def parse_metadata(data: bytes) -> Metadata:
    """A METADATA or PKG-INFO file's contents. Raise CorruptError if it has no name or no version."""
    fields = parse_fields(data)
    if not fields.get("name") or not fields.get("version"):
        raise CorruptError("its metadata gives no name or no version")
    return Metadata(
        name=fields["name"].strip(),
        version=fields["version"].strip(),
        requires_python=fields.get("requires_python"),
        requires=tuple(" ".join(line.split()) for line in fields.get("requires_dist", ())),
        extras=tuple(fields.get("provides_extra", ())),
    )
