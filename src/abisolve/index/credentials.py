"""Which credentials go with a URL. They live here only, and only in memory."""

import netrc
import os
import re
import threading
from base64 import b64encode
from collections.abc import Iterable
from functools import cached_property
from urllib.parse import unquote, urlsplit

from abisolve.model.errors import InputError
from abisolve.model.urls import userinfo, without_credentials, without_login

Origin = tuple[str, str, int]
_GIT_HELPER = r'!f() { printf "username=%s\npassword=%s\n" "$ABISOLVE_GIT_USER" "$ABISOLVE_GIT_PASSWORD"; }; f'
_ONE_PROMPT = threading.Lock()  # a keyring may ask the user to unlock it


def origin(url: str) -> Origin:
    """A URL's scheme, host and port."""
    try:
        parts = urlsplit(url)
        return parts.scheme, parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        # The parser's message would quote a malformed password.
        raise InputError(f"{without_credentials(url)} is not a valid URL") from None


def git_login(url: str) -> tuple[str, dict[str, str]]:
    """A `git+https` URL without its login, and the environment variables that give git the login for that server alone.

    In the URL, git and its helpers would show it in the process list. Any other URL is returned as it is.
    """
    secret = userinfo(url) if url.startswith(("git+http://", "git+https://")) else None
    if not secret:
        return url, {}
    url = url.replace(f"{secret}@", "", 1)
    user, _, password = map(unquote, secret.partition(":"))
    section = f"credential.{url.removeprefix('git+').partition(':')[0]}://{urlsplit(url).netloc}"
    # With a user's name alone, the user's helpers are asked for the password first. An empty helper drops them.
    settings = [f"{section}.helper=" if password else f"{section}.username={user}", f"{section}.helper={_GIT_HELPER}"]
    quoted = ("'" + setting.replace("'", "'\\''") + "'" for setting in settings)
    parameters = " ".join([os.environ.get("GIT_CONFIG_PARAMETERS", ""), *quoted]).strip()
    return url, {"GIT_CONFIG_PARAMETERS": parameters, "ABISOLVE_GIT_USER": user, "ABISOLVE_GIT_PASSWORD": password}


def _shared_length(one: str, other: str) -> int:
    return next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), len(one))


class Credentials:
    """The logins and tokens of one run, from URLs, from .netrc and from the keyring."""

    def __init__(self) -> None:
        self._known: dict[Origin, dict[str, tuple[str, str]]] = {}
        self._asked: set[Origin] = set()
        self._tokens: dict[str, str] = {}
        self._strangers: set[Origin] = set()

    def take(self, url: str) -> str:
        """Remember the credentials in a URL, and return it without them."""
        clean = without_login(url)
        if clean != url and (secret := userinfo(url)):
            user, _, password = secret.partition(":")
            self._known.setdefault(origin(clean), {})[clean] = unquote(user), unquote(password)
        return clean

    def urls(self) -> set[str]:
        """The URLs for which a login was taken."""
        return {url for known in list(self._known.values()) for url in list(known)}

    def take_token(self, channel: str) -> str:
        """Remember the token in a conda channel's path, and return the URL without it."""
        clean = re.sub(r"/t/[^/]+(?=/)", "", channel, count=1) if channel.startswith("http") else channel
        if clean != channel:
            self._tokens[f"{clean}/"] = f"{channel}/"
        return clean

    def withhold_default(self, url: str, indexes: Iterable[str]) -> None:
        """Keep .netrc's `default` login from a URL's server, unless that is the server of an index."""
        if origin(url) not in map(origin, indexes):
            self._strangers.add(origin(url))

    def redirected(self, url: str, to: str) -> str:
        """As `take`, for the URL that another leads to. A stranger's server leads to strangers."""
        if origin(url) in self._strangers:
            self._strangers.add(origin(to))
        return self.take(to)

    def address(self, url: str) -> str:
        """The URL to request: with its conda token put back, if it had one."""
        known = (secret + url.removeprefix(clean) for clean, secret in self._tokens.items() if url.startswith(clean))
        return next(known, url)

    def header(self, url: str) -> str | None:
        """The Authorization header for a URL. Nothing given for one origin is ever sent to another."""
        login = self._nearest(url)[1]
        is_named = origin(url) not in self._strangers or (self._netrc and origin(url)[1] in self._netrc.hosts)
        if is_named and (login is None or not login[1]):
            login = self._from_netrc(origin(url)[1], login and login[0]) or login
        return "Basic " + b64encode(":".join(login).encode()).decode() if login else None

    def ask_keyring(self, url: str, provider: str, refused: str | None) -> bool:
        """Look a login up after a 401, as pip does. Say whether there is now another than the `refused` one."""
        from abisolve.index import keyrings  # few runs meet a 401

        with _ONE_PROMPT:
            given, login = self._nearest(url)
            if origin(url) not in self._asked and not (login and login[1]):
                self._asked.add(origin(url))
                services = [*([given.rstrip("/") + "/", given] if given else []), urlsplit(url).netloc]
                answers = (keyrings.login(service, login and login[0], provider) for service in dict.fromkeys(services))
                if found := next(filter(None, answers), None):
                    self._known.setdefault(origin(url), {})[given or url] = found
        return self.header(url) != refused

    def _nearest(self, url: str) -> tuple[str, tuple[str, str] | None]:
        """The known URL that is most like this one, with its login.

        Two indexes on one host may have different logins.
        """
        known = self._known.get(origin(url), {})
        given = max(list(known), key=lambda prefix: _shared_length(prefix, url), default="")
        return given, known.get(given)

    def _from_netrc(self, host: str, user: str | None) -> tuple[str, str] | None:
        """The host's entry, or else the `default` one. That does not displace another user or a token in the URL."""
        if self._netrc is None or (entry := self._netrc.authenticators(host)) is None:
            return None
        name, account, password = entry
        if user and user != (name or account) and host not in self._netrc.hosts:
            return None
        return name or account, password

    @cached_property
    def _netrc(self) -> netrc.netrc | None:
        # Windows' programs call it _netrc. pip takes either name on every system.
        names = [os.environ["NETRC"]] if "NETRC" in os.environ else ["~/.netrc", "~/_netrc"]
        path = next(filter(os.path.exists, map(os.path.expanduser, names)), None)
        try:
            return netrc.netrc(path) if path else None
        except (OSError, UnicodeError, netrc.NetrcParseError):
            return None
