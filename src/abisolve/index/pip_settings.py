"""pip's configuration files and environment variables.

They are read here, as pip documents them, because importing pip's reader takes longer than a warm lock.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from abisolve.model.errors import InputError
from abisolve.util.text import decode_local

_TRUE = ("y", "yes", "t", "true", "on", "1")
_ALIASES = {"default-timeout": "timeout", "pypi-url": "index-url"}


def default_index() -> str:
    """The URL of the index that pip uses when none is configured."""
    from pip._internal.models.index import PyPI  # slow to import, and needless if an index is named

    return PyPI.simple_url


class PipSettings:
    """pip's settings, by the long names of its options without the dashes in front."""

    def __init__(self, values: Mapping[str, str]) -> None:
        self._values = values

    @classmethod
    def read(cls, prefix: str) -> PipSettings:
        """The settings that `pip install` has in the environment at `prefix`."""
        sections: dict[str, dict[str, str]] = {"global": {}, "install": {}}
        for path in filter(os.path.exists, _files(prefix)):
            import configparser  # many machines have no such file

            parser = configparser.RawConfigParser()
            try:
                parser.read_string(_text_of(path))
            except (configparser.Error, UnicodeError) as error:
                # The parser's message quotes the line, which may hold a password.
                line = getattr(error, "lineno", None) or getattr(error, "errors", [["?"]])[0][0]
                raise InputError(f"{path}:{line}: pip's configuration file is malformed") from None
            for name, values in sections.items():
                if parser.has_section(name):
                    values.update((_normal(key), value) for key, value in parser.items(name))
        variables = {_normal(key[4:]): value for key, value in os.environ.items() if key.startswith("PIP_")}
        layers = [*sections.values(), variables]
        return cls({key: value for layer in layers for key, value in layer.items() if value})

    def without(self, *names: str) -> PipSettings:
        return PipSettings({name: value for name, value in self._values.items() if name not in names})

    def variables(self) -> dict[str, str]:
        """The environment variables that give a child pip these settings."""
        return {"PIP_" + name.upper().replace("-", "_"): value for name, value in self._values.items()}

    def text(self, name: str) -> str | None:
        return self._values.get(name)

    def words(self, name: str) -> tuple[str, ...]:
        """The values of a setting that is a list."""
        return tuple(self._values.get(name, "").split())

    def flag(self, name: str) -> bool:
        return self._values.get(name, "").lower() in _TRUE

    def number(self, name: str, default: float) -> float:
        try:
            return float(self._values.get(name, default))
        except ValueError:
            raise InputError(f"pip's setting {name} is {self._values[name]!r}, which is not a number") from None


def _text_of(path: Path) -> str:
    """A configuration file's text, which pip writes in the locale's encoding. One that cannot be read is empty."""
    try:
        text = decode_local(path.read_bytes())
    except OSError:
        return ""
    if "\N{REPLACEMENT CHARACTER}" in text:
        raise UnicodeError
    return text


def _normal(key: str) -> str:
    key = key.lower().replace("_", "-").removeprefix("--")
    return _ALIASES.get(key, key)


def _files(prefix: str) -> Iterator[Path]:
    """The places of pip's configuration files, in rising order of precedence."""
    named = os.environ.get("PIP_CONFIG_FILE")
    if named == os.devnull:
        return
    home = Path(os.path.expanduser("~"))
    name = "pip.conf"
    if sys.platform == "win32":
        name = "pip.ini"
        shared = [Path(os.environ.get("PROGRAMDATA", "C:/ProgramData"), "pip")]
        personal = [home / "pip", Path(os.environ.get("APPDATA", home), "pip")]
    elif sys.platform == "darwin":
        folders = os.environ.get("XDG_DATA_DIRS") or "/Library/Application Support"
        homebrew = [Path(prefix.partition("/opt/python")[0], "share/pip")] if "/opt/python" in prefix else []
        shared = [*homebrew, *(Path(folder, "pip") for folder in folders.split(os.pathsep))]
        support = home / "Library/Application Support/pip"
        personal = [home / ".pip", support if support.is_dir() else home / ".config/pip"]
    else:
        folders = os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg"
        shared = [*(Path(folder, "pip") for folder in folders.split(os.pathsep)), Path("/etc")]
        personal = [home / ".pip", Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config", "pip")]
    if named and os.path.exists(named):
        personal = []
    yield from (folder / name for folder in (*shared, *personal, Path(prefix)))
    if named:
        yield Path(named)
