"""YAML, with errors that name the line."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from abisolve.errors import InputError
from abisolve.formats.text import read_text

# Every scalar stays a string, so that 3.10 is not 3.1.
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def read_yaml(path: Path) -> Any:
    with _parsing(path):
        return yaml.load(read_text(path), _LOADER)


def compose(text: str, path: Path) -> yaml.Node | None:
    """The document's nodes, which know their lines."""
    with _parsing(path):
        node: yaml.Node | None = yaml.compose(text, yaml.BaseLoader)
        return node


@contextmanager
def _parsing(path: Path) -> Iterator[None]:
    try:
        yield
    except yaml.YAMLError as error:
        # Its own message quotes the line, which may hold a password.
        mark, cause = (
            getattr(error, "problem_mark", None),
            getattr(error, "problem", None) or "it has a control character",
        )
        raise InputError(f"it is not valid YAML: {cause}", f"{path}:{mark.line + 1}" if mark else str(path)) from None
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply") from error
