"""Environments that uv manages. What `uv pip install` would do there, by uv's settings, holds for abisolve too."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from abisolve.files.inputs.requirements import RequirementsFile, RequirementsReader
from abisolve.index.sources import Option, Sources
from abisolve.managers.uv.config import uv_config
from abisolve.managers.uv.manifest import UvSources, add_uv_config
from abisolve.managers.uv.workspace import UvProject
from abisolve.model.installation import Installed
from abisolve.model.remarks import Remark
from abisolve.model.request import Settings
from abisolve.model.urls import display, local_path, to_url

_INDEX_KEYS = ("index", "index-url", "extra-index-url", "no-index")


def is_uvs(prefix: str | Path) -> bool:
    """Whether uv made an environment, or it is a virtual one with no pip, or uv is told to install outside one."""
    config = Path(prefix, "pyvenv.cfg")
    if not config.is_file():
        return os.environ.get("UV_SYSTEM_PYTHON", "").lower() in ("1", "true")
    text = config.read_bytes()
    has_pip = any(any(Path(prefix).glob(f"{folder}/site-packages/pip")) for folder in ("Lib", "lib/*"))
    has_pip |= re.search(rb"include-system-site-packages *= *true", text) is not None
    return not has_pip or re.search(rb"(?m)^uv *=", text) is not None


def uv_settings_of(prefix: str | Path) -> dict[str, Any]:
    """uv's settings in the current folder, if an environment is uv's. Otherwise there are none."""
    return uv_config(Path.cwd(), for_pip=True) if is_uvs(prefix) else {}


def with_uv_switches(settings: Settings, uv: Mapping[str, Any]) -> Settings:
    """abisolve's settings, with those of uv's that have the same names."""
    return replace(
        settings,
        offline=settings.offline or bool(uv.get("offline")),
        no_build_isolation=settings.no_build_isolation or bool(uv.get("no-build-isolation")),
        torch_backend=settings.torch_backend or uv.get("torch-backend"),
    )


def add_uv_sources(
    uv: Mapping[str, Any], sources: Sources, markers: Mapping[str, str], reader: RequirementsReader
) -> Sources:
    """Give a reader uv's indexes, constraints and overrides. Return the sources that those are to be added to.

    Where uv's settings name indexes, pip's are not searched: they may have a stranger's package of the same name.
    """
    add_uv_config({key: value for key, value in uv.items() if key != "torch-backend"}, markers, reader.result)
    for location in uv.get("constraint", ()):
        reader.read(location, constraints=True, place="UV_CONSTRAINT")
    overrides = RequirementsReader(reader.fetch)
    for location in uv.get("override", ()):
        overrides.read(location, place="UV_OVERRIDE")
    reader.result.overrides += overrides.result.requirements
    if not names_indexes(uv):
        return sources
    return replace(sources, pip=sources.pip.without("extra-index-url", "find-links", "no-index"))


def follow_uv(given: RequirementsFile, uvs_options: Sequence[Option], markers: Mapping[str, str]) -> Iterator[Remark]:
    """Change what the user's files say as uv would, and tell what is left out.

    A folder's `[tool.uv.sources]` hold for its dependencies, and uv's default index outranks a file's.
    """
    for line in list(given.requirements):
        if (url := line.requirement.url) and (folder := local_path(to_url(url))) and folder.is_dir():
            UvSources(markers, given).follow(UvProject(folder / "pyproject.toml"))
    if default := next((option for option in reversed(uvs_options) if option.name == "--index-url"), None):
        for option in [option for option in given.options if option.name == "--index-url" and option != default]:
            given.options.remove(option)
            if option not in uvs_options and option.value.rstrip("/") != default.value.rstrip("/"):
                yield Installed.OTHER_INDEX(url=display(option.value))


def names_indexes(uv: Mapping[str, Any]) -> bool:
    """Whether uv's settings say where packages come from."""
    return any(map(uv.get, _INDEX_KEYS))
