"""Whether a class has a member, a function has a parameter, or a file uses a name."""

import re
from typing import NamedTuple

from abisolve.facts.extract.package_contents import Contents
from abisolve.facts.extract.syntax.outline import definition_in, without_prose


class Mention(NamedTuple):
    """Whether a file has a name at some place. None if it has no such place.

    The fact's path is `FILE:member:Class:name`, `FILE:parameter:Class.method:name`, `FILE:import::a.module` or
    `FILE:use::a.name`.
    """

    is_there: bool | None = None


def extract(contents: Contents) -> Mention:
    path, kind, place, name = contents.path.rsplit(":", 3)
    if path not in contents.python_paths():
        return Mention()
    code, name = without_prose(dict(contents.files.read_files([path]))[path]), re.escape(name)
    for part in filter(None, place.split(".")):
        if not (code := definition_in(code, part)):
            return Mention()
    if kind == "parameter":
        code = re.split(r"\)[^()\n]*:[ \t]*\n", code)[0]
    pattern = {
        "member": rf"def\s+{name}\b|\bself\.{name}\s*(?::[^=\n]+)?=[^=]|\n{_indent(code)}{name}\s*[:=]",
        "parameter": rf"[(,]\s*{name}\s*(?:[,:=)]|$)",
        "import": rf"\n[ \t]*(?:from|import)\s(?:[\w., ]*,)?\s*{name}\b",
    }.get(kind, rf"\b{name}\b")
    return Mention(bool(re.search(pattern, code)))


def _indent(block: str) -> str:
    """The white space before each statement in the body of a class."""
    return match[1] if (match := re.search(r":[ \t]*\n+([ \t]+)\S", block)) else ""
