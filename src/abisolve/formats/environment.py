"""environment.yml."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, NamedTuple

from abisolve.errors import InputError
from abisolve.formats.text import read_text

_SELECTOR = re.compile(r"#\s*\[([\w ]+)\]\s*$")
_PLATFORM_WORDS = {"linux", "osx", "win", "unix", "linux64", "osx64", "win64", "x86_64", "aarch64", "arm64", "ppc64le"}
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
    platforms: list[str]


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
        return [item for item, found in selectors if not found or _is_selected(found[1], true)]

    def string(node: Any) -> str:
        if not isinstance(node, yaml.ScalarNode) or not node.value.strip():
            raise InputError("expected one name or requirement here", place(node))
        return str(node.value).strip()

    root, found = compose(text, path), EnvironmentFile([], [], [], [])
    if not isinstance(root, yaml.MappingNode):
        raise InputError(f"{path} is not an environment file: it has no `dependencies:` list")
    tables = {string(key).lower(): value for key, value in root.value}
    if "dependencies" not in tables:
        odd = next((key for key, _ in root.value if string(key).lower() not in _KEYS), root)
        raise InputError("this is not an environment file: it has no `dependencies:` list", place(odd))
    for name, values in (("channels", found.channels), ("platforms", found.platforms)):
        values.extend(map(string, items(tables[name], name) if name in tables else ()))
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


def _is_selected(selector: str, true: set[str]) -> bool:
    """As conda-lock reads `# [linux and not aarch64]`. With any other word in it, it is a mere comment."""
    terms = [[term.split() for term in clause.split(" and ")] for clause in selector.split(" or ")]
    words = [term for clause in terms for term in clause]
    if not all(term[:-1] in ([], ["not"]) and _PLATFORM_WORDS.intersection(term[-1:]) for term in words):
        return True
    return any(all((term[-1] in true) != bool(term[:-1]) for term in clause) for clause in terms)
