"""conda's settings files: which channels to search, and the URL of each."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from abisolve.files.inputs.environment_yml import split_subdir
from abisolve.model.errors import InputError
from abisolve.model.urls import is_url, to_url
from abisolve.util.text import read_text
from abisolve.util.yaml_text import parse_yaml

_ANACONDA = "https://repo.anaconda.com"
_SHAPES = {
    "channels": "a list of names",
    "default_channels": "a list of names",
    "custom_channels": "a map of names",
    "custom_multichannels": "a map of lists",
    "mirrored_channels": "a map of lists",
    "channel_alias": "a name",
    "channel_priority": "a name",
}


class Condarc:
    """The settings about channels, merged from conda's settings files and environment variables."""

    def __init__(self, default_alias: Callable[[], str]) -> None:
        self._default_alias = default_alias
        self._values: dict[str, Any] = {}
        final: set[str] = set()  # the keys that an earlier file marked `#!final`

        def add(settings: dict[str, Any]) -> None:
            self._values = _merged(self._values, {key: settings[key] for key in settings if key not in final})

        for path in _files():
            text = read_text(path)
            add(_settings_in(text, path))
            final.update(re.findall(r"(?m)^(\w+):.*#!final", text))
        for key in ("channels", "channel_alias", "channel_priority"):
            if value := os.environ.get(f"CONDA_{key.upper()}") or os.environ.get(f"MAMBA_{key.upper()}"):
                add({key: value.replace(",", " ").split() if key == "channels" else value})

    @property
    def priority(self) -> str:
        """The setting `channel_priority`: strict, flexible or disabled."""
        priority = str(self._values.get("channel_priority", "flexible")).lower()
        return "disabled" if priority == "false" else priority

    def chosen(self, named: Sequence[str]) -> list[str]:
        """The channels to search. A file that names some gets those alone, so that anyone makes the same lock."""
        configured = self._values.get("channels", [])
        if "nodefaults" in named:
            configured = [name for name in configured if name != "defaults"]
        return [name for name in named if name != "nodefaults"] or configured or ["conda-forge"]

    def urls(self, name: str, folder: Path) -> list[str]:
        """The URL of a channel, or of each in a group such as `defaults`. They may hold credentials."""
        name = split_subdir(name)[0]
        defaults = self._values.get("default_channels", ["pkgs/main", "pkgs/r"])
        groups = {"defaults": defaults, **self._values.get("custom_multichannels", {})}
        members = (split_subdir(os.path.expandvars(member))[0] for member in groups.get(name) or [name])
        return [os.path.expandvars(self._url(member, folder)).rstrip("/") for member in members]

    def _url(self, name: str, folder: Path) -> str:
        """One channel's URL: as it is given, or by a mirror, a custom channel or the channel alias."""
        values = self._values
        if is_url(name) or name.startswith((".", "/", "~")):
            return to_url(name, folder)
        if mirrors := values.get("mirrored_channels", {}).get(name):
            return str(mirrors[0])
        custom = values.get("custom_channels", {})
        if starts := [start for start in custom if f"{name}/".startswith(f"{start}/")]:
            return f"{custom[max(starts, key=len)].rstrip('/')}/{name}"
        if name.startswith("pkgs/"):
            mirrors = (url for url in values.get("default_channels", []) if url.rstrip("/").endswith(f"/{name}"))
            return next(filter(is_url, mirrors), f"{_ANACONDA}/{name}")
        return f"{(values.get('channel_alias') or self._default_alias()).rstrip('/')}/{name}"


def _merged(earlier: Any, later: Any) -> Any:
    """Two values of one setting as conda joins them: lists and maps are added up, and the later file comes first."""
    if isinstance(earlier, list):
        return list(dict.fromkeys([*later, *earlier]))
    if isinstance(earlier, dict):
        return earlier | {key: _merged(earlier.get(key), value) for key, value in later.items()}
    return later


def _settings_in(text: str, path: Path) -> dict[str, Any]:
    """The channel settings in one file, checked for their shapes."""
    document = parse_yaml(text, path) or {}
    if not isinstance(document, dict):
        raise InputError(f"{path} is not a conda settings file")
    given = {key: value for key, value in document.items() if key in _SHAPES and value and value not in ("~", "null")}
    if isinstance(mirrored := given.get("mirrored_channels"), dict):
        mirrored.update({name: [url] for name, url in mirrored.items() if url and isinstance(url, str)})
    for key, value in given.items():
        if not _has_shape(value, _SHAPES[key]):
            raise InputError(f"{path}: {key} must be {_SHAPES[key]}")
    return given


def _has_shape(value: Any, shape: str) -> bool:
    if shape == "a name":
        return isinstance(value, str)
    if shape == "a list of names":
        return isinstance(value, list) and all(isinstance(item, str) for item in value)
    inner = "a name" if shape == "a map of names" else "a list of names"
    return isinstance(value, dict) and all(_has_shape(item, inner) for item in value.values())


def _files() -> Iterator[Path]:
    """The settings files that exist, in rising order of precedence. It is conda's search path, with mamba's."""
    variable = os.environ.get
    system = ["C:/ProgramData/conda"] if os.name == "nt" else ["/etc/conda", "/var/lib/conda"]
    # conda knows where it is installed. Its shell hook sets CONDA_EXE to ROOT/bin/conda.
    root = variable("CONDA_ROOT") or os.path.dirname(os.path.dirname(variable("CONDA_EXE", "")))
    config = variable("XDG_CONFIG_HOME") and os.path.join(os.environ["XDG_CONFIG_HOME"], "conda")
    places = _places_in(*system, root, variable("MAMBA_ROOT_PREFIX"), config, "~/.config/conda", "~/.conda")
    places += ["~/.condarc", "~/.mambarc", *_places_in(variable("CONDA_PREFIX"))]
    places += [variable("CONDARC", ""), variable("MAMBARC", "")]
    for path in dict.fromkeys(Path(os.path.expanduser(place)) for place in places if place):
        files = sorted([*path.glob("*.yml"), *path.glob("*.yaml")]) if os.path.isdir(path) else [path]
        yield from filter(os.path.isfile, files)


def _places_in(*folders: str | None) -> list[str]:
    names = (".condarc", "condarc", "condarc.d", ".mambarc")
    return [os.path.join(folder, name) for folder in folders if folder for name in names]
