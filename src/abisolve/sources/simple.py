"""Parse a page of the simple repository API, in either of its forms, or a flat page of links."""

from __future__ import annotations

import html
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import urljoin

from abisolve.errors import AccessError
from abisolve.sources.urls import display, escaped, split_hash

# html.parser takes ten times as long, and torch's page has thousands of links.
_TAG = re.compile(r"""<!--.*?(?:-->|\Z)|<(a|base)\s((?:[^<>"']++|"[^"]{0,9999}+"|'[^']{0,9999}+')*+)>""", re.I | re.S)
_ATTRIBUTE = re.compile(r"""([\w-]++)(?:\s*+=\s*+(?:"([^"]*+)"|'([^']*+)'|([^\s"']++)))?""")
_SHA256 = re.compile(r"[0-9a-fA-F]{64}")


class Link(NamedTuple):
    url: str
    sha256: str | None = None
    size: int | None = None
    uploaded: str | None = None
    yanked: str | None = None
    requires_python: str | None = None
    metadata_sha256: str | None = None


def parse_page(body: bytes, content_type: str, url: str) -> list[Link]:
    try:
        if "json" in content_type:
            links = list(_from_json(json.loads(body), url))
        else:
            links = list(_from_html(body.decode("utf-8", "replace"), url))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise AccessError(f"{display(url)} is not a valid index page ({error!r})") from error
    # A server must not be able to point us at this machine's files.
    schemes = ("http://", "https://", "file:") if url.startswith("file:") else ("http://", "https://")
    return [link for link in links if link.url.startswith(schemes)]


def _absolute(base: str, href: str) -> tuple[str, str | None]:
    url, sha256 = split_hash(href.strip())
    return escaped(url if url.startswith(("https://", "http://")) else urljoin(base, url)), sha256


def _digest(value: object) -> str | None:
    return value.lower() if isinstance(value, str) and _SHA256.fullmatch(value) else None


def _text(value: object) -> str | None:
    return value if isinstance(value, str) and value else None


def _from_json(page: Any, base: str) -> Iterator[Link]:
    for file in page["files"]:
        url, sha256 = _absolute(base, file["url"])
        yanked, size = file.get("yanked"), file.get("size")
        side = file.get("core-metadata") or file.get("dist-info-metadata")
        yield Link(
            url,
            _digest((file.get("hashes") or {}).get("sha256")) or sha256,
            size if isinstance(size, int) and size > 0 else None,
            _text(file.get("upload-time")),
            (_text(yanked) or "") if yanked else None,
            _text(file.get("requires-python")),
            (_digest(side.get("sha256") if isinstance(side, dict) else None) or "") if side else None,
        )


def _from_html(page: str, base: str) -> Iterator[Link]:
    for tag, text in _TAG.findall(page):
        attributes = {name.lower(): html.unescape(a or b or c) for name, a, b, c in _ATTRIBUTE.findall(text)}
        if "href" not in attributes:
            continue
        if tag.lower() == "base":
            base = urljoin(base, attributes["href"])
            continue
        side = attributes.get("data-core-metadata", attributes.get("data-dist-info-metadata", "false"))
        yield Link(
            *_absolute(base, attributes["href"]),
            uploaded=_text(attributes.get("data-upload-time")),
            yanked=attributes.get("data-yanked"),
            requires_python=_text(attributes.get("data-requires-python")),
            metadata_sha256=None if side == "false" else _digest(side.removeprefix("sha256=")) or "",
        )
