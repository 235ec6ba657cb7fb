"""A prebuilt wheel in uv's manifest: its source, and the two lines that go with that.

uv applies a source only to a project that the manifest names, so a bare constraint names it. And uv locks the sdist for
all other systems, which it would build for its metadata unless `dependency-metadata` stated that.
"""

import re

from abisolve.managers.marks import spell_mark
from abisolve.managers.toml_text import TomlText
from abisolve.model.bounds import Bound
from abisolve.model.filenames import normal_name

SOURCES = ("tool", "uv", "sources")
_CONSTRAINTS = ("tool", "uv", "constraint-dependencies")
_METADATA = ("tool", "uv", "dependency-metadata")
_COMMENT = "# abisolve: goes with the source of {}"  # users store it
_LOCAL_VERSION = re.compile(r"(?<=\d)\+[\w.]+")


def add_source(toml: TomlText, bound: Bound) -> None:
    """Write a wheel as a source."""
    comment = _COMMENT.format(bound.name)
    if bound.name not in (toml.value(_CONSTRAINTS) or ()):
        toml.add_item(_CONSTRAINTS, bound.name, comment)
    if stated_requirements(toml, bound.name) is None:
        # The wheel may ask for one build of torch, which other systems do not have.
        entry = {"name": bound.name, "requires-dist": [_LOCAL_VERSION.sub("", text) for text in bound.requires]}
        if any(statement.table == _METADATA for statement in toml.statements()):
            toml.add_table(_METADATA, entry, comment)
        else:
            toml.add_item(_METADATA, entry, comment)
    source = {"url": bound.url} | ({"marker": bound.marker} if bound.marker else {})
    toml.add_item((*SOURCES, bound.name), source, spell_mark(bound))


def stated_requirements(toml: TomlText, name: str) -> tuple[str, ...] | None:
    """What `dependency-metadata` says that a project requires. None if it does not speak of it."""
    entries = (entry for entry in toml.value(_METADATA) or () if normal_name(str(entry.get("name"))) == name)
    return next((tuple(entry.get("requires-dist", ())) for entry in entries), None)


def remove_companions(toml: TomlText, name: str) -> None:
    """Remove the lines that went with a project's source."""
    comment = _COMMENT.format(name)
    for number in reversed([at for at, line in enumerate(toml.lines) if line.rstrip().endswith(comment)]):
        if toml.lines[number].startswith("[["):
            toml.remove_table(number)
        elif not toml.lines[number].lstrip().startswith("#"):
            toml.remove_lines(number, number + 1)
    for path in (_CONSTRAINTS, _METADATA):
        if any(statement.path == path and statement.key for statement in toml.statements()):
            toml.tidy_array(path, keep_empty=False)
    toml.remove_if_empty(SOURCES[:-1])
