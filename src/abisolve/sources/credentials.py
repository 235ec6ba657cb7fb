"""Which credentials go with a URL. They live here only, and only in memory."""

from __future__ import annotations

import netrc
import os
from base64 import b64encode
from functools import cached_property
from urllib.parse import unquote, urlsplit

from abisolve.errors import InputError
from abisolve.sources.urls import userinfo, without_credentials

Origin = tuple[str, str, int]


def origin(url: str) -> Origin:
    try:
        parts = urlsplit(url)
        return parts.scheme, parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        # The parser's own message would quote a malformed password.
        raise InputError(f"{without_credentials(url)} is not a valid URL") from None


def _shared_length(one: str, other: str) -> int:
    return next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), len(one))


class Credentials:
    def __init__(self) -> None:
        self._known: dict[Origin, dict[str, tuple[str, str]]] = {}

    def take(self, url: str) -> str:
        """Remember the credentials in a URL, and return it without them."""
        clean = without_credentials(url)
        if clean != url and (secret := userinfo(url)):
            user, _, password = secret.partition(":")
            self._known.setdefault(origin(clean), {})[clean] = unquote(user), unquote(password)
        return clean

    def header(self, url: str) -> str | None:
        """The Authorization header for a URL. Nothing given for one origin is ever sent to another."""
        place = origin(url)
        login = None
        if known := self._known.get(place):
            # Two indexes on one host may have different logins.
            login = known[max(known, key=lambda prefix: _shared_length(prefix, url))]
        if (login is None or not login[1]) and self._netrc and (entry := self._netrc.hosts.get(place[1])):
            login = entry[0] or entry[1], entry[2]
        return "Basic " + b64encode(":".join(login).encode()).decode() if login else None

    @cached_property
    def _netrc(self) -> netrc.netrc | None:
        try:
            return netrc.netrc(os.path.expanduser(os.environ.get("NETRC", "~/.netrc")))
        except (OSError, UnicodeError, netrc.NetrcParseError):
            return None
