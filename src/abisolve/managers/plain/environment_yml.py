"""An environment.yml. A bound is one more item of its dependencies, or of their pip section."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from abisolve.files.inputs.environment_yml import CondaSpec, read_environment_file
from abisolve.managers.marks import MARK, bound_from, spell_mark, warn_of_stray_mark, with_mark
from abisolve.managers.plain.base import PlainManager, activated
from abisolve.managers.running import run
from abisolve.managers.saved_text import SavedText
from abisolve.model.bounds import Bound
from abisolve.model.errors import InputError
from abisolve.model.request import StrPath
from abisolve.model.target import Interpreter, subdir_of
from abisolve.targets.active_environment import named_or_active
from abisolve.targets.environment_folders import prefix_of
from abisolve.util import yaml_text
from abisolve.util.words import listed

# How a pip section starts out that is made for a bound, in block style and in flow style. It goes when it is so again.
_BLOCK_SECTION, _FLOW_SECTION = "pip:  # for abisolve's bounds", "{pip: []}, "
_PROGRAMS = ["micromamba", "mamba", "conda"]
_MAMBA_OPTIONS = ["--no-allow-uninstall", "--allow-downgrade"]
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)")


class Conda(PlainManager):
    """An environment file, as conda, mamba and micromamba read it."""

    name = "conda"
    has_environments = pip_replaces_conda = True

    def __init__(self, path: Path, is_offline: bool) -> None:
        super().__init__(path, path, path.parent)
        self._is_offline = is_offline
        named = (os.environ.get(variable) for variable in ("MAMBA_EXE", "CONDA_EXE"))
        self._program = next(filter(None, map(shutil.which, [*filter(None, named), *_PROGRAMS])), None)

    @property
    def install_command(self) -> list[str]:
        return [Path(self._program or self.name).stem, "env", "update", "-f", str(self.manifest)]

    def find_environment(self, python: StrPath | None) -> Path | None:
        """That of `--python`, or else the one that the file names, or else the active one."""
        if self._program is None or self._is_offline:
            raise InputError(f"--sync needs the network, and {listed(_PROGRAMS, 'or')} on the PATH")
        node = _pair(yaml_text.compose(SavedText(self.manifest).text, self.manifest), "name")[1]
        name = "" if node is None or node.id != "scalar" or yaml_text.is_empty(node) else node.value
        if python or not name:
            found = [prefix_of(named_or_active(python).executable)] if python else activated("CONDA_PREFIX")
            if not (found and (found[0] / "conda-meta").is_dir()):
                advice = "activate it, name it with --python, or give the file a `name:`"
                raise InputError(f"--sync has no conda environment for {self.manifest}; {advice}")
            return found[0]
        if name in ("base", "root"):
            raise InputError(f"{self.manifest} is for conda's base environment, which --sync never changes")
        output = self._run_conda("env", "list", "--json")
        listing = json.JSONDecoder().raw_decode(output, output.index("{"))[0]
        folders = [*activated("CONDA_PREFIX"), *(Path(text) for text in listing["envs"] if "envs" in Path(text).parts)]
        return next((folder for folder in folders if folder.name == name), None)

    def sync(self, prefix: Path | None, name: str = "") -> Path | None:
        if prefix is None:
            self._run_conda("env", "create", f"--file={self.manifest.absolute()}")
            return self.find_environment(None)
        self._change(prefix, "install")
        return prefix

    def sync_again(self, prefix: Path) -> bool:
        self._change(prefix, "env", "update")
        return True

    def _change(self, prefix: Path, *command: str) -> None:
        """Have mamba run a command on the environment. conda reads an environment file only in `env update`."""
        is_mamba = _MAMBA_OPTIONS[0] in self._run_conda("install", "--help")
        words = [*command, *_MAMBA_OPTIONS] if is_mamba else ["env", "update"]
        self._run_conda(*words, f"--prefix={prefix}", f"--file={self.manifest.absolute()}")

    def _run_conda(self, *arguments: str) -> str:
        program, answers = os.path.abspath(str(self._program)), {"CONDA_ALWAYS_YES": "true", "MAMBA_ALWAYS_YES": "true"}
        if (finished := run(program, [Path(program).stem, *arguments], self.folder, answers)).code:
            raise finished.error
        return finished.output

    def target_tag(self, interpreter: Interpreter) -> str:
        return subdir_of(interpreter.platform)

    def marked(self, text: str) -> Iterator[Bound]:
        for item, is_conda, mark in self._marked_items(text):
            number = _line_at(text, item.end_mark.index)[0] + 1
            name = CondaSpec(item.value, "").name
            try:
                bound = Bound(name, "".join(item.value[len(name) :].split()), True) if is_conda else None
                yield with_mark(bound or bound_from(item.value), mark)._replace(line=number)
            except ValueError:
                warn_of_stray_mark(self.manifest, number)

    def with_bound(self, text: str, bound: Bound, newline: str) -> str:
        items, key, pip = self._lists(text)
        if not bound.is_conda and key is None:
            text = _with_item(text, items, _FLOW_SECTION if items.flow_style else _BLOCK_SECTION, newline)
            items, key, pip = self._lists(text)
        if not bound.is_conda and pip.id != "sequence":  # nothing follows `pip:`
            at = _line_at(text, key.start_mark.index)[2]
            return f"{text[:at]}{' ' * (key.start_mark.column + 2)}- {bound}  {spell_mark(bound)}{newline}{text[at:]}"
        items = items if bound.is_conda else pip
        if items.flow_style:  # the comment ends the line, so the item that was first goes on to the next
            indent = " " * (items.value[0].start_mark.column if items.value else items.start_mark.column + 1)
            return _with_item(text, items, f"{json.dumps(str(bound))},  {spell_mark(bound)}{newline}{indent}", newline)
        return _with_item(text, items, f"{bound}  {spell_mark(bound)}", newline)

    def without_bound(self, text: str, line: int) -> str:
        items = (item for item, _, _ in self._marked_items(text))
        item = next(item for item in items if _line_at(text, item.end_mark.index)[0] + 1 == line)
        _, start, end = _line_at(text, at := item.start_mark.index)
        is_block = text[start:at].strip() == "-"
        text = text[:start] + text[end:] if is_block else text[:at] + text[end:].lstrip(" ")
        pip = self._lists(text)[2]
        if pip is None or pip.value:
            return text
        return re.sub(rf" *- +{_BLOCK_SECTION}(\r\n|\r|\n)|{re.escape(_FLOW_SECTION)}", "", text, count=1)

    def _lists(self, text: str) -> tuple[Any, Any, Any]:
        """The YAML nodes of the dependencies, of the key `pip` among them, and of its value. The last may be None."""
        root: Any = yaml_text.compose(text, self.manifest)
        items = _pair(root, "dependencies")[1]
        if items is None or items.id != "sequence":
            read_environment_file(self.manifest, "noarch")  # it says what is wrong, unless the list is only empty
            return None, None, None
        return items, *next((pair for item in items.value if (pair := _pair(item, "pip"))[0]), (None, None))

    def _marked_items(self, text: str) -> Iterator[tuple[Any, bool, re.Match[str]]]:
        """Each item that a mark follows, with whether it is conda's, and the mark."""
        items, _, pip = self._lists(text)
        for node in (items, pip):
            for item in node.value if node and node.id == "sequence" else ():
                rest = text[item.end_mark.index : _line_at(text, item.end_mark.index)[2]]
                if item.id == "scalar" and (mark := MARK.match(rest.lstrip(", \t"))):
                    yield item, node is items, mark


