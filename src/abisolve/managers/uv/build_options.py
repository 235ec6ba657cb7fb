"""uv's settings for builds, as options for `Sources`."""

from collections.abc import Callable, Iterator
from typing import Any

from abisolve.files.inputs.manifest import as_list
from abisolve.index.sources import Option
from abisolve.managers.uv.workspace import UvProject
from abisolve.model.filenames import normal_name


def build_options(root: UvProject, spelt: Callable[[str], str] = str) -> list[Option]:
    """The options of a workspace's root. `spelt` gives a requirement as it is to be resolved."""
    options: list[Option] = []
    for key, value in root.table.items():
        with root.reading(f"tool.uv.{key}"):
            options += _options(key, value, spelt)
    return options


def _options(key: str, value: Any, spelt: Callable[[str], str]) -> Iterator[Option]:
    if key == "no-build-isolation" and value:
        yield Option("--no-build-isolation")
    elif key == "no-build-isolation-package":
        yield from (Option("--no-build-isolation", scope=normal_name(name)) for name in as_list(value))
    elif key == "build-constraint":  # UV_BUILD_CONSTRAINT
        yield from (Option("--build-constraint", location) for location in as_list(value))
    elif key == "build-constraint-dependencies":
        yield from (Option("--build-limit", spelt(text)) for text in as_list(value))
    elif key == "extra-build-variables":
        for name, variables in value.items():
            for pair in variables.items():
                yield Option("--build-variable", "=".join(pair), scope=normal_name(name))
    elif key == "extra-build-dependencies":
        for name, entries in value.items():
            for entry in ({"requirement": one} if isinstance(one, str) else one for one in as_list(entries)):
                flag = "--matched-build-requirement" if entry.get("match-runtime") else "--build-requirement"
                yield Option(flag, spelt(entry["requirement"]), scope=normal_name(name))
