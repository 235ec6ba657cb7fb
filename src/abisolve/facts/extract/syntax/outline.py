"""Cut Python code down by text search, so that only the statements of interest have to be parsed.

A scientific stack has 70 MB of code, and nine tenths of it are docstrings, comments and the bodies of functions.
"""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache

from abisolve.facts.extract.syntax import nodes

_SHORT_STRING = r"""(?:"(?!"")(?:[^"\\\n]++|\\.)*+"?|'(?!'')(?:[^'\\\n]++|\\.)*+'?)"""
# Code, with the first two quotes of a long string; then the rest of that string, or a comment.
_CODE_AND_PROSE = re.compile(
    rf"""(?s)((?:[^"'#]++|{_SHORT_STRING})*+(?:""|'')?)"""
    r"""(?:\#[^\n]*+|"(?:[^"]++|(?<=[^\\]\\)"|"(?!""))*+(?:\"{3})?|'(?:[^'\\]++|\\.|'(?!''))*+(?:'{3})?|\Z)"""
)
# A line break inside brackets, as far as the characters around it show.
_UNFINISHED = r"[(\[{,\\+%|&=-]\n"
_CONTINUES = rf"(?<={_UNFINISHED})|(?=[ \t]*+[)\]}}+%|&])"
_BLOCK = rf"[^\n]*+(?:\n(?:\1[ \t]|(?=[ \t]*+\n)|{_CONTINUES})[^\n]*+)*+"
_FUNCTION = re.compile(rf"\n([ \t]*+)(?:async[ \t]++)?def[ \t]++(\w++){_BLOCK}")
_DEFINITION = re.compile(rf"\n([ \t]*+)(?:async[ \t]++)?(?:def|class)[ \t]++(\w++){_BLOCK}")
_NEXT_STATEMENT = re.compile(rf"\n(?<!{_UNFINISHED})(?=[^\s)\]}}+%|&])(?!(?:else|elif|except|finally)\b)")
_NAMES = r"(\([^()]*+\)|(?:[^\n;\\]++|\\\n)++)"
_IMPORT = rf"(?:from(?:[ \t]|\\\n)*+([\w.]++)(?:[ \t]|\\\n)*+)?import\b[ \t]*+{_NAMES}"
IMPORT_LINE = re.compile(rf"\n[ \t]*+{_IMPORT}")
_ONLY_IMPORT = re.compile(rf"{_IMPORT}\s*+")
_IMPORTED_NAME = re.compile(r"([\w.*]+)(?:[\s\\]+as[\s\\]+(\w+))?")

# Takes a definition's name and its text, and gives the text that stands in its place. None leaves only the name.
Shortener = Callable[[str, str], str | None]


def without_prose(data: bytes) -> str:
    """Code without its comments, and with each string in triple quotes emptied. It starts with a line break."""
    text = data.decode("utf-8-sig", "replace").replace("\r\n", "\n").replace("\r", "\n").replace("\f", "")
    return "\n" + "".join([code.rstrip(" \t") for code in _CODE_AND_PROSE.findall(text)]) + "\n"


def without_bodies(code: str, shorten: Shortener, *, of_classes: bool = False) -> str:
    """Code from `without_prose`, with its functions emptied or shortened. With `of_classes`, its classes are too."""

    def replace(match: re.Match[str]) -> str:
        return shorten(match[2], match[0]) or f"\n{match[1]}def {match[2]}():0"

    return (_DEFINITION if of_classes else _FUNCTION).sub(replace, code)


def definition_in(code: str, name: str) -> str:
    """The text of the least indented class or function of a name, or nothing. Of overloads, it is the last."""
    found = re.finditer(rf"\n([ \t]*+)(?:async[ \t]++)?(?:def|class)[ \t]++{re.escape(name)}\b{_BLOCK}", code)
    return min(reversed([match[0] for match in found]), key=lambda text: len(text) - len(text.lstrip()), default="")


def top_level_statements(code: str) -> Iterator[str]:
    """The text of each statement that starts at the margin. A decorator stays with what it decorates."""
    decorators = ""
    for text in _NEXT_STATEMENT.split(code):
        if text.startswith("@"):
            decorators += text + "\n"
        else:
            yield decorators + text
            decorators = ""


def imports_in(code: str) -> list[nodes.Import]:
    """The import statements that start a line, at any depth."""
    return [_import(*found) for found in IMPORT_LINE.findall(code)]


def as_lone_import(statement: str) -> nodes.Import | None:
    """The node of a statement that is one import and nothing else. Most are, and this spares them the parser."""
    match = _ONLY_IMPORT.fullmatch(statement)
    return _import(match[1] or "", match[2]) if match else None


@lru_cache(maxsize=4096)
def _import(source: str, listed: str) -> nodes.Import:
    pairs = _IMPORTED_NAME.findall(listed)
    return nodes.Import(source or None, [name for name, _ in pairs], [alias for _, alias in pairs])
