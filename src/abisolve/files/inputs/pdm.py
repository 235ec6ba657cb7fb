"""`[tool.pdm]`, and PDM's own settings: where a project's dependencies come from."""

import os
import re
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from abisolve.files.inputs.cutoffs import cutoff_option
from abisolve.files.inputs.locations import config_folder, with_login
from abisolve.files.inputs.manifest_errors import blaming
from abisolve.files.inputs.requirements import RequirementsFile, parse_line
from abisolve.index.finder import Route
from abisolve.index.sources import Option
from abisolve.model.errors import InputError
from abisolve.model.filenames import normal_name
from abisolve.model.urls import is_url, without_credentials
from abisolve.util.text import line_of, read_text, read_toml

_MAIN = "pypi"
_LOGIN = ("username", "password")


class PdmTable:
    """The `[tool.pdm]` of a pyproject.toml. It is empty if the file has none, or is not there."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._reading("tool.pdm"):
            self.table: dict[str, Any] = dict(_read(path).get("tool", {}).get("pdm", {}))
            self._resolution = dict(self.table.get("resolution", {}))

    @property
    def is_used(self) -> bool:
        """Whether it has settings for locking. pdm-backend keeps those for building in the same table."""
        return bool(self.table.keys() & {"source", "resolution", "dev-dependencies", "distribution", "scripts"})

    def add_sources(self, result: RequirementsFile) -> None:
        """Add the indexes of the project and of PDM's settings."""
        with self._reading("tool.pdm.source"):
            for name, source in self._sources().items():
                written = source["url"].replace("file:///${PROJECT_ROOT}", self._path.parent.resolve().as_uri())
                user, password = (os.path.expandvars(source.get(key, "")) for key in _LOGIN)
                url = with_login(os.path.expandvars(written), user, password)
                is_flat = source.get("type") == "find_links"
                own = [pattern for pattern in source.get("include_packages", ()) if not _is_pattern(pattern)]
                result.routes += [Route(url, normal_name(project), is_flat) for project in own]
                if self._resolution.get("respect-source-order"):
                    result.routes.append(Route(url, is_flat=is_flat))
                flag = "--find-links" if is_flat else "--index-url" if name == _MAIN else "--extra-index-url"
                result.options.append(Option(flag, url, without_credentials(written)))

    def add_resolution(self, result: RequirementsFile, is_lenient: bool = False) -> None:
        """Add what `[tool.pdm.resolution]` says. Unless `is_lenient`, what has no counterpart is refused."""
        settings = self._resolution
        if settings.get("excludes") and not is_lenient:
            message = "tool.pdm.resolution.excludes changes which files are chosen, and is not supported"
            raise InputError(message, self._place("excludes"))
        with self._reading("tool.pdm.source"):
            for source in self.table.get("source", ()) if not is_lenient else ():
                if source.get("exclude_packages") or any(map(_is_pattern, source.get("include_packages", ()))):
                    message = "exclude_packages and patterns in include_packages are not supported; list whole names"
                    raise InputError(message, self._place(source["name"]))
        with self._reading("tool.pdm.resolution"):
            for name, value in settings.get("overrides", {}).items():
                text = f"{name} @ {value}" if is_url(value) else f"{name}{'==' if value[0].isdigit() else ''}{value}"
                result.overrides.append(parse_line(text, self._place(name))._replace(via=f"overrides ({self._path})"))
            if settings.get("allow-prereleases"):
                result.options.append(Option("--pre"))
            if moment := settings.get("exclude-newer"):
                is_date = re.match(r"\d{4}-", str(moment))  # PDM means the start of that day, as pip does
                result.options.append(Option("--uploaded-prior-to", str(moment)) if is_date else cutoff_option(moment))
            for key in ("no-binary", "only-binary"):
                names = settings.get(key, ())
                result.options += [Option(f"--{key}", own) for own in ([names] if isinstance(names, str) else names)]

    def _sources(self) -> dict[str, dict[str, Any]]:
        """Each index by name, the main one first. The project's file has the last word on each key."""
        found: dict[str, dict[str, Any]] = {_MAIN: {}}
        is_ignored = False
        user = Path(os.environ.get("PDM_CONFIG_FILE") or config_folder("pdm") / "config.toml")
        for path in (user, self._path.with_name("pdm.toml")):
            for key, value in _read(path).get(_MAIN, {}).items():
                if isinstance(value, dict):
                    found.setdefault(key, {}).update(value)
                else:
                    found[_MAIN][key] = value
                    is_ignored |= key == "ignore_stored_index" and bool(value)
        found[_MAIN] |= {key: own for key in ("url", *_LOGIN) if (own := os.environ.get(f"PDM_PYPI_{key.upper()}"))}
        stated = {source["name"]: source for source in self.table.get("source", ())}
        names = [_MAIN, *stated, *([] if is_ignored else found)]
        merged = {name: found.get(name, {}) | stated.get(name, {}) for name in names}
        return {name: source for name, source in merged.items() if name != _MAIN or "url" in source}

    def _place(self, key: str) -> str:
        return line_of(read_text(self._path), key, self._path) if self._path.is_file() else str(self._path)

    def _reading(self, key: str) -> AbstractContextManager[None]:
        return blaming(key, "PDM", self._place(key))


def _is_pattern(name: str) -> bool:
    return bool(re.search(r"[*?\[]", name))


def _read(path: Path) -> dict[str, Any]:
    return read_toml(path) if path.is_file() else {}
