"""Fetch index pages and find-links listings, through the cache."""

import hashlib
import marshal
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, cast
from urllib.parse import quote, urljoin

from abisolve.data.project_names import TORCH
from abisolve.facts.store.codec import pack, unpack
from abisolve.facts.store.database import Database
from abisolve.index import revalidation
from abisolve.index.credentials import origin
from abisolve.index.http import Http, Reply
from abisolve.index.simple import MARSHAL_VERSION, Releases, Row, by_release, parse_page, rows_of
from abisolve.model.errors import AccessError, InputError, disk_errors
from abisolve.model.urls import display, is_signed, local_path, without_login
from abisolve.util.caching import cached_method
from abisolve.util.deflate import zlib

MAX_PAGE_BYTES = 128 << 20
_MAX_PARTS = 20  # of a listing that comes in parts
_ABSENT_PROJECT = "abisolve-absent-project"
_ACCEPT = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1"
_ACCEPT_ANY = f"{_ACCEPT}, application/json;q=0.05"  # GitHub's API refuses a client that does not name JSON


class Page(NamedTuple):
    """The links of one page, grouped by release."""

    releases: Releases
    url: str = ""  # what its links are relative to
    status: int = 200  # or the status with which the server said that there is no such page
    next_part: str = ""  # the URL at which the listing goes on


