"""Core metadata: METADATA in a wheel, PKG-INFO in an sdist."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from abisolve.errors import CorruptError
from abisolve.facts import Metadata

if TYPE_CHECKING:
    from packaging.metadata import RawMetadata


def parse_fields(data: bytes) -> RawMetadata:
    from packaging.metadata import parse_email

    # The description after the blank line can be a megabyte, and old ones are not UTF-8.
    headers = re.split(rb"\r?\n\r?\n", data, maxsplit=1)[0]
    return parse_email(headers.decode("utf-8", "replace"))[0]


def parse_metadata(data: bytes) -> Metadata:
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
