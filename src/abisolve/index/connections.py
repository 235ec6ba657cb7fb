"""The open connections of a run, with their certificates and proxies. It is imported at the first request."""

import os
import ssl
import sys
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from http.cookiejar import CookieJar
from ipaddress import ip_address, ip_network
from urllib.request import getproxies, proxy_bypass

import httpx

from abisolve.index.credentials import Origin
from abisolve.index.network import NetworkSettings
from abisolve.model.errors import InputError
from abisolve.model.urls import without_credentials
from abisolve.version import __version__

_CA_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")


class Clients:
    """Lends an httpx client to each request, and keeps it for the next one to the same server.

    One client for all would poll each of its connections at every request.
    """

    def __init__(self, settings: NetworkSettings) -> None:
        self._settings = settings
        self._contexts: dict[bool, ssl.SSLContext] = {}  # by whether it verifies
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
                verify=self._context(verify),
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

    def _context(self, verify: bool) -> ssl.SSLContext:
        """The context for a new connection.

        truststore lets one handshake through a context at a time, and on Linux it parses all the roots again for
        each. So its contexts are not shared, and it is left out where OpenSSL finds the system's roots itself.
        """
        roots = ssl.get_default_verify_paths().cafile if sys.platform == "linux" else None
        if verify and not roots:
            import truststore  # Linux seldom needs it

            return self._filled(truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
        if verify not in self._contexts:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            if verify:
                context.set_default_verify_paths()
            else:
                context.check_hostname = False
                context.verify_mode = ssl.CERT_NONE
            self._contexts[verify] = self._filled(context, roots)
        return self._contexts[verify]

    def _filled(self, context: ssl.SSLContext, loaded: str | None = None) -> ssl.SSLContext:
        """Add the user's certificates, beside the system's as in pip. The `loaded` bundle is there already."""
        bundle = self._settings.cert or next(filter(None, map(os.environ.get, _CA_VARIABLES)), None)
        if context.check_hostname and bundle and bundle != loaded:
            context.load_verify_locations(**{"capath" if os.path.isdir(bundle) else "cafile": bundle})
        if self._settings.client_cert:
            context.load_cert_chain(self._settings.client_cert)
        return context


def proxy_for(scheme: str, host: str, port: int) -> str | None:
    """The URL of the proxy for a server, or None to connect directly.

    httpx's reading of `no_proxy` ignores a network's prefix length, and fails on an IPv6 network.
    """
    proxies = getproxies()
    proxy = proxies.get(scheme) or proxies.get("all")
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    if not proxy or proxy_bypass(address):
        return None
    if any(_covers(entry.strip(), host) for entry in proxies.get("no", "").split(",")):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _covers(entry: str, host: str) -> bool:
    """Whether an entry of `no_proxy` is `*`, or a network that holds the host. urllib compares only names."""
    try:
        return entry == "*" or ip_address(host) in ip_network(entry, strict=False)
    except ValueError:
        return False
