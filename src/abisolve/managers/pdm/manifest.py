"""`[tool.pdm]`, and PDM's settings: where a project's dependencies come from."""

import os
import re
from functools import cached_property
from pathlib import Path
from typing import Any

from abisolve.files.inputs.locations import config_folder, with_login
from abisolve.files.inputs.manifest import ToolTable
from abisolve.files.inputs.requirements import RequirementsFile, parse_line
from abisolve.index.sources import Option, Route
from abisolve.managers.cutoffs import cutoff_option
from abisolve.model.filenames import normal_name
from abisolve.model.urls import is_url, without_credentials
from abisolve.util.text import read_toml

_MAIN = "pypi"
_LOGIN = ("username", "password")


class PdmTable(ToolTable):
    """The `[tool.pdm]` of a pyproject.toml."""

    name, title = "pdm", "PDM"

    @cached_property
    def table(self) -> dict[str, Any]:
        with self.reading("tool.pdm"):
            table = dict(self.document.get("tool", {}).get("pdm", {}))
            if "resolution" in table:
                table["resolution"] = dict(table["resolution"])
        return table

    @property
    def is_used(self) -> bool:
        """Whether it has settings for locking. pdm-backend keeps those for building in the same table."""
        return bool(self.table.keys() & {"source", "resolution", "dev-dependencies", "distribution", "scripts"})

    def older_groups(self) -> dict[str, list[str]]:
        keys = ("tool", "pdm", "dev-dependencies")
        return {name: self.strings_at(*keys, name) for name in self.table_at(*keys)}

    def add_settings(self, result: RequirementsFile) -> None:
        if self.is_used:
            self.add_indexes(result)
            self.add_resolution(result)

    def add_indexes(self, result: RequirementsFile) -> None:
        """Add the indexes of the project and of PDM's settings."""
        with self.reading("tool.pdm.source"):
            for name, source in self._sources().items():
                written = source["url"].replace("file:///${PROJECT_ROOT}", self.path.parent.resolve().as_uri())
                user, password = (os.path.expandvars(source.get(key, "")) for key in _LOGIN)
                url = with_login(os.path.expandvars(written), user, password)
                is_flat = source.get("type") == "find_links"
                names = [pattern for pattern in source.get("include_packages", ()) if not _is_pattern(pattern)]
                result.routes += [Route(url, normal_name(project), is_flat) for project in names]
                if self.table.get("resolution", {}).get("respect-source-order"):
                    result.routes.append(Route(url, is_flat=is_flat))
                flag = "--find-links" if is_flat else "--index-url" if name == _MAIN else "--extra-index-url"
                result.options.append(Option(flag, url, without_credentials(written)))

    def add_resolution(self, result: RequirementsFile) -> None:
        """Add what `[tool.pdm.resolution]` says. Unless lenient, refuse what abisolve cannot follow."""
        settings = self.table.get("resolution", {})
        if settings.get("excludes"):
            self.refuse("tool.pdm.resolution.excludes changes which files are chosen, and is not supported", "excludes")
        for source in self.table.get("source", ()):
            if source.get("exclude_packages") or any(map(_is_pattern, source.get("include_packages", ()))):
                message = "exclude_packages and patterns in include_packages are not supported; list whole names"
                self.refuse(message, source["name"])
        with self.reading("tool.pdm.resolution"):
            for name, value in settings.get("overrides", {}).items():
                text = f"{name} @ {value}" if is_url(value) else f"{name}{'==' if value[0].isdigit() else ''}{value}"
                result.overrides.append(parse_line(text, self.place(name))._replace(via=f"overrides ({self.path})"))
            if settings.get("allow-prereleases"):
                result.options.append(Option("--pre"))
            if moment := settings.get("exclude-newer"):
                is_date = re.match(r"\d{4}-", str(moment))  # PDM means the start of that day, as pip does
                result.options.append(Option("--uploaded-prior-to", str(moment)) if is_date else cutoff_option(moment))
            for key in ("no-binary", "only-binary"):
                names = settings.get(key, ())
                result.options += [Option(f"--{key}", name) for name in ([names] if isinstance(names, str) else names)]

    def _sources(self) -> dict[str, dict[str, Any]]:
        """Each index by name, the main one first. For each key, the project's file wins."""
        found: dict[str, dict[str, Any]] = {_MAIN: {}}
        is_ignored = False
        user = Path(os.environ.get("PDM_CONFIG_FILE") or config_folder("pdm") / "config.toml")
        for path in (user, self.path.with_name("pdm.toml")):
            for key, value in read_toml(path).get(_MAIN, {}).items() if path.is_file() else ():
                if isinstance(value, dict):
                    found.setdefault(key, {}).update(value)
                else:
                    found[_MAIN][key] = value
                    is_ignored |= key == "ignore_stored_index" and bool(value)
        found[_MAIN] |= {key: text for key in ("url", *_LOGIN) if (text := os.environ.get(f"PDM_PYPI_{key.upper()}"))}
        stated = {source["name"]: source for source in self.table.get("source", ())}
        names = [_MAIN, *stated, *([] if is_ignored else found)]
        merged = {name: found.get(name, {}) | stated.get(name, {}) for name in names}
        return {name: source for name, source in merged.items() if name != _MAIN or "url" in source}


def _is_pattern(name: str) -> bool:
    return bool(re.search(r"[*?\[]", name))


MANIFEST = PdmTable
