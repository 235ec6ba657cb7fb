"""The Python in a Jupyter notebook: its code cells, without what only IPython understands."""

import re
from typing import Any, NamedTuple

from abisolve.model.errors import InputError
from abisolve.util.text import parse_json

_PYTHON_CELL_MAGICS = {"capture", "debug", "memit", "prun", "time", "timeit"}  # the body of any other is not run here
_CELL_MAGIC = re.compile(r"[ \t]*%%(\w*)")
_TIMED = re.compile(r"([ \t]*)%time[ \t]+(?=\w)")
_MAGIC = re.compile(
    r"""(?P<indent>[ \t]*+)
    (?: [%!?]
      | (?P<targets>[\w.,*()\[\] \t]++=)[ \t]*[%!]  # files = !ls
      | [\w.*\[\]]++\?\??[ \t]*(?=\n)  # len?
      | (?:cat|cd|conda|cp|load_ext|ls|mamba|matplotlib|mkdir|mv|pip|rm|run|uv)  # IPython takes these with no %
        [ \t]++(?!(?:and|if|in|is|not|or)\b|[-/]+[= ])[-\w./~"']
    )(?:\\\n|.)*\n""",
    re.VERBOSE,
)
# What decides where a statement ends: a comment, a string, a bracket or a line end. Open triple quotes match alone.
_TOKEN = re.compile(
    r"""\#.* | \\\n | [][(){}\n]
    | (?P<triple>'{3}|"{3})(?:(?:\\[\s\S]|[^\\])*?(?P=triple))?
    | (?P<quote>['"])(?:\\[\s\S]|[^\\\n])*?(?:(?P=quote)|(?=\n))""",
    re.VERBOSE,
)


class Notebook(NamedTuple):
    """A notebook's language, and its code cells by their number among all cells, from 1."""

    language: str
    cells: dict[int, str]


def parse_notebook(text: str, name: str) -> Notebook:
    """A notebook of nbformat 3 or 4. One that names no language is in Python."""
    document = parse_json(text, name, "a notebook")
    try:
        sheets = document.get("worksheets", [document])
        cells = [cell for sheet in sheets for cell in sheet["cells"]]
    except (AttributeError, KeyError, TypeError):
        raise InputError(f"{name} is not a notebook: it has no list of cells") from None
    code = {}
    for number, cell in enumerate(cells, 1):
        try:
            if cell["cell_type"] == "code":
                code[number] = "".join(cell["input" if "input" in cell else "source"])
        except (KeyError, TypeError):
            raise InputError("it lacks a cell_type or a source of text", f"{name}, cell {number}") from None
    metadata = document.get("metadata")
    languages = [_text_at(metadata, "kernelspec", "language"), _text_at(metadata, "language_info", "name")]
    languages += [_text_at(metadata, "language"), *(_text_at(cell, "language") for cell in cells)]  # nbformat 3
    return Notebook(next(filter(None, languages), "python"), code)


def _text_at(value: Any, *keys: str) -> str:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, str) else ""


def plain_python(cell: str) -> str | None:
    """A cell with `pass` for each magic, shell command and request for help. None if it leaves something open."""
    text = re.sub(r"\r\n?", "\n", cell) + "\n"
    if indent := re.match(r"(?:[ \t]*\n)*([ \t]*)", text)[1]:  # type: ignore[index]  # IPython takes this off
        text = re.sub(f"(?m)^{indent}", "", text)
    parts, start = [], 0
    while start < len(text):
        if (whole := _CELL_MAGIC.match(text, start)) and whole[1] not in _PYTHON_CELL_MAGICS:
            break
        if timed := _TIMED.match(text, start):
            parts.append(timed[1])
            start = timed.end()
        elif magic := _MAGIC.match(text, start):
            statement = f"{magic['targets']} None" if magic["targets"] else "pass"
            parts.append(magic["indent"] + statement + "\n" * magic[0].count("\n"))
            start = magic.end()
        elif end := _end_of_statement(text, start):
            parts.append(text[start:end])
            start = end
        else:
            return None
    return "".join(parts)


def _end_of_statement(text: str, start: int) -> int | None:
    """Where a logical line ends. Within it, a line that starts with `%` or `!=` is Python."""
    depth = 0
    for token in _TOKEN.finditer(text, start):
        if token[0] == token["triple"]:
            return None
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if token[0] == "\n" and depth <= 0:
            return token.end()
    return None
