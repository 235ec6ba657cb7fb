"""A uv project: its settings in `[tool.uv]` and uv.toml, its indexes, and the workspace that it belongs to."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any

from abisolve.files.inputs.locations import located, with_login_from
from abisolve.files.inputs.manifest import Manifest, as_list, blaming
from abisolve.index.sources import Route
from abisolve.model.errors import InputError
from abisolve.model.filenames import normal_name
from abisolve.model.urls import relative_path
from abisolve.util.script_metadata import is_script


class UvProject(Manifest):
    """A pyproject.toml or a script, with the uv.toml beside it."""

    def __init__(self, path: Path, config: Mapping[str, Any] | None = None) -> None:
        """`config` is from `uv_config`. It stands for a project that has these settings and nothing else."""
        super().__init__(path)
        self.folder, self.real_folder = path.parent, _real(path.parent)
        self._beside: Manifest | None = None
        with self.reading("tool.uv"):
            self.project: dict[str, Any] = dict(self.document.get("project", {}))
            self.name = normal_name(self.project.get("name", ""))
            self.table: dict[str, Any] = dict(self.document.get("tool", {}).get("uv", {}))
        if config is not None:
            self.table = {**config, "sources": {}, "workspace": {}}
        elif (self.folder / "uv.toml").is_file():
            self._beside = Manifest(self.folder / "uv.toml")
            self.table = self._beside.document | self.table if is_script(path) else self.table | self._beside.document

    def place(self, key: str) -> str:
        places = [super().place(key), self._beside.place(key) if self._beside else ""]
        return next((place for place in places if re.search(r":\d+$", place)), str(self.path))

    def reading(self, key: str) -> AbstractContextManager[None]:
        return blaming(key, "uv", self.place(key.split(".")[-1]))

    @cached_property
    def root(self) -> UvProject:
        """The root of its workspace, or itself."""
        if "workspace" in self.table or is_script(self.path):
            return self
        for folder in self.real_folder.parents:
            if (folder / "pyproject.toml").is_file():
                outer = UvProject(Path(relative_path(folder / "pyproject.toml")))
                return outer if self.real_folder in outer._member_folders() else self
        return self

    @cached_property
    def sources(self) -> dict[str, list[Any]]:
        """The entries of `[tool.uv.sources]`, by project."""
        with self.reading("tool.uv.sources"):
            return {normal_name(name): as_list(entry) for name, entry in self.table.get("sources", {}).items()}

    def manifests(self) -> list[Path]:
        """The manifest of the workspace's root, and then that of each other member."""
        _, *folders = self.root._member_folders()
        others = (folder / "pyproject.toml" for folder in dict.fromkeys(folders))
        return [self.root.path, *(Path(relative_path(other)) for other in others if other.is_file())]

    def member(self, name: str) -> str:
        """The path of a member of the workspace whose root this is."""
        for folder in self._member_folders():
            if UvProject(folder / "pyproject.toml").name == name:
                return located(str(folder), self.folder)
        raise InputError(f"the workspace has no member named {name}", self.place(name))

    def route(self, index: Mapping[str, Any]) -> Route:
        """An entry of `[[tool.uv.index]]`, with the login that uv takes from the environment."""
        url = with_login_from(located(index["url"], self.folder), "UV_INDEX", index.get("name", ""))
        return Route(url, is_flat=index.get("format") == "flat")

    def _member_folders(self) -> list[Path]:
        with self.reading("tool.uv.workspace"):
            table = self.table.get("workspace", {})
            listed, excluded = (
                [_real(folder) for glob in table.get(key, ()) if glob != "." for folder in self.folder.glob(glob)]
                for key in ("members", "exclude")
            )
        return [self.real_folder, *(folder for folder in sorted(listed) if folder not in excluded)]


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
