"""When a cached HTTP reply may be used as it is, and how its server is asked whether it has changed.

Index pages and conda repodata both keep a `State` beside their contents.
"""

import logging
import re
import time
from typing import Any

from abisolve.index.http import Reply, parse_date
from abisolve.index.network import NetworkSettings
from abisolve.model.urls import display

# `fetched` and `expires` are times, and `etag` and `modified` validators. Pages and repodata add further keys.
State = dict[str, Any]

MAX_AGE_SECONDS = 600
_log = logging.getLogger(__name__)


def is_usable(state: State, url: str, settings: NetworkSettings) -> bool:
    """Whether the cached copy will do with no request: it is fresh, or the run is offline. A hit is logged."""
    if not state:
        return False
    is_fresh = state.get("fetched", 0) <= time.time() < state["expires"]
    is_hit = settings.offline or (is_fresh and not settings.refresh)
    if is_hit:
        _log.debug("cache hit: %s", display(url))
    return is_hit


def conditional_headers(state: State) -> dict[str, str]:
    """The headers that let a server answer 304 if the cached copy is still good."""
    conditions = {"If-None-Match": state.get("etag"), "If-Modified-Since": state.get("modified")}
    return {name: value for name, value in conditions.items() if value}


def lifetime(reply: Reply, default_seconds: int = 0) -> State:
    """When a reply came and when it expires, by its Cache-Control header or else by the default."""
    control, seconds = reply.headers.get("cache-control", ""), default_seconds
    if "no-cache" in control or "no-store" in control:
        seconds = 0
    elif match := re.search(r"max-age=(\d{1,9})", control):
        seconds = int(match[1])
    now = time.time()
    return {"fetched": now, "expires": now + min(seconds, MAX_AGE_SECONDS)}


def validators(reply: Reply) -> State:
    """A reply's ETag, or else its date. A recent date is of no use: a page can change again within that second."""
    headers = reply.headers if reply.status == 200 else {}
    etag, modified = headers.get("etag"), headers.get("last-modified")
    moment = parse_date(modified) if modified and not etag else None
    return {"etag": etag, "modified": modified if moment is not None and moment < time.time() - 60 else None}
