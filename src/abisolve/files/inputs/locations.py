"""Paths and indexes as a project's file names them."""

import os
import re
from collections.abc import Mapping
from copy import copy
from pathlib import Path
from typing import Any
from urllib.parse import quote

from abisolve.files.inputs.requirements import RequirementLine
from abisolve.index.sources import Option
from abisolve.model.urls import is_url, relative_path, to_url, without_credentials, without_login


def located(text: str, folder: Path) -> str:
    """A URL as it is, and a path that is relative to `folder` as seen from the current folder."""
    if is_url(text):
        return text
    path = relative_path(folder / os.path.expanduser(text))
    return path if path.startswith(".") or os.path.isabs(path) else f"./{path}"


def with_login(url: str, user: str | None, password: str | None) -> str:
    """A URL with this login in it, if there is one."""
    if not (user or password):
        return url
    login = ":".join(quote(part or "", safe="") for part in (user, password))
    return without_login(url).replace("://", f"://{login}@", 1)


def with_login_from(url: str, prefix: str, name: str, saved: Mapping[str, str] = {}) -> str:
    """An index's URL with the login in the variables PREFIX_NAME_USERNAME and _PASSWORD, or else the `saved` one."""
    stem = f"{prefix}_" + re.sub(r"\W", "_", name).upper()
    user, password = (os.environ.get(f"{stem}_{key.upper()}") or saved.get(key) for key in ("username", "password"))
    return with_login(url, user, password)


def index_key(place: str) -> str:
    """What two spellings of one index or find-links location have in common."""
    return without_credentials(to_url(place)).rstrip("/")


def public_option(flag: str, value: str) -> Option:
    """One of pip's options, which a lock repeats without the login that it may hold."""
    return Option(flag, value, without_credentials(value))


def index_option(url: str, is_main: bool = False) -> Option:
    """An index as one of pip's options."""
    return public_option("--index-url" if is_main else "--extra-index-url", url)


def config_folder(program: str) -> Path:
    """Where another program keeps the user's settings."""
    import platformdirs  # imported late: most runs read no such settings

    return platformdirs.user_config_path(program, appauthor=False, roaming=True)


def direct_location(entry: Mapping[str, Any], folder: Path) -> str | None:
    """A table with the key `git`, `url` or `path`, as pip spells it. Most managers have the same keys."""
    inside = f"#subdirectory={entry['subdirectory']}" if "subdirectory" in entry else ""
    if "git" in entry:
        url = re.sub(r"^(\w+@[\w.-]+):(?!//)", r"ssh://\1/", entry["git"].removeprefix("git+"))
        revision = entry.get("rev") or entry.get("tag") or entry.get("branch")
        return f"git+{url}" + (f"@{revision}" if revision else "") + inside
    place = entry.get("url") or entry.get("path") or entry.get("file")
    return located(place, folder) + inside if place else None


def with_location(line: RequirementLine, location: str | None, is_editable: bool) -> RequirementLine:
    """A requirement that is taken from a path or a URL, if there is one."""
    if not location:
        return line
    requirement = copy(line.requirement)
    requirement.url = location
    return line._replace(requirement=requirement, editable=is_editable, written=without_credentials(location))
