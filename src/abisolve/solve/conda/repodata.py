"""A channel's repodata.json, kept in the cache as a file that the solver maps into memory.

It comes through abisolve's HTTP client, so that logins, proxies, certificates and --offline hold for it too.
"""

import hashlib
import os
import tempfile
from pathlib import Path
from typing import IO, NamedTuple

from abisolve.facts.store.codec import pack, unpack
from abisolve.facts.store.database import REPODATA_FOLDER, Database
from abisolve.index import revalidation
from abisolve.index.http import Http, Reply
from abisolve.index.revalidation import State
from abisolve.model.errors import AccessError, disk_errors
from abisolve.model.urls import display, local_path
from abisolve.util import zstd
from abisolve.util.deflate import zlib

MAX_REPODATA_BYTES = 4 << 30
_LARGE_BYTES = 1 << 20  # such a file is kept for a while even if its server does not say that it may be
_CHUNK_BYTES = 1 << 20


class Repodata(NamedTuple):
    """The repodata.json of one subdir of a channel, on this machine's disk."""

    channel: str
    subdir: str
    path: Path
    stamp: str  # it changes when the contents do


def fetch(http: Http, database: Database, channel: str, subdir: str) -> Repodata | None:
    """A subdir's repodata, from the cache if that is fresh or unchanged. None if the channel has no such subdir."""
    url = f"{channel}/{subdir}/repodata.json"
    name = hashlib.sha256(url.encode()).hexdigest()
    key, path = f"repodata:{name}", database.folder / REPODATA_FOLDER / f"{name}.json"
    state = unpack(database.get(key, "state")) or {}
    if plain := local_path(url):
        source = next(filter(os.path.isfile, (plain, plain.with_suffix(".json.zst"))), None)
        if source is None:
            return None
        status = source.stat()
        stamp = f"{source} {status.st_size} {status.st_mtime_ns}"
        if source != plain and state != [stamp, _checksum(path)]:
            with disk_errors(f"cannot unpack {source} into {path.parent}"), open(source, "rb") as packed:
                path.parent.mkdir(parents=True, exist_ok=True)
                _write(zstd.reader(packed), path, str(source))
            database.put(key, [("state", pack([stamp, _checksum(path)]))])
        return Repodata(channel, subdir, plain if source == plain else path, stamp)
    if state.get("checksum") != _checksum(path):
        state = {}
    if not revalidation.is_usable(state, url, http.settings):
        with disk_errors(f"cannot keep {display(url)} in {path.parent}"):
            state = _download(http, url, path, state)
        database.put(key, [("state", pack(state))])
    return Repodata(channel, subdir, path, state["digest"]) if state["digest"] else None


def _download(http: Http, url: str, path: Path, old: State) -> State:
    """Update `path` from the compressed file or, if that is absent or its server fails, from the plain one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        found = _refreshed(http, f"{url}.zst", path, old)
    except AccessError as error:
        if (error.status or 0) < 500 or not (found := _refreshed(http, url, path, old)):
            raise
    if found := found or _refreshed(http, url, path, old):
        return found
    path.unlink(missing_ok=True)
    return {"digest": None, "size": None, "expires": 0}


def _refreshed(http: Http, url: str, path: Path, old: State) -> State | None:
    """Bring the file at `path` up to date from a URL, and return its new state. None if the server has none."""

    def consume(reply: Reply) -> State | None:
        if reply.status in (404, 410) or (reply.status == 403 and not reply.authenticated):
            return None
        if reply.status not in (200, 304):
            raise reply.failure()
        state = old if reply.status == 304 else _save(reply, path, old, packed=url.endswith(".zst"))
        default_seconds = revalidation.MAX_AGE_SECONDS if state["size"] > _LARGE_BYTES else 0
        return state | revalidation.lifetime(reply, default_seconds)

    return http.get(url, revalidation.conditional_headers(old), consume)


def _save(reply: Reply, path: Path, old: State, packed: bool) -> State:
    """Unpack a reply into `path`, unless its bytes are the same as last time, and return the new state."""
    with tempfile.TemporaryFile(dir=path.parent) as spool:
        digest = hashlib.sha256()
        for chunk in reply.chunks:
            digest.update(chunk)
            _append(spool, chunk, reply.url)
        if digest.hexdigest() != old.get("digest"):
            spool.seek(0)
            _write(zstd.reader(spool) if packed else spool, path, reply.url)
    kept = {"size": path.stat().st_size, "checksum": _checksum(path)}
    return {"digest": digest.hexdigest(), "etag": reply.headers.get("etag"), **kept}


def _checksum(path: Path) -> int | None:
    """The CRC of a file in the cache, or None if there is no such file."""
    if not path.is_file():
        return None
    checksum = 0
    with open(path, "rb") as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            checksum = zlib.crc32(chunk, checksum)
    return checksum


def _write(source: IO[bytes], path: Path, url: str) -> None:
    """Replace a file with the contents of a stream, atomically."""
    scratch = path.with_suffix(f".{os.urandom(4).hex()}.tmp")
    try:
        with open(scratch, "wb") as target:
            while chunk := source.read(_CHUNK_BYTES):
                _append(target, chunk, url)
        os.replace(scratch, path)
    except (*zstd.errors(), EOFError) as error:
        raise AccessError(f"{display(url)} is damaged: {error}") from error
    finally:
        scratch.unlink(missing_ok=True)


def _append(stream: IO[bytes], chunk: bytes, url: str) -> None:
    """Write a chunk, within the limit on the size of repodata."""
    if stream.tell() + len(chunk) > MAX_REPODATA_BYTES:
        raise AccessError(f"{display(url)} is larger than the limit of {MAX_REPODATA_BYTES >> 30} GiB")
    stream.write(chunk)