class Pages:
    """Reads pages from servers and folders. A remote one is fetched at most once in a run."""

    def __init__(self, http: Http, database: Database) -> None:
        self._http = http
        self._database = database
        self.digests: dict[str, str | None] = {}  # of each remote page that can be cached. None while it is on its way
        self._seen: dict[str, Page | AccessError] = {}

    def project(self, index: str, name: str) -> Page:
        """A project's page on a simple index, which may be a folder."""
        url = f"{index.rstrip('/')}/{name}/"
        folder = local_path(url)
        if folder is None:
            return self._remote(url, index)
        if not folder.parent.is_dir():
            raise InputError(f"the index {folder.parent} is not a folder")
        with disk_errors(f"cannot read {folder}"):
            try:
                names = os.listdir(folder)  # unlike `is_dir`, this is recorded for the last answer
            except (FileNotFoundError, NotADirectoryError):
                os.listdir(folder.parent)  # and so is the index, which may vanish
                return Page({}, status=404)
        return _read_page(folder / "index.html") if "index.html" in names else _read_folder(folder)

    def flat(self, url: str) -> Page:
        """The links at a find-links location: a page, a folder or a single file."""
        path = local_path(url)
        if path is not None and not path.exists():
            raise InputError(f"the find-links location {path} does not exist")
        if url.endswith((".whl", ".tar.gz", ".zip")):
            return Page(by_release([(url,)]), url)
        if path is not None:
            return _read_folder(path) if path.is_dir() else _read_page(path)
        page = self._remote(url)
        if page.status != 200:
            raise AccessError(f"cannot fetch the find-links page {display(url)}: HTTP {page.status}")
        return page

    def optional(self, url: str) -> Iterator[Page]:
        """The parts of a listing that need not exist: a page, a folder, or the releases that GitHub's API lists."""
        if path := local_path(url):
            if path.exists():
                yield self.flat(url)
            else:
                with disk_errors(f"cannot read {path.parent}"):  # this is recorded for the last answer
                    os.listdir(next(folder for folder in path.parents if folder.is_dir()))
            return
        for _ in range(_MAX_PARTS):
            page = self._remote(url)
            yield page
            if not page.next_part or origin(page.next_part) != origin(url):
                return
            url = page.next_part

    def _remote(self, url: str, index: str | None = None) -> Page:
        """The page at a remote URL. `index` is given if the page is that of one of its projects."""
        if url not in self._seen:
            self._seen[url] = self._fetch(url, index)
        if isinstance(page := self._seen[url], AccessError):
            raise page
        return page

    def digest_now(self, url: str, index: str) -> str | None:
        """The digest of a project's page, which may take a request. If that fails, so will the page's next use."""
        try:
            self._remote(url, index)
        except AccessError as error:
            self._seen[url] = error
        return self.digests.get(url)

    def digest_at_hand(self, url: str) -> str | None:
        """The digest of a cached page, if that may be used with no request."""
        state = unpack(self._database.get(_key(url), "state"))
        return state["digest"] if revalidation.is_usable(state, url, self._http.settings) else None

    def _fetch(self, url: str, index: str | None) -> Page:
        """The cached page if it is fresh or unchanged, and otherwise the server's, which is then cached."""
        self.digests.setdefault(url, None)
        key = _key(url)
        state = unpack(self._database.get(key, "state"))
        packed = self._database.get(key, "page") if state else None
        kept = None if packed is None else Page(*marshal.loads(zlib.decompress(packed)))
        if kept is None:
            state = {}
        elif revalidation.is_usable(state, url, self._http.settings):
            self.digests[url] = state["digest"]
            return kept

        headers = {"Accept": _ACCEPT if index else _ACCEPT_ANY} | revalidation.conditional_headers(state)
        reply, body = self._http.get(url, headers, lambda reply: (reply, self._body(reply, bool(state))))
        if reply.status == 403 and (
            reply.headers.get("x-ratelimit-remaining") == "0" or "retry-after" in reply.headers
        ):
            advice = "try again later, or give that host a login in .netrc"
            raise AccessError(
                f"cannot fetch {display(url)}: its limit on requests is reached; {advice}", display(url), 403
            )
        if reply.status == 403 and reply.authenticated and not (index and self._answers_403_for_absent(index)):
            raise reply.failure()
        fresh = state | revalidation.lifetime(reply)
        if reply.status != 304:
            digest = hashlib.sha256(f"{reply.status} {reply.url} ".encode())
            digest.update(body)
            fresh |= revalidation.validators(reply) | {"digest": digest.hexdigest()}
        self.digests[url] = fresh["digest"]
        if kept and fresh["digest"] == state["digest"]:
            if fresh["expires"] > fresh["fetched"] or fresh["etag"] != state["etag"]:
                self._database.put(key, [("state", pack(fresh))])
            return kept

        secrets = [is_signed(url), is_signed(reply.url)]

        def clean(link: str) -> str:
            secrets.append(self._http.credentials.take(link) != link or is_signed(link))
            return without_login(link)

        kind = reply.headers.get("content-type", "")
        page = Page(parse_page(body, kind, reply.url, clean) if reply.status == 200 else {}, reply.url, reply.status)
        if more := re.search(r'<([^>]+)>;\s*rel="next"', reply.headers.get("link", "")):
            page = page._replace(next_part=without_login(urljoin(reply.url, more[1])))
        # Some indexes put a login or a signature into each link. Such a page is of no use without it, and is not kept.
        if any(secrets):
            self.digests.pop(url, None)
        else:
            row = page[: 4 if page.next_part else 3]  # earlier releases share the cache, and know three
            packed = zlib.compress(marshal.dumps(cast("Row", row), MARSHAL_VERSION), 1)
            self._database.put(key, [("state", pack(fresh)), ("page", packed)])
        return page

    def _answers_403_for_absent(self, index: str) -> bool:
        """Whether the index takes our login, and answers 403 for a project that it lacks, as PyTorch's does.

        Such an index serves the page of torch. One that answers 404 for what it lacks means 403 as a refusal.
        """
        return self._status(index, TORCH) == 200 and self._status(index, _ABSENT_PROJECT) == 403

    @cached_method
    def _status(self, index: str, name: str) -> int:
        """The status that a project's page has now. A cached page says nothing of this run's login."""
        return self._http.get(f"{index.rstrip('/')}/{name}/", {"Accept": _ACCEPT}, lambda reply: reply.status)

    @staticmethod
    def _body(reply: Reply, conditional: bool) -> bytes:
        if reply.status == 200:
            return reply.read(MAX_PAGE_BYTES)
        if reply.status not in (403, 404, 410) and not (reply.status == 304 and conditional):
            raise reply.failure()
        return b""


def _key(url: str) -> str:
    return "page:" + hashlib.sha256(url.encode()).hexdigest()


def _read_page(path: Path) -> Page:
    with disk_errors(f"cannot read {path}"):
        return Page(parse_page(path.read_bytes(), path.suffix, path.as_uri()), path.as_uri())


def _read_folder(folder: Path) -> Page:
    """The files in a folder, and those that its HTML pages link to."""
    with disk_errors(f"cannot read {folder}"):
        names = sorted(os.listdir(folder))
    base = f"{folder.as_uri()}/"
    rows: list[Row] = [(base + quote(os.fsencode(name)),) for name in names]
    for page in (_read_page(folder / name) for name in names if name.endswith((".html", ".htm"))):
        rows += (row for release in page.releases.values() for row in rows_of(release))
    return Page(by_release(rows), base)
