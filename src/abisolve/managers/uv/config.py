"""uv's configuration on this machine: its variables, and the files of the project, the user and the system."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from abisolve.files.inputs.manifest import blaming
from abisolve.model.urls import is_url
from abisolve.util.script_metadata import is_script, read_manifest
from abisolve.util.text import read_toml

# Each of these keys has a variable, such as UV_INDEX_URL. A list's has the character between its items.
_TEXTS = (
    *("index-url", "index-strategy", "exclude-newer", "resolution", "prerelease", "fork-strategy"),
    *("torch-backend", "python"),
)
_LISTS = {"find-links": ","} | dict.fromkeys(
    (
        "extra-index-url",
        "no-binary-package",
        "no-build-package",
        "constraint",
        "override",
        "insecure-host",
        "build-constraint",
    ),
    " ",
)
_SWITCHES = ("no-binary", "no-build", "no-sources", "no-build-isolation", "require-hashes", "offline")
_LOCATIONS = ("index-url", "extra-index-url", "find-links")


def uv_config(place: Path, for_pip: bool = False) -> dict[str, Any]:
    """The settings that uv has for a folder, a manifest or a script, under the keys of uv.toml, with absolute paths.

    Variables come first, then the project's file, the user's and the system's. Lists are joined in that order, and of
    any other value the first counts. With `for_pip`, the `[pip]` tables come after the variables, as in `uv pip`.
    """
    folder = Path(os.path.abspath(place if os.path.isdir(place) else place.parent))
    script = [(folder / place.name, read_manifest(place)["tool"].get("uv", {}))] if is_script(place) else []
    files: dict[str, Any] = {}
    for path, table in [*script, *_files(folder)]:
        with blaming("a setting", "uv", str(path)):
            files = _joined(files, _with_absolute_paths(table, path.parent))
    if for_pip:
        files = _joined(files.pop("pip", {}), files)
    return dict(_joined(_with_absolute_paths(_from_variables(), folder), files))


def _from_variables() -> dict[str, Any]:
    table: dict[str, Any] = {key: _variable(key) for key in _TEXTS}
    table |= {key: list(filter(None, _variable(key).split(separator))) for key, separator in _LISTS.items()}
    table |= {key: _is_on(key) for key in _SWITCHES if _variable(key)}
    table["allow-insecure-host"] = table.pop("insecure-host")
    table["index"] = [_index(text) for text in _variable("index").split()]
    if default := _variable("default-index"):
        table["index"].append(_index(default) | {"default": True})
    if table["exclude-newer"] == "false":
        table["exclude-newer"] = False
    return {key: value for key, value in table.items() if value not in ("", [])}


def _variable(key: str) -> str:
    return os.environ.get("UV_" + key.upper().replace("-", "_"), "").strip()


def _is_on(key: str) -> bool:
    return _variable(key).lower() in ("1", "true", "t", "yes", "y", "on")


def _index(text: str) -> dict[str, Any]:
    """An entry of `[[index]]`, from `URL` or `NAME=URL`."""
    name, equals, url = text.partition("=")
    return {"name": name, "url": url} if equals and ":" not in name else {"url": text}


def _files(folder: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Each file that uv reads, with its settings."""
    if named := _variable("config-file"):
        yield folder / named, read_toml(folder / named)
    if named or _is_on("no-config"):
        return
    for path in (place / name for place in (folder, *folder.parents) for name in ("uv.toml", "pyproject.toml")):
        if os.path.isfile(path):
            with blaming("tool.uv", "uv", str(path)):
                table = read_toml(path) if path.name == "uv.toml" else read_toml(path).get("tool", {}).get("uv")
            if table is not None:
                yield path, table
                break
    if sys.platform == "win32":
        user, system = [os.environ.get("APPDATA", "")], [os.environ.get("PROGRAMDATA", "")]
    else:
        user = [os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")]
        system = [*(os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"), "/etc"]
    for places in (user, [] if _is_on("no-system-config") else system):
        paths = (Path(place, "uv", "uv.toml") for place in places if place)
        if found := next(filter(os.path.isfile, paths), None):
            yield found, read_toml(found)


def _with_absolute_paths(table: dict[str, Any], folder: Path) -> dict[str, Any]:
    def absolute(place: Any) -> Any:
        if isinstance(place, list):
            return list(map(absolute, place))
        return place if is_url(place) else os.path.abspath(folder / place)

    changed = {key: absolute(table[key]) for key in _LOCATIONS if key in table}
    if "index" in table:
        changed["index"] = [index | {"url": absolute(index["url"])} for index in table["index"]]
    if "pip" in table:
        changed["pip"] = _with_absolute_paths(table["pip"], folder)
    return table | changed


def _joined(first: Any, second: Any) -> Any:
    if isinstance(first, dict) and isinstance(second, dict):
        return second | {key: _joined(value, second.get(key)) for key, value in first.items()}
    return first + second if isinstance(first, list) and isinstance(second, list) else first
