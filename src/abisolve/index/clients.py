"""The open connections of a run, each in an httpx client of its own.

One client for all would poll each of its connections at every request.
"""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from http.cookiejar import CookieJar

import httpx

from abisolve.index.credentials import Origin
from abisolve.index.network import NetworkSettings
from abisolve.index.proxies import proxy_for
from abisolve.index.tls import Certificates
from abisolve.model.errors import InputError
from abisolve.model.urls import without_credentials
from abisolve.version import __version__


class Clients:
    """Lends a client to each request, and keeps it for the next one to the same server."""

    def __init__(self, settings: NetworkSettings) -> None:
        self._settings = settings
        self._certificates = Certificates(settings.cert, settings.client_cert)
        self._cookies = CookieJar()
        self._idle: dict[tuple[Origin, bool], list[httpx.Client]] = defaultdict(list)
        self._all: list[httpx.Client] = []
        self._lock = threading.Lock()

    @contextmanager
    def borrowed(self, server: Origin, verify: bool) -> Iterator[httpx.Client]:
        """The client that was given back last, whose connection is the likeliest to be open still."""
        with self._lock:
            idle = self._idle[server, verify]
            client = idle.pop() if idle else self._new(server, verify)
        try:
            yield client
        finally:
            idle.append(client)

    def close(self) -> None:
        for client in self._all:
            client.close()

    def _new(self, server: Origin, verify: bool) -> httpx.Client:
        timeout = self._settings.timeout
        try:
            client = httpx.Client(
                verify=self._certificates.context(verify),
                proxy=self._settings.proxy or proxy_for(*server),
                trust_env=False,
                cookies=self._cookies,
                timeout=httpx.Timeout(timeout, connect=min(timeout, 15)),
                # devpi serves /USER/INDEX/NAME/ as a simple page only to an agent that has an installer's token.
                headers={"User-Agent": f"abisolve/{__version__} pip/compatible"},
            )
        except (OSError, ValueError, ImportError, httpx.InvalidURL) as error:
            cause = without_credentials(str(error))
            raise InputError(f"cannot use the certificate or proxy settings: {cause}") from error
        self._all.append(client)
        return client
