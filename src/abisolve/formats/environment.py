"""environment.yml."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, NamedTuple

from abisolve.errors import InputError
from abisolve.formats.text import read_text

_SELECTOR = re.compile(r"#\s*\[(not )?\s*(\w+)\]\s*$")
_KEYS = ("name", "prefix", "channels", "dependencies", "variables", "platforms", "category")


class Spec(NamedTuple):
    text: str
    place: str

    @property
    def channel(self) -> str:
        return re.sub(r"/(?:(?:linux|osx|win)-\w+|noarch)$", "", self.text.rpartition("::")[0])

    @property
    def name(self) -> str:
        return re.split(r"[^\w.-]", self.text.rpartition("::")[2].strip())[0].lower()


class EnvironmentFile(NamedTuple):
    channels: list[str]
    specs: list[Spec]
    pip: list[tuple[int, str]]  # lines of a requirements file, each with its number


def read_environment(path: Path, subdir: str) -> EnvironmentFile:
    import yaml

    from abisolve.formats.yamls import compose

    text = read_text(path)
    lines = text.splitlines()
    system, _, machine = subdir.partition("-")
    true = {system, system + machine, {"64": "x86_64"}.get(machine, machine), *["unix"] * (system != "win")}

    def place(node: Any) -> str:
        return f"{path}:{node.start_mark.line + 1}"

    def items(node: Any, key: str) -> list[Any]:
        if isinstance(node, yaml.ScalarNode) and not node.value:
            return []
        if not isinstance(node, yaml.SequenceNode):
            raise InputError(f"{key} must be a list, with `- ` before each item", place(node))
        selectors = ((item, _SELECTOR.search("".join(lines[item.start_mark.line :][:1]))) for item in node.value)
        return [item for item, found in selectors if not found or (found[2] in true) != bool(found[1])]

    def string(node: Any) -> str:
        if not isinstance(node, yaml.ScalarNode) or not node.value.strip():
            raise InputError("expected one name or requirement here", place(node))
        return str(node.value).strip()

    root, found = compose(text, path), EnvironmentFile([], [], [])
    if not isinstance(root, yaml.MappingNode):
        raise InputError(f"{path} is not an environment file: it has no `dependencies:` list")
    tables = {string(key).lower(): value for key, value in root.value}
    if "dependencies" not in tables:
        odd = next((key for key, _ in root.value if string(key).lower() not in _KEYS), root)
        raise InputError("this is not an environment file: it has no `dependencies:` list", place(odd))
    found.channels.extend(map(string, items(tables["channels"], "channels") if "channels" in tables else ()))
    for item in items(tables["dependencies"], "dependencies"):
        for key, value in item.value if isinstance(item, yaml.MappingNode) else [(None, item)]:
            name = string(key).lower() if key else ""
            if name == "pip":
                found.pip.extend((line.start_mark.line + 1, string(line)) for line in items(value, "pip"))
            elif name and not re.fullmatch(r"sel\(\w+\)", name):
                raise InputError(f"`{name}:` is not `pip:`; a package is written as {name}=VERSION", place(key))
            elif not name or name[4:-1] in true:
                found.specs.append(Spec(string(value), place(value)))
    return found
