"""Read conda's environment.yml."""

import difflib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from abisolve.model.errors import InputError
from abisolve.model.remarks import Ignored, Notice, Remark
from abisolve.util.text import read_text

_SELECTOR = re.compile(r"#\s*\[([^\]]+)\]\s*$")
_PLATFORM_WORDS = {"linux", "osx", "win", "unix", "linux64", "osx64", "win64", "x86_64", "aarch64", "arm64", "ppc64le"}
_KEYS = ("name", "prefix", "channels", "dependencies", "variables", "platforms", "category")
# Other tools give these a meaning, so a lock made without them would be of another environment.
_MISPLACED = {
    "pip": "`pip:` belongs in the list of dependencies, as `- pip:`",
    "pip-repositories": "abisolve does not read `pip-repositories:`; put --extra-index-url in the pip section",
    "<<": "abisolve does not read `<<:`; write its keys out",
}
_SUBDIR = re.compile(r"/(noarch|(?:linux|osx|win|freebsd)-(?:32|64|aarch64|arm\w+|ppc64\w*|riscv64|s390x))/*$")


def split_subdir(channel: str) -> tuple[str, str | None]:
    """A channel's name or URL, and the subdir that it ends in, if any."""
    match = _SUBDIR.search(channel)
    return (channel[: match.start()], match[1]) if match else (channel, None)


class CondaSpec(NamedTuple):
    """A conda match spec, such as `conda-forge::numpy>=2`, and the file and line where it was written."""

    text: str
    place: str

    @property
    def channel(self) -> str:
        """The part before `::`, or nothing."""
        return self.text.rpartition("::")[0]

    @property
    def name(self) -> str:
        """The package's name, in lower case."""
        return re.split(r"[^\w.-]", self.text.rpartition("::")[2].strip())[0].lower()


class EnvironmentFile(NamedTuple):
    """What an environment.yml or a conda manager's environment asks for on one platform."""

    channels: list[str]
    specs: list[CondaSpec]
    pip: list[tuple[int, str]]  # lines of a requirements file, each with its number
    platforms: list[str]
    notices: list[Remark]  # one for each thing in the file that the lock will not hold
    # A manager's manifest has these too.
    constraints: Sequence[CondaSpec] = ()  # they hold if their package is needed
    priority: str | None = None  # of channels, in place of that in .condarc
    system: Mapping[str, str | None] = {}  # the versions of virtual packages, in place of the target's


def read_environment_file(path: Path, subdir: str) -> EnvironmentFile:
    """What a file asks for on one platform."""
    return _Reader(path, subdir).read()


def read_platforms(path: Path) -> list[str]:
    """The subdirs under a file's `platforms:`. Whatever else is wrong with it shows when it is read for one of them."""
    return _Reader(path, "noarch").platforms()


