"""Follow a package's imports from its top-level modules, without running any of them."""

import posixpath
import re
from collections import defaultdict
from typing import NamedTuple

from abisolve.facts.extract.code_hints import library_names, opens_libraries, strings_in
from abisolve.facts.extract.package_contents import Contents
from abisolve.facts.extract.syntax import nodes, parse_source, parse_statements
from abisolve.facts.extract.syntax.conditions import is_never_true_at_import
from abisolve.facts.extract.syntax.imports import IMPORT_STATEMENT, as_import, files_of, imported_by, top_level_modules
from abisolve.facts.extract.syntax.nodes import Node
from abisolve.model.object_names import OBJECT_SUFFIXES, has_object_suffix
from abisolve.util.graphs import reachable

_Code = tuple[Node, str, bool]  # a node, its file, and whether that file calls a loader such as ctypes


class MainImport(NamedTuple):
    """What `import package` reaches."""

    modules: frozenset[str] = frozenset()  # paths without a suffix, such as `torch/_C`
    names: frozenset[str] = frozenset()  # as in CodeHints
    certain: frozenset[str] = frozenset()  # the modules that it imports outside any `try`, `if` or function
    tops: frozenset[str] = frozenset()  # the top-level modules, from which the trace starts


def extract(contents: Contents) -> MainImport:
    """Trace what importing a package's top-level modules reaches."""
    return _Tracer(contents).run()


class _Tracer:
    """Walks the code that runs at import.

    A function's body counts as run once a call to its name does. So it may find too much, and seldom too little.
    """

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._oversized = contents.oversized_paths()
        self._paths = {*contents.python_paths(), *self._oversized}
        self._modules: set[str] = set()
        self._names: set[str] = set()
        self._called: set[str] = set()
        self._uncalled: dict[str, list[_Code]] = defaultdict(list)  # by the name whose call would run it
        self._pending: list[_Code] = []
        self._unconditional_imports: dict[str, set[str]] = {}

    def run(self) -> MainImport:
        tops = top_level_modules(self._paths)
        self._modules |= tops
        done: set[str] = set()
        while fresh := self._modules - done:
            done |= fresh
            sources = {path: module for module in fresh for path in files_of(module)}
            for path in sources.keys() & self._oversized:
                self._unconditional_imports[sources[path]] = set()
                self._names |= self._contents.object_names()
            for path, data in self._contents.files.read_files((sources.keys() & self._paths) - self._oversized):
                self._enter(sources[path], path, data)
            while self._pending:
                self._visit(*self._pending.pop())

        certain = reachable(tops, self._unconditional_imports)
        # What is left has no Python file: extension modules, and names that are not modules at all.
        native = {module for module in self._modules if module not in self._unconditional_imports}
        return MainImport(frozenset(native), frozenset(self._names), frozenset(certain & native), frozenset(tops))

    def _enter(self, module: str, path: str, data: bytes) -> None:
        """Note a module's unconditional imports, and queue its code."""
        text, tree = data.decode("utf-8", "replace"), parse_source(data)
        statements = tree if tree is not None else parse_statements(data, IMPORT_STATEMENT)
        self._unconditional_imports[module] = {name for node in statements for name in imported_by(node, path)}
        if tree is not None:
            self._pending.append((Node(tree), path, opens_libraries(text)))
        else:
            self._modules |= self._unconditional_imports[module]
            self._search(path, text)

    def _search(self, path: str, text: str) -> None:
        """For a file that cannot be parsed: count all that it names, and each object beside it, as loaded."""
        words = {match[0] for match in re.finditer(r"\w+", text)}
        for other in self._contents.files.file_sizes():
            folder, name = posixpath.split(other.removesuffix("/__init__.py"))
            if (stem := name.partition(".")[0]) in words and (other.endswith(".py") or has_object_suffix(name)):
                self._modules.add(posixpath.join(folder, stem))
        for word in words:
            self._mark_called(word)
        self._names.update(library_names(strings_in(text), path, loader=opens_libraries(text)))
        self._names.update(posixpath.join(posixpath.dirname(path), f"*{suffix}") for suffix in OBJECT_SUFFIXES)

    def _mark_called(self, name: str) -> None:
        if name != "__init__":
            self._called.add(name)
            self._pending.extend(self._uncalled.pop(name, ()))

    def _visit(self, node: Node, path: str, loader: bool) -> None:
        """Note what one node imports, calls or names, and queue those of its parts that run."""
        parts = None
        if isinstance(node, nodes.Text | nodes.Formatted):
            text = node.value if isinstance(node, nodes.Text) else node.template
            self._names.update(library_names([text], path, loader=loader))
        elif isinstance(node, nodes.Call | nodes.Import):
            self._modules.update(imported_by(as_import(node), path))
            if isinstance(node, nodes.Call):
                self._mark_called(node.name)
        elif isinstance(node, nodes.Function) and node.name not in self._called:
            self._uncalled[node.name].append((node, path, loader))
            parts = node.decorators
        elif isinstance(node, nodes.If) and is_never_true_at_import(node.test):
            parts = node.otherwise
        elif isinstance(node, nodes.Class):
            # Calling the class runs its constructor.
            for method in node.body:
                if isinstance(method, nodes.Function) and method.name == "__init__":
                    bodies = [(statement, path, loader) for statement in method.body]
                    (self._pending if node.name in self._called else self._uncalled[node.name]).extend(bodies)
        self._pending.extend((part, path, loader) for part in (node.parts if parts is None else parts))
