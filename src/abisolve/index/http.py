"""HTTP requests, with their retries, redirects and logins."""

from __future__ import annotations

import io
import logging
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar
from urllib.parse import urljoin
from weakref import WeakSet

from abisolve.index.credentials import Credentials, origin
from abisolve.index.network import NetworkSettings
from abisolve.model.errors import AccessError, InputError
from abisolve.model.urls import display, escaped, to_url, without_credentials

if TYPE_CHECKING:
    import socket

    import httpx

    from abisolve.index.connections import Clients

T = TypeVar("T")
_log = logging.getLogger(__name__)

_SHUT_RDWR = 2  # as in `socket`, which a warm run does not import
_MAX_REDIRECTS = 10
_MAX_WAIT_SECONDS = 60
_BRIEF_SECONDS = 5
_FIRST_WAIT_SECONDS = 0.25


class OfflineError(AccessError):
    """Something is needed from the network, and `--offline` was given."""


class TransientError(Exception):
    """A reply that is wrong in a way that asking again may mend."""

    def __init__(self, cause: str, wait: float = 0, status: int | None = None) -> None:
        super().__init__(cause)
        self.wait, self.status = wait, status


class Reply(NamedTuple):
    """A response whose body has not been read yet."""

    url: str  # after redirects
    status: int
    headers: Mapping[str, str]
    chunks: Iterator[bytes]
    authenticated: bool  # a login was sent, to this server or to one that redirected here

    def read(self, limit: int) -> bytes:
        """The whole body. Raise AccessError if it has more than `limit` bytes."""
        body = io.BytesIO()  # unlike a bytearray, it hands its bytes over with no copy
        for chunk in self.chunks:
            body.write(chunk)
            if body.tell() > limit:
                raise AccessError(f"{display(self.url)} is larger than the limit of {limit >> 20} MiB")
        return body.getvalue()

    def failure(self) -> AccessError:
        advice = ""
        if self.status in (401, 403):
            advice = "; its credentials were refused" if self.authenticated else "; it may need credentials"
        url = display(self.url)
        return AccessError(f"cannot fetch {url}: HTTP {self.status}{advice}", url, self.status)