class _Reader:
    """Reads one environment file. It walks YAML nodes rather than values, because nodes know their lines."""

    def __init__(self, path: Path, subdir: str) -> None:
        from abisolve.util import yaml_text  # PyYAML is in the extra `conda`

        self._path, self._subdir, self._yaml = path, subdir, yaml_text
        text = read_text(path)
        self._lines = text.splitlines()
        root: Any = yaml_text.compose(text, path)
        self._root: Any = root if root is not None and root.id == "mapping" else None
        system, _, machine = subdir.partition("-")
        self._true_words = {system, system + machine, "x86_64" if machine == "64" else machine}
        if system != "win":
            self._true_words.add("unix")
        self._found = EnvironmentFile([], [], [], [], [])

    def read(self) -> EnvironmentFile:
        if (root := self._root) is None:
            raise InputError(f"{self._path} is not an environment file: it has no `dependencies:` list")
        names = [self._string(key).lower() for key, _ in root.value]
        keys = [key for key, _ in root.value]
        if "dependencies" not in names:
            odd = next((key for name, key in zip(names, keys, strict=True) if name not in _KEYS), root)
            raise InputError("this is not an environment file: it has no `dependencies:` list", self._place(odd))
        for name, (key, value) in zip(names, root.value, strict=True):
            first = keys[names.index(name)]
            if first is not key:
                message = f"`{name}:` is already on line {first.start_mark.line + 1}; join the two"
                raise InputError(message, self._place(key))
            if name == "dependencies":
                self._read_dependencies(value)
            elif name == "channels":
                self._found.channels.extend(map(self._channel, self._items(value, name)))
            elif name == "platforms":
                self._found.platforms.extend(self._one_line(item).lower() for item in self._items(value, name))
            elif not self._yaml.is_empty(value) and (name, value.value) != ("category", "main"):
                self._found.notices.append(self._notice_for_key(name, self._place(key)))
        return self._found

    def platforms(self) -> list[str]:
        pairs = self._root.value if self._root else ()
        lists = [value for key, value in pairs if self._string(key).lower() == "platforms"]
        return [self._one_line(item).lower() for value in lists for item in self._items(value, "platforms")]

    def _notice_for_key(self, name: str, place: str) -> Remark:
        """Why a key has no effect on the lock. One that was probably meant to have an effect is refused."""
        if name in _MISPLACED:
            raise InputError(_MISPLACED[name], place)
        if name in ("name", "prefix"):
            return Notice.FOR_THE_INSTALLER(key=name, place=place)
        if name in _KEYS:
            return Ignored.KEY(key=name, place=place)
        if close := difflib.get_close_matches(name, _KEYS, 1, cutoff=0.75):
            raise InputError(f"`{name}:` is not a key of an environment file; is it `{close[0]}:`?", place)
        return Ignored.UNKNOWN_KEY(key=name, place=place)

    def _channel(self, node: Any) -> str:
        channel, subdir = split_subdir(self._one_line(node))
        if subdir not in (None, "noarch", self._subdir):
            self._found.notices.append(Ignored.SUBDIR(subdir=subdir, place=self._place(node), target=self._subdir))
        return channel

    def _read_dependencies(self, node: Any) -> None:
        for item in self._items(node, "dependencies"):
            if item.id != "mapping" or not item.value:
                self._found.specs.append(self._spec(item))
                continue
            for key, value in item.value:
                name = self._string(key).lower()
                if name == "pip":
                    if value.value == "" and item is not node.value[-1]:
                        message = "`pip:` is empty; indent the lines that are for pip under it, or remove it"
                        raise InputError(message, self._place(key))
                    lines = self._items(value, "pip")
                    self._found.pip.extend((line.start_mark.line + 1, self._string(line)) for line in lines)
                elif not re.fullmatch(r"sel\(\w+\)", name):
                    message = f"`{name}:` is not `pip:`; a package is written as {name}=VERSION"
                    raise InputError(message, self._place(key))
                elif name[4:-1] not in _PLATFORM_WORDS:
                    raise InputError(f"{name} names no platform; use linux, osx, win or unix", self._place(key))
                elif name[4:-1] in self._true_words:
                    self._found.specs.append(self._spec(value))

    def _spec(self, node: Any) -> CondaSpec:
        spec = CondaSpec(self._one_line(node), self._place(node))
        subdir = split_subdir(spec.channel)[1]
        if subdir not in (None, "noarch", self._subdir):
            raise InputError(f"{spec.name} is asked for from {subdir}, and the target is {self._subdir}", spec.place)
        return spec

    def _items(self, node: Any, key: str) -> list[Any]:
        """The items of a list that apply to the platform."""
        if self._yaml.is_empty(node):
            return []
        if node.id != "sequence":
            raise InputError(f"{key} must be a list, with `- ` before each item", self._place(node))
        return [item for item in node.value if self._applies(item)]

    def _applies(self, item: Any) -> bool:
        """Whether an item is for this platform, by a selector comment such as `# [linux]` on its line."""
        line = item.start_mark.line
        match = _SELECTOR.search(self._lines[line]) if line < len(self._lines) else None
        if match is None:
            return True
        selected = _is_selected(match[1], self._true_words)
        if selected is None and re.search(rf"\b({'|'.join(_PLATFORM_WORDS)}|py\d*|win32)\b", match[1]):
            self._found.notices.append(Ignored.SELECTOR(selector=match[1], place=self._place(item)))
        return selected is not False

    def _one_line(self, node: Any) -> str:
        """A string that must not run on into the next line, as YAML would allow."""
        text = self._string(node)
        if not node.style and node.end_mark.line > node.start_mark.line:
            raise InputError("this item runs on into the next line; is a `:` or a `- ` missing?", self._place(node))
        return text

    def _string(self, node: Any) -> str:
        if node.id != "scalar" or not node.value.strip():
            raise InputError("expected one name or requirement here", self._place(node))
        return str(node.value).strip()

    def _place(self, node: Any) -> str:
        return self._yaml.place_of(node, self._path)


def _is_selected(selector: str, true: set[str]) -> bool | None:
    """Whether a selector such as `linux and not aarch64` holds, as conda-lock reads it. None if it has other words."""
    terms = [[term.split() for term in clause.split(" and ")] for clause in selector.split(" or ")]
    words = [term for clause in terms for term in clause]
    if not all(term[:-1] in ([], ["not"]) and _PLATFORM_WORDS.intersection(term[-1:]) for term in words):
        return None
    return any(all((term[-1] in true) != bool(term[:-1]) for term in clause) for clause in terms)
