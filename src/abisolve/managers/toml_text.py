"""A user's TOML file as text, changed line by line so that every other byte stays.

tomlkit would part a comment from the table below it when it adds a table, and end its new lines with LF alone. Here
tomli says where each statement ends, and that an edit means what it should.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import tomli

from abisolve.managers.saved_text import SavedText
from abisolve.model.errors import InputError
from abisolve.util.script_metadata import is_script, script_block, uncommented
from abisolve.util.text import parse_toml

Keys = tuple[str, ...]
_NAME = r"""(?:[\w-]+|"(?:[^"\\]|\\.)*"|'[^']*')"""
_KEY = re.compile(rf"\s*{_NAME}(?:\s*\.\s*{_NAME})*")
_USUAL_INDENT = "    "


class Statement(NamedTuple):
    """A table's header, or a key with its value."""

    table: Keys
    key: Keys  # within the table; empty for its header
    start: int  # lines, counted from 0
    end: int

    @property
    def path(self) -> Keys:
        return *self.table, *self.key

    def holds(self, path: Keys) -> bool:
        """Whether a path lies in its value."""
        return bool(self.key) and path[: len(self.path)] == self.path


def quoted(text: str) -> str:
    """A text as a TOML string."""
    return json.dumps(text, ensure_ascii=False)