class Http:
    """One run's HTTP client. Threads share it, and httpx is imported at the first request."""

    def __init__(self, settings: NetworkSettings) -> None:
        self.settings = settings
        self.credentials = Credentials()
        self.bytes_fetched = 0
        self.requested: set[str] = set()  # the URLs, before any redirect
        self.has_failed = False  # some request got no answer of use
        self.without_ranges: set[object] = set()  # origins that were seen to ignore Range
        self.without_suffix_ranges: set[object] = set()  # origins that serve only ranges from a given offset
        self._clients: Clients | None = None
        self._sockets: WeakSet[socket.socket] = WeakSet()
        self._lock = threading.Lock()
        self._slots = threading.Semaphore(settings.connections)
        self._closed = threading.Event()
        self._retry_after: dict[object, float] = {}
        self._until_closed = ExitStack()
        self._silent: dict[object, AccessError] | None = None  # after `spare_waits`, the origins that did not answer

    def get(self, url: str, headers: Mapping[str, str], consume: Callable[[Reply], T]) -> T:
        """Hand the reply to `consume`. If the transfer fails, ask again and call it anew."""
        if self._silent and (earlier := self._silent.get(origin(url))):
            raise earlier
        try:
            return self._get_with_retries(url, headers, consume, self.settings.retries)
        except AccessError as error:
            self.has_failed = True
            if self._silent is not None and error.status is None:
                self._silent[origin(url)] = error
            raise

    def spare_waits(self) -> None:
        """Give a server up soon, and for good, in a run that has its answer without any."""
        timeout, retries = min(self.settings.timeout, _BRIEF_SECONDS), min(self.settings.retries, 1)
        self.settings, self._silent = replace(self.settings, timeout=timeout, retries=retries), {}

    def get_optional(self, url: str, consume: Callable[[Reply], T]) -> T | None:
        """As `get`, for a file that the caller can do without. None if a second attempt fails too."""
        try:
            return self._get_with_retries(url, {}, consume, min(self.settings.retries, 1))
        except (AccessError, InputError) as error:
            _log.debug("%s", error)
            return None

    def _get_with_retries(self, url: str, headers: Mapping[str, str], consume: Callable[[Reply], T], retries: int) -> T:
        self.requested.add(url)
        if self.settings.offline:
            raise OfflineError(f"{display(url)} is not in the cache, and --offline forbids fetching it")
        # These take longer to import than a warm lock takes to run.
        import httpx
        from socksio import SOCKSError

        place = origin(url)
        attempt = 0
        while True:
            self._closed.wait(max(self._retry_after.get(place, 0) - time.monotonic(), 0))
            try:
                with self._slots:
                    return self._get_once(url, headers, consume)
            except (httpx.InvalidURL, httpx.UnsupportedProtocol, UnicodeError) as error:
                raise InputError(f"{display(url)} is not a valid http or https URL") from error
            except SOCKSError as error:
                raise AccessError(f"cannot fetch {display(url)}: the SOCKS proxy's reply is malformed") from error
            except (httpx.HTTPError, TransientError) as error:
                cause = without_credentials(str(error)) or type(error).__name__
                if attempt >= retries or "CERTIFICATE_VERIFY_FAILED" in cause:
                    status = getattr(error, "status", None)
                    raise AccessError(f"cannot fetch {display(url)}: {cause}", display(url), status) from error
                if asked := min(getattr(error, "wait", 0), _MAX_WAIT_SECONDS):
                    self._retry_after[place] = time.monotonic() + asked  # it holds for every thread
                else:
                    self._closed.wait(_FIRST_WAIT_SECONDS * 2**attempt)
                attempt += 1

    def read(self, url: str, limit: int) -> bytes:
        """The whole of a small file."""

        def consume(reply: Reply) -> bytes:
            if reply.status != 200:
                raise reply.failure()
            return reply.read(limit)

        return self.get(url, {}, consume)

    def location(self, text: str) -> str:
        """A URL or a path as a URL with no credentials in it. They are kept, for the requests to come."""
        return escaped(self.credentials.take(to_url(text)))

    def trust(self, hosts: Iterable[str]) -> None:
        """Check no certificates of these hosts."""
        self.settings = replace(self.settings, trusted_hosts=tuple(hosts))

    def cancel(self) -> None:
        """End every transfer at once, even one that is waiting for a stalled server."""
        self._closed.set()
        with self._lock:
            for connection in list(self._sockets):
                with suppress(OSError):
                    connection.shutdown(_SHUT_RDWR)

    def close(self) -> None:
        self._until_closed.close()

    def _trace(self, event: str, details: Mapping[str, Any]) -> None:
        """Note each new socket, so that `cancel` can shut it down."""
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            with self._lock:
                self._sockets.add(details["return_value"].get_extra_info("socket"))
            if self._closed.is_set():
                self.cancel()

    def _get_once(self, url: str, headers: Mapping[str, str], consume: Callable[[Reply], T]) -> T:
        """One attempt. Redirects are followed here, so that no server gets another's credentials."""
        authenticated = False
        for _ in range(_MAX_REDIRECTS):
            authorization = self.credentials.header(url)
            authenticated |= bool(authorization)
            sent = {**headers, "Authorization": authorization} if authorization else headers
            address = self.credentials.address(url)
            with (
                self._client(url) as client,
                client.stream("GET", address, headers=sent, extensions={"trace": self._trace}) as response,
            ):
                status = response.status_code
                _log.debug("GET %s: %s", " ".join(filter(None, [display(url), headers.get("Range")])), status)
                if response.has_redirect_location:
                    url = self.credentials.redirected(url, urljoin(url, response.headers["location"]))
                    continue
                if status == 401 and self.credentials.ask_keyring(url, self.settings.keyring, authorization):
                    continue
                if status in (408, 429) or (status >= 500 and status != 501):
                    raise TransientError(f"HTTP {status}", _seconds(response.headers.get("retry-after", "")), status)
                reply = Reply(url, status, response.headers, self._chunks(response), authenticated)
                result = consume(reply)
                if status >= 300 and 0 < len(response.headers.get("content-length", "")) < 5:
                    reply.read(1 << 20)  # a short error page, left unread, would cost the connection
                return result
        raise AccessError(f"cannot fetch {display(url)}: too many redirects")

    def _chunks(self, response: httpx.Response) -> Iterator[bytes]:
        counted = 0
        for chunk in response.iter_bytes():
            self._check_open()
            self.bytes_fetched += response.num_bytes_downloaded - counted
            counted = response.num_bytes_downloaded
            yield chunk

    def _check_open(self) -> None:
        if self._closed.is_set():
            raise AccessError("the transfer was cancelled")

    def _client(self, url: str) -> AbstractContextManager[httpx.Client]:
        from abisolve.index.connections import Clients  # it imports httpx

        place = scheme, host, port = origin(url)
        verify = scheme == "https" and {host, f"{host}:{port}"}.isdisjoint(self.settings.trusted_hosts)
        with self._lock:
            self._check_open()
            if self._clients is None:
                self._clients = self._until_closed.enter_context(closing(Clients(self.settings)))
                if sys.platform == "win32":
                    from abisolve.util.win32 import calling_on_interrupt  # only Windows can import it

                    self._until_closed.enter_context(calling_on_interrupt(self.cancel))
        return self._clients.borrowed(place, verify)


def _seconds(retry_after: str) -> float:
    """The wait that a Retry-After header asks for, as a number or as a date."""
    return float(retry_after) if retry_after.isdecimal() else max((parse_date(retry_after) or 0) - time.time(), 0)


def parse_date(text: str) -> float | None:
    """An HTTP date as a timestamp. None if it is malformed."""
    from email.utils import parsedate_to_datetime  # a warm run parses no header

    try:
        return parsedate_to_datetime(text).timestamp()
    except ValueError:
        return None
