"""URLs, local paths, and the credentials that URLs may hold."""

import os
import re
from pathlib import Path
from urllib.parse import quote, unquote

_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*://|file:", re.IGNORECASE)
# A password may hold a slash that was not escaped. After a host, a colon has a port number.
_USERINFO = re.compile(r"(?<=://)([^/\s]*|[^/\s:@\[]+:(?!\d*/)[^\s@]*)@")
_BARE_LOGIN = re.compile(r"^[^/\s:@]+:(?!//)\S*@")
_QUERY = re.compile(r"""(://[^\s?#"'<>]+)\?([^\s#"'<>]*[^\s#"'<>.,:;)])""")
# Every server has its own names for a signature or a token, so it is the harmless parameters that are listed: those
# that choose a revision or a form, and those with a value too short to be a secret.
_PUBLIC_PARAMETER = re.compile(
    r"(?:raw|download|inline|ref|ref_type|rev|revision|at|branch|tag|job|format|versionId|api-version)(?:=.*)?"
    r"|(?![^=]*(?:sig|token|key|secret|pass|auth))[\w.-]+=(?:true|false|\d{1,4})",
    re.IGNORECASE,
)
_LITERAL_SECRET = re.compile(r"(?:sig|signature|token|secret|password)=(?!\$\{)", re.IGNORECASE)
_UNSAFE = re.compile(r"""[^\x21-\x7e]|[\\"<>{}]""")


def is_url(text: str) -> bool:
    """Whether a text is a URL, and not a path."""
    return bool(_SCHEME.match(text))


def is_vcs(url: str) -> bool:
    """Whether a URL names a repository, as `git+https://` does."""
    return url.startswith(("git+", "hg+", "svn+", "bzr+"))


def to_url(location: str, base: Path | None = None) -> str:
    """A URL as it is, and a path as a file URL."""
    if is_url(location):
        return with_slashes(location) if location.startswith("file:") else location
    # Path's own methods raise RuntimeError for a symlink loop or an unknown user.
    return Path(os.path.realpath((base or Path()) / os.path.expanduser(location))).as_uri()


def local_path(url: str) -> Path | None:
    """The path of a `file:` URL, or None for any other."""
    if not url.startswith("file:"):
        return None
    # Any other host stays, and makes a UNC path.
    path = unquote(re.sub(r"^file:(//(localhost)?(?=/))?", "", url.partition("#")[0]))
    return Path(re.sub(r"^/+([A-Za-z])[:|](?=[/\\])", r"\1:", path))


def with_slashes(path: str) -> str:
    """A path of this machine with forward slashes. Windows takes them too, and they need no escaping in a lock."""
    return path.replace(os.sep, "/")


def relative_path(path: str | Path, start: str | Path = os.curdir) -> str:
    """A path as seen from a folder, with forward slashes. One on another drive stays absolute."""
    try:
        return with_slashes(os.path.relpath(path, start))
    except ValueError:
        return with_slashes(os.path.abspath(path))


def userinfo(url: str) -> str | None:
    """The `user:password` of a URL, if it has one."""
    match = _USERINFO.search(url)
    return match[1] if match and match.start() == url.index("://") + 3 else None


def without_login(text: str) -> str:
    """Strip `user:password@` from each URL in a text. `git@` in an ssh URL is an address, not a secret."""
    if "@" not in text:
        return text
    return _USERINFO.sub(lambda match: match[0] if match[1] == "git" else "", text)


def without_signature(text: str) -> str:
    """Strip each query parameter that may be a signature or a token from each URL in a text. `?raw=true` stays."""

    def stripped(match: re.Match[str]) -> str:
        parameters = match[2].split("&")
        # Whoever writes the secret as `${VARIABLE}` needs the rest, such as the time of expiry, to go with it.
        has_variable = "${" in match[2] and not _LITERAL_SECRET.search(match[2])
        query = "&".join(one for one in parameters if has_variable or "${" in one or _PUBLIC_PARAMETER.fullmatch(one))
        return f"{match[1]}?{query}" if query else match[1]

    return _QUERY.sub(stripped, text) if "?" in text else text


def is_signed(url: str) -> bool:
    """Whether the query of a URL, which may be relative, may hold a signature or a token."""
    query = url.partition("#")[0].partition("?")[2]
    return bool(query) and not all(map(_PUBLIC_PARAMETER.fullmatch, query.split("&")))


def without_credentials(text: str) -> str:
    """A text as it may be shown or stored: its URLs have no login and no signature."""
    return without_signature(without_login(text))


def display(url: str) -> str:
    """A URL as messages show it: without credentials, and without its query, which may be a signature."""
    return str(local_path(url) or _BARE_LOGIN.sub("", without_credentials(url)).partition("?")[0])


def escaped(url: str) -> str:
    """Percent-encode whatever could end the URL, or the line, in a lock."""
    return _UNSAFE.sub(lambda match: quote(match[0], errors="replace"), url)


def filename_of(url: str) -> str:
    """The last part of a URL's path, unquoted."""
    return unquote(url.partition("#")[0].partition("?")[0].rstrip("/").rpartition("/")[2])


def split_hash(url: str) -> tuple[str, str | None]:
    """The URL without its fragment, and the sha256 that the fragment gives."""
    url, _, fragment = url.partition("#")
    match = re.search(r"(?:^|&)sha256=([0-9a-fA-F]{64})(?:&|$)", fragment) if fragment else None
    return url, match[1].lower() if match else None


def at_commit(url: str, commit: str) -> str:
    """A repository's URL with a commit in place of its branch or tag, which can move."""
    address, mark, fragment = url.partition("#")
    match = re.fullmatch(r"(.*?://[^/]*/[^@]*)(?:@.*)?", address)
    return f"{match[1] if match else address}@{commit}{mark}{fragment}"


def split_repository(url: str) -> tuple[str, str, str]:
    """The system, the address and the revision, which may be empty, in a URL such as `git+https://host/path@v1`."""
    system, _, address = url.partition("#")[0].partition("+")
    match = re.fullmatch(r"(.*?://[^/]*/.*)@([^@]*)", address)
    return (system, match[1], match[2]) if match else (system, address, "")


def commit_of(url: str) -> str:
    """The revision that follows the last `@` of a repository's URL."""
    return url.partition("#")[0].rpartition("@")[2]