def inline(value: Any) -> str:
    """A string, or an array or a table of such values, on one line of TOML."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_spelt((key,))} = {inline(item)}" for key, item in value.items()) + " }"
    return f"[{', '.join(map(inline, value))}]" if isinstance(value, list) else quoted(value)


class TomlText:
    """The lines of a TOML file, or of the TOML in a script's comment. Each keeps its line ending."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = file = SavedText(path)
        if file.encoding != "utf-8":
            raise InputError(f"{path} is not in UTF-8, as TOML must be; save it so")
        text, self._newline = file.text, file.newline
        self._around: tuple[str, list[str], str] | None = None
        if is_script(path):
            self._around = before, lines, _ = script_block(text, path)
            text = "#\n" * before.count("\n") + "".join(map(uncommented, lines))  # each line keeps its number
        self._set(text)

    @property
    def lines(self) -> list[str]:
        return re.findall(r"[^\n]*\n", self._text)

    def save(self) -> None:
        """Write the file, if it has changed."""
        text = self._text
        if self._around:
            before, lines, after = self._around
            spelt = {uncommented(line): line for line in lines}
            toml = self.lines[before.count("\n") :]
            block = (spelt.get(line, f"# {line}" if line.strip() else f"#{line}") for line in toml)
            text = "".join([before, *block, after])
        self._file.save(text)

    def value(self, path: Keys) -> Any:
        """The value under some keys, or None."""
        found: Any = self.document
        for key in path:
            found = found.get(key) if isinstance(found, dict) else None
        return found

    def statements(self) -> list[Statement]:
        """Every header and key, in order. A statement is the shortest run of lines that is TOML by itself."""
        lines, found, start = self.lines, [], 0
        table: Keys = ()
        for end in range(1, len(lines) + 1):
            text = "".join(lines[start:end])
            if (parsed := _parsed(text)) is None:
                continue
            if text.lstrip().startswith("["):
                table = _only_path(parsed)
                found.append(Statement(table, (), start, end))
            elif key := parsed and _KEY.match(text):
                found.append(Statement(table, _only_path(tomli.loads(f"{key[0]} = 0")), start, end))
            start = end
        return found

    def add_item(self, path: Keys, item: str | dict[str, Any], comment: str) -> None:
        """Put a string or a table into an array, on a new line with a comment. The array is made if need be."""
        entry = f"{inline(item)},  {comment}{self._newline}"
        if self.value(path) is None:
            self.add_key(path, f"[{self._newline}{_USUAL_INDENT}{entry}]")
            return
        if (statement := self._holding(path)).path != path:
            raise self._cannot_edit(path)
        self._choose(path, self._with_item(statement, entry), lambda items: _is_added(items, item, self.value(path)))

    def add_table(self, path: Keys, table: dict[str, Any], comment: str) -> None:
        """Add a `[[table]]` after the last of its name."""
        lines, end = self.lines, max(statement.end for statement in self.statements() if statement.table == path)
        block = ["", f"[[{_spelt(path)}]]  {comment}", *(f"{key} = {inline(value)}" for key, value in table.items())]
        text = "".join([*lines[:end], *(line + self._newline for line in block), *lines[end:]])
        self._choose(path, [text], lambda tables: _is_added(tables, table, self.value(path)))

    def remove_table(self, start: int) -> None:
        """Undo `add_table`, given the line of the header."""
        later = (statement for statement in self.statements() if statement.start > start)
        end = max((statement.end for statement in takewhile(lambda found: found.key, later)), default=start + 1)
        self.remove_lines(start - 1 if start and not self.lines[start - 1].strip() else start, end)

    def add_key(self, path: Keys, value: str, comment: str = "") -> None:
        """Add a key. `value` is in TOML's syntax."""
        if self.value(path) is not None:
            raise InputError(f"abisolve would set {'.'.join(path)}, which you have set yourself", str(self.path))
        tail = f" = {value}{f'  {comment}' if comment else ''}{self._newline}"
        meant = tomli.loads(f"key{tail}")["key"]
        self._choose(path, self._with_key(path, tail), lambda found: found == meant)

    def add_name(self, path: Keys, name: str) -> None:
        """Put a string first in an array that stays on its line. The array may be new, in an inline table too."""
        before, text = self.value(path), quoted(name)
        if before is None and not any(statement.holds(path) for statement in self.statements()):
            self.add_key(path, f"[{text}]")
            return
        pair = f"{_spelt(path[-1:])} = [{text}]"
        spellings = {"[": [f"[{text}, ", f"[{text}"], "{": [f"{{ {pair},", f"{{ {pair} "]}
        texts = self._replaced(self._holding(path), spellings)
        self._choose(path, texts, lambda found: found == [name, *(before or ())])

    def remove_name(self, path: Keys, name: str) -> None:
        """Undo `add_name`. The key goes too if nothing is left of its array."""
        rest, text = [item for item in self.value(path) if item != name], quoted(name)
        statement, pair = self._holding(path), f"{_spelt(path[-1:])} = [{text}]"
        if not rest and statement.path == path:
            self.remove_key(path)
            return
        spellings = (f" {pair},", f" {pair} ", f"{text}, ", f"{text},", f", {text}", text)
        texts = self._replaced(statement, dict.fromkeys(spellings, ("",)))
        self._choose(path, texts, lambda found: (found or []) == rest)

    def remove_key(self, path: Keys) -> None:
        """Remove a key unless it is within an inline table."""
        if (statement := self._holding(path)).path == path:
            self.remove_lines(statement.start, statement.end)

    def remove_lines(self, start: int, end: int) -> None:
        """Remove whole lines: a key, or an item of an array."""
        lines = self.lines
        self._set("".join([*lines[:start], *lines[end:]]))

    def tidy_array(self, path: Keys, keep_empty: bool) -> None:
        """After a removal, close an array that `add_item` had opened up, or remove it if it is empty."""
        lines, statement = self.lines, self._holding(path)
        head, *rest = lines[statement.start : statement.end]
        if len(rest) != 1 or not rest[0].lstrip().startswith("]") or not head.rstrip().endswith((",", "[")):
            return
        joined = head.rstrip().removesuffix(",") + rest[0].lstrip()
        if not (self.value(path) or keep_empty or "#" in joined or statement.path != path):
            self.remove_lines(statement.start, statement.end)
        elif _parsed(text := "".join([*lines[: statement.start], joined, *lines[statement.end :]])) == self.document:
            self._set(text)

    def remove_if_empty(self, table: Keys) -> None:
        """Remove the header of a table that has neither keys nor comments, with the blank line above it."""
        lines, statements = self.lines, self.statements()
        header = next((statement for statement in statements if statement.path == table and not statement.key), None)
        if header is None or any(statement.table == table and statement.key for statement in statements):
            return
        if "#" not in lines[header.start] and not "".join(lines[header.end : header.end + 1]).strip():
            is_spaced = header.start and not lines[header.start - 1].strip()
            self.remove_lines(header.start - 1 if is_spaced else header.start, header.end)

    def _set(self, text: str) -> None:
        self._text, self.document = text, parse_toml(text, self.path)

    def _holding(self, path: Keys) -> Statement:
        """The statement in whose value a path lies."""
        for statement in self.statements():
            if statement.holds(path):
                return statement
        raise self._cannot_edit(path)

    def _choose(self, path: Keys, texts: Iterable[str], is_meant: Callable[[Any], bool]) -> None:
        """Take the first of these texts in which the value at a path is as meant, and all else is as it was."""
        others = _split(self.document, path)[1]
        for text in texts:
            if (document := _parsed(text)) is not None:
                value, rest = _split(document, path)
                if rest == others and is_meant(value):
                    self._set(text)
                    return
        raise self._cannot_edit(path)

    def _cannot_edit(self, path: Keys) -> InputError:
        advice = f"write [{'.'.join(path[:-1])}] as a table of its own, with {path[-1]} as the tool documents it"
        return InputError(f"abisolve cannot edit {'.'.join(path)} as it is written; {advice}", str(self.path))

    def _with_item(self, statement: Statement, entry: str) -> Iterator[str]:
        """Ways to put a line into an array: last, or first if the last lacks its comma, or by opening the array up."""
        lines, newline = self.lines, self._newline
        inner = (line for line in lines[statement.start + 1 : statement.end] if line.lstrip().startswith(tuple("'\"{")))
        entry = next((line[: -len(line.lstrip())] for line in inner), _USUAL_INDENT) + entry
        if statement.end - statement.start > 1:
            for at in (statement.end - 1, statement.start + 1):
                yield "".join([*lines[:at], entry, *lines[at:]])
        yield from self._replaced(statement, {"]": [f",{newline}{entry}]", f"{newline}{entry}]"]})

    def _with_key(self, path: Keys, tail: str) -> Iterator[str]:
        """Ways to add a key: after the last of its table, in a new table near its like, or as a dotted key."""
        lines, statements, table = self.lines, self.statements(), path[:-1]

        def shared(statement: Statement) -> int:
            return max(size for size in range(len(table) + 1) if statement.path[:size] == table[:size])

        def inserted(at: int, text: str) -> str:
            return "".join([*lines[:at], text, *lines[at:]])

        for statement in reversed(statements):
            if statement.table == table:
                yield inserted(statement.end, _spelt(path[-1:]) + tail)
        section = f"{self._newline}[{_spelt(table)}]{self._newline}{_spelt(path[-1:])}{tail}"
        # A table ends at a blank line. Comments after that belong to the next one.
        ends = [statement for statement, after in pairwise(statements) if not after.key]
        nearest = max(statements[-1:] + ends[::-1], key=shared, default=None)
        if nearest and nearest in ends and not lines[nearest.end].strip():
            yield inserted(nearest.end, section)
        yield inserted(len(lines), section)
        for statement in reversed(statements):
            if statement.key and table[: len(statement.table)] == statement.table:
                yield inserted(statement.end, _spelt(path[len(statement.table) :]) + tail)

    def _replaced(self, statement: Statement, spellings: dict[str, Any]) -> Iterator[str]:
        """The text with one occurrence, within a statement, of one of the keys replaced by one of its values."""
        lines = self.lines
        start, end = (len("".join(lines[:at])) for at in (statement.start, statement.end))
        for old, choices in spellings.items():
            for match in re.finditer(re.escape(old), self._text[start:end]):
                for new in choices:
                    yield self._text[: start + match.start()] + new + self._text[start + match.end() :]


