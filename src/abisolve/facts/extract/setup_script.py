"""What a setup.py shows without being run: its imports, and the literal arguments of its `setup()`."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from abisolve.facts.extract.syntax import nodes, parse_source, parse_statements
from abisolve.facts.extract.syntax.imports import IMPORT_STATEMENT, as_import
from abisolve.facts.extract.syntax.nodes import Node

_PLATFORM_TEST = re.compile(rb"sys\.platform|os\.name|platform\.(system|machine)\(")


class SetupScript(NamedTuple):
    """The facts of a setup.py."""

    imports: tuple[str, ...]  # top-level modules
    sure_imports: tuple[str, ...]  # those that no `if`, `try` or function surrounds
    # By keyword: a string, or lists and dictionaries of those. None stands for a value that only running it would give.
    # The whole is None if the call cannot be found, or has `**`.
    arguments: dict[str, Any] | None
    asks_for_platform: bool


def read_setup_script(data: bytes) -> SetupScript:
    block = parse_source(data) or list(parse_statements(data, IMPORT_STATEMENT))
    everything = list(nodes.walk(block))
    # A variable stands for its value if it is bound once, at the top. Any other mention may change a list.
    mentions = Counter(node.name for node in everything if isinstance(node, nodes.Name))
    bound = ((target, node.value) for node in block if isinstance(node, nodes.Assignment) for target in node.targets)
    targets = (target for node in everything if isinstance(node, nodes.Assignment) for target in node.targets)
    bindings = Counter(map(nodes.last_name, targets))
    values = {
        one.name: value
        for one, value in bound
        if isinstance(one, nodes.Name)
        and (bindings[one.name] == 1 if isinstance(value, nodes.Text) else mentions[one.name] == 2)
    }

    def literal(node: Node) -> Any:
        if isinstance(node, nodes.Text):
            return node.value
        if isinstance(node, nodes.Name) and node.name in values:
            value = values[node.name]
            return value.value if isinstance(value, nodes.Text) else literal(values.pop(node.name))
        if isinstance(node, nodes.Collection):
            return list(map(literal, node.parts))
        if node.parts and all(isinstance(part, nodes.Pair) for part in node.parts):
            return {str(literal(pair.parts[0])): literal(pair.parts[-1]) for pair in node.parts}
        return None

    calls = [node for node in everything if isinstance(node, nodes.Call) and node.name == "setup"]
    is_plain = len(calls) == 1 and not calls[0].arguments
    arguments = {key: literal(value) for key, value in calls[0].keywords.items()} if is_plain else None
    return SetupScript(_modules(everything), _modules(block), arguments, bool(_PLATFORM_TEST.search(data)))


def _modules(code: Iterable[Node]) -> tuple[str, ...]:
    imports = (node for node in map(as_import, code) if isinstance(node, nodes.Import))
    names = (name for node in imports for name in ([node.source] if node.source else node.names))
    return tuple(sorted({name.partition(".")[0] for name in names} - {""}))
