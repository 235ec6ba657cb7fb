"""Which modules a package has, and which ones a statement imports. A module is a path with no suffix: `torch/_C`."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator

from abisolve.facts.extract.syntax import nodes
from abisolve.facts.extract.syntax.nodes import Node

IMPORT_STATEMENT = rb"^(?:import|from)\s"  # a pattern for `parse_statements`


def module_of(path: str) -> str:
    """The module that a Python file is."""
    return path.removesuffix(".py").removesuffix("/__init__")


def files_of(module: str) -> tuple[str, str]:
    """The Python files that a module could be, in the order in which Python looks for them."""
    return f"{module}/__init__.py", f"{module}.py"


def top_level_modules(paths: Iterable[str]) -> set[str]:
    """The top-level modules. In a namespace, such as `cuda.core`, those that lie nearest the top."""
    by_depth = defaultdict(set)
    for path in paths:
        module = module_of(path)
        parts = module.removeprefix(_site_root(module)).split("/")
        if all(map(str.isidentifier, parts)) and (len(parts) == 1 or path.endswith("/__init__.py")):
            by_depth[len(parts)].add(module)
    return by_depth[min(by_depth, default=0)]


def _site_root(path: str) -> str:
    """The folder from which a file's absolute imports start, which is nearly always empty.

    cmeel wheels hold a nested site-packages, which a .pth file puts on the path.
    """
    head, marker, _ = path.rpartition("site-packages/")
    return head + marker


def imported_by(node: Node, path: str) -> Iterator[str]:
    """The modules that a statement may import, parents included."""
    if not isinstance(node, nodes.Import):
        return
    source = (node.source or "").lstrip(".")
    level = len(node.source or "") - len(source)
    for name in node.names:
        module = "/".join(path.split("/")[:-level]) if level else _site_root(path)
        for part in f"{source}.{name}".lstrip(".").split("."):
            module = posixpath.join(module, part)
            yield module


def absolute(source: str, path: str) -> str:
    """The dotted name of the module that `from source import ...` names, in the file at a path."""
    name = source.lstrip(".")
    package = path.split("/")[: len(name) - len(source)] if name != source else []
    return ".".join([*package, name] if name else package)


def bound_by(node: nodes.Import, path: str) -> Iterator[tuple[str, str]]:
    """Each variable that a statement binds, with what it stands for: `a.b` for a module, `a.b:c` for a name in one."""
    source = None if node.source is None else absolute(node.source, path)
    for name, alias in zip(node.names, node.aliases, strict=True):
        if source is not None:
            yield alias or name, f"{source}:{name}"
        else:
            yield (alias, name) if alias else (name.partition(".")[0],) * 2


def as_import(node: Node) -> Node:
    """The statement that a call such as `importlib.import_module("a.b")` stands for. Any other node is itself."""
    match node:
        case nodes.Call(name="import_module" | "__import__", arguments=[nodes.Text(value=target), *_]):
            return nodes.Import(target, ["*"])
    return node
