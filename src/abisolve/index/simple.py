"""Parse a page of the simple repository API, in either of its forms, a flat page of links, or GitHub's releases.

numpy's page has thousands of files and a solve looks at a few, so a page is only sorted into releases at first.
"""

import json
import marshal
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, cast
from urllib.parse import urljoin

from abisolve.model.errors import AccessError
from abisolve.model.filenames import split_filename
from abisolve.model.urls import display, escaped, filename_of, split_hash

# html.parser takes ten times as long, and torch's page has thousands of links.
_TAG = r"""(?is)<!--.*?(?:-->|\Z)|<(a|base)\s((?:[^<>"']++|"[^"]{0,9999}+"|'[^']{0,9999}+')*+)>"""
_ATTRIBUTE = r"""([\w-]++)(?:\s*+=\s*+(?:"([^"]*+)"|'([^']*+)'|([^\s"']++)))?"""
_SHA256 = re.compile(r"[0-9a-fA-F]{64}")
_WHEEL_START = re.compile(r"[^-%]+-[^-%]+-(?=.*\.whl\Z)")
MARSHAL_VERSION = 4  # every Python since 3.4 reads it

Row = tuple[Any, ...]  # the fields of a Link as the page gives them, unchecked
Releases = dict[tuple[str, str], bytes]  # a project and a version's text -> rows; a link to no package has no project


class Link(NamedTuple):
    """What a page says of one file. `yanked` and `metadata_sha256` are "" if they are set with no value."""

    url: str
    sha256: str | None = None
    size: int | None = None
    uploaded: str | None = None
    yanked: str | None = None
    requires_python: str | None = None
    metadata_sha256: str | None = None


def parse_page(body: bytes, content_type: str, url: str, clean: Callable[[str], str] = str) -> Releases:
    """The links of a JSON or HTML page, by release. `clean` takes the login out of a link."""
    try:
        # A static server calls a saved list of releases by some other type.
        is_json = "json" in content_type or re.match(rb'\s*(\[\s*)?\{\s*"', body)
        rows = _from_json(json.loads(body)) if is_json else _from_html(body.decode("utf-8", "replace"))
        return by_release((clean(row[0]), *row[1:]) if "@" in row[0] or "?" in row[0] else row for row in rows)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise AccessError(f"{display(url)} is not a valid index page ({type(error).__name__})") from error


def by_release(rows: Iterable[Row]) -> Releases:
    """The rows, grouped by the project and version in their file names, and packed."""
    groups: dict[tuple[str, str], list[Row]] = {}
    group: list[Row] = []
    start = "/"  # the project and version in the last wheel's name. Most wheels follow another of their release
    for row in rows:
        url = row[0].partition("#")[0]
        if not (url.endswith(".whl") and url.rpartition("/")[2].startswith(start) and "?" not in url):
            filename = filename_of(row[0].strip())
            group = groups.setdefault(split_filename(filename) or ("", filename), [])
            start = match[0] if (match := _WHEEL_START.match(filename)) else "/"
        group.append(row)
    return {key: marshal.dumps(group, MARSHAL_VERSION) for key, group in groups.items()}


def rows_of(packed: bytes) -> list[Row]:
    return cast("list[Row]", marshal.loads(packed))


def link_of(row: Row, base: str) -> Link | None:
    """A row with its fields checked and its URL made absolute. None if its scheme is not allowed."""
    href, sha256, size, uploaded, yanked, python, core_metadata = Link(*row)
    url, in_url = split_hash(href.strip())
    try:
        url = escaped(url if url.startswith(("http://", "https://")) else urljoin(base, url))
    except ValueError as error:
        raise AccessError(f"{display(base)} is not a valid index page: it has a malformed link") from error
    # A server must not be able to point us at this machine's files.
    if not url.startswith(("http://", "https://")) and not (url.startswith("file:") and base.startswith("file:")):
        return None
    size = size if isinstance(size, int) and size > 0 else None
    reason = (_text(yanked) or "") if yanked else None
    stated = core_metadata.get("sha256") if isinstance(core_metadata, dict) else None
    metadata_sha256 = (_digest(stated) or "") if core_metadata else None
    return Link(url, _digest(sha256) or in_url, size, _text(uploaded), reason, _text(python), metadata_sha256)


def _digest(value: object) -> str | None:
    return value.lower() if isinstance(value, str) and _SHA256.fullmatch(value) else None


def _text(value: object) -> str | None:
    return value if isinstance(value, str) and value else None


def _from_json(page: Any) -> Iterator[Row]:
    if isinstance(page, list) or "assets" in page:
        yield from _from_releases(page if isinstance(page, list) else [page])
        return
    for file in page["files"]:
        get = file.get
        sha256, core_metadata = (get("hashes") or {}).get("sha256"), get("core-metadata") or get("dist-info-metadata")
        yield file["url"], sha256, get("size"), get("upload-time"), get("yanked"), get("requires-python"), core_metadata


def _from_releases(releases: Iterable[Any]) -> Iterator[Row]:
    """The files of releases, as GitHub's API lists them. Older files have no digest."""
    for release in releases:
        for asset in () if release.get("draft") else release["assets"]:
            if asset.get("state", "uploaded") == "uploaded":
                sha256 = (asset.get("digest") or "").removeprefix("sha256:")
                yield asset["browser_download_url"], sha256, asset.get("size"), asset.get("created_at")


def _from_html(page: str) -> Iterator[Row]:
    import html  # its table of entities is large, and a warm run parses no page

    base, find = "", re.compile(_ATTRIBUTE).findall
    for tag, text in re.findall(_TAG, page):
        attributes = {name.lower(): html.unescape(a or b or c) for name, a, b, c in find(text)}
        get = attributes.get
        if "href" not in attributes:
            continue
        if tag.lower() == "base":
            base = attributes["href"]
            continue
        href = urljoin(base, attributes["href"]) if base else attributes["href"]
        core_metadata = get("data-core-metadata", get("data-dist-info-metadata", "false"))
        hashes = core_metadata != "false" and {"sha256": core_metadata.removeprefix("sha256=")}
        yanked = "data-yanked" in attributes and (get("data-yanked") or True)
        yield href, None, None, get("data-upload-time"), yanked, get("data-requires-python"), hashes