def _parsed(text: str) -> dict[str, Any] | None:
    try:
        return tomli.loads(text)
    except tomli.TOMLDecodeError:
        return None


def _only_path(document: Any) -> Keys:
    """The keys that lead into a document of one statement."""
    keys = []
    while isinstance(document, dict) and document:
        ((key, document),) = document.items()
        keys.append(key)
    return tuple(keys)


def _spelt(keys: Keys) -> str:
    return ".".join(key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else quoted(key) for key in keys)


def _split(document: dict[str, Any], path: Keys) -> tuple[Any, dict[str, Any]]:
    """The value at a path, and the document without it and without the tables that this leaves empty."""
    tables = [deepcopy(document)]
    for key in path[:-1]:
        if not isinstance(inner := tables[-1].get(key), dict):
            break
        tables.append(inner)
    value = tables[-1].pop(path[-1], None) if len(tables) == len(path) else None
    for depth in range(len(tables) - 1, 0, -1):
        if not tables[depth]:
            del tables[depth - 1][path[depth - 1]]
    return value, tables[0]


def _is_added(items: Any, item: object, before: Any) -> bool:
    """Whether an array is another with one more item, anywhere in it."""
    if not (isinstance(items, list) and isinstance(before, list)):
        return False
    return any(items == [*before[:at], item, *before[at:]] for at in range(len(before) + 1))