def _pair(node: Any, name: str) -> tuple[Any, Any]:
    """The nodes of a key and its value in a mapping, or None twice."""
    pairs = node.value if node and node.id == "mapping" else ()
    return next((pair for pair in pairs if pair[0].value.strip().lower() == name), (None, None))


def _line_at(text: str, index: int) -> tuple[int, int, int]:
    """The line that holds a character: its number counted from 0, its start and its end."""
    spans = ((number, *line.span()) for number, line in enumerate(_LINE.finditer(text)))
    return next((span for span in spans if index < span[2]), (-1, index, index))


def _with_item(text: str, items: Any, entry: str, newline: str) -> str:
    """The text with an entry in a list: first in one of flow style, and else on a line after the last string."""
    if items.flow_style:
        at = items.value[0].start_mark.index if items.value else items.end_mark.index - 1
        return text[:at] + entry + text[at:]
    strings = [item for item in items.value if item.id == "scalar"]
    _, start, _ = _line_at(text, items.value[0].start_mark.index)
    dash = re.match(r" *- +", text[start:])
    at = _line_at(text, strings[-1].end_mark.index - 1)[2] if strings else start
    return f"{text[:at]}{dash[0] if dash else ' ' * items.start_mark.column + '- '}{entry}{newline}{text[at:]}"
