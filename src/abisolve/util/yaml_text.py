"""YAML, with errors that name the line."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from abisolve.model.errors import InputError

# Every scalar stays a string, so that 3.10 is not 3.1.
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


class Inline(NamedTuple):
    """A list or a map that is written on one line."""

    value: object


class _Dumper(yaml.SafeDumper):
    """Quotes every string but the keys of blocks, so that no reader takes 1e3 or 3.10 for a number."""

    def represent_data(self, data: Any) -> yaml.Node:
        if isinstance(data, Inline):
            one_line = yaml.representer.SafeRepresenter('"', default_flow_style=True, sort_keys=False)
            return one_line.represent_data(data.value)
        node = super().represent_data(data)
        if isinstance(node, yaml.ScalarNode) and isinstance(data, str):
            node.style = '"'
        if isinstance(node, yaml.MappingNode):
            for key, _ in node.value:
                key.style = None
        return node


def yaml_lines(value: object) -> list[str]:
    """A value as lines of YAML, with its keys in their order."""
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, width=1 << 20).splitlines()


def parse_yaml(text: str, path: Path) -> Any:
    root = compose(text, path, _LOADER)
    with _parsing(path):
        return root and yaml.constructor.BaseConstructor().construct_document(root)


def compose(text: str, path: Path, loader: Any = yaml.BaseLoader) -> yaml.Node | None:
    """The nodes of a file's one document, which know their lines."""
    text = text.replace("\xa0", " ")  # text pasted from a web page has no-break spaces
    with _parsing(path):
        documents: list[yaml.Node] = [root for root in yaml.compose_all(text, loader) if not is_empty(root)]
    if len(documents) > 1:
        raise InputError("a second YAML document starts here; join it to the first", place_of(documents[1], path))
    if not documents:
        return None
    _check_nothing_is_lost(documents[0], path)
    return documents[0]


def place_of(node: Any, path: Path) -> str:
    """Where a node is, as `path:line`."""
    return f"{path}:{node.start_mark.line + 1}"


def is_empty(node: Any) -> bool:
    """Whether a node is null, an empty string or an empty collection."""
    return node.value in ("", "~", "null", [])


def _check_nothing_is_lost(root: yaml.Node, path: Path) -> None:
    """Refuse what PyYAML would drop in silence: a tag, and all but the last value of a repeated key."""
    nodes, seen = [root], set()
    for node in nodes:
        if node in seen:  # through an alias
            continue
        seen.add(node)
        if node.tag.startswith("!"):
            raise InputError(f"abisolve does not read the YAML tag {node.tag}", place_of(node, path))
        if isinstance(node, yaml.SequenceNode):
            nodes += node.value
        elif isinstance(node, yaml.MappingNode):
            lines: dict[str, int] = {}
            for key, value in node.value:
                if not isinstance(key, yaml.ScalarNode):
                    raise InputError("expected one name here", place_of(key, path))
                if key.value in lines:
                    message = f"`{key.value}:` is already on line {lines[key.value]}; join the two"
                    raise InputError(message, place_of(key, path))
                lines[key.value] = key.start_mark.line + 1
                nodes.append(value)


@contextmanager
def _parsing(path: Path) -> Iterator[None]:
    """Turn PyYAML's errors into InputError."""
    try:
        yield
    except yaml.YAMLError as error:
        # PyYAML's message quotes the line, which may hold a password.
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or "it has a control character"
        raise InputError(f"it is not valid YAML: {cause}", f"{path}:{mark.line + 1}" if mark else str(path)) from None
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply") from error
