"""Follow a package's imports from its top-level modules, without running any of them."""

from __future__ import annotations

import ast
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator

from abisolve.archives.contents import PythonFiles
from abisolve.archives.hints import library_names, opens_libraries
from abisolve.facts import MainImport

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
# The parser warns of escapes that it does not know, and the filter for warnings belongs to the whole process.
_ESCAPE = re.compile(rb"""(\\[\\'"\r\n])|\\""")


def trace(files: PythonFiles) -> MainImport:
    return _Tracer(files).run()


def parse_source(data: bytes) -> ast.Module | None:
    try:
        return ast.parse(_ESCAPE.sub(lambda match: match[1] or b"_", data))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _site_root(path: str) -> str:
    """cmeel wheels hold a site-packages of their own, which a .pth file puts on the path."""
    head, marker, _ = path.rpartition("site-packages/")
    return head + marker


def _imported(node: ast.AST, path: str) -> Iterator[str]:
    """The modules that a statement may import, parents included, as paths without a suffix."""
    base = _site_root(path)
    if isinstance(node, ast.Import):
        dotted = [alias.name for alias in node.names]
    elif isinstance(node, ast.ImportFrom):
        dotted = [f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names]
        if node.level:
            base = "/".join(path.split("/")[: -node.level])
    else:
        return
    for name in dotted:
        module = base
        for part in name.split("."):
            module = posixpath.join(module, part)
            yield module


class _Tracer:
    """A function's body counts as run once a call to its name does. That errs towards "it is loaded"."""

    def __init__(self, files: PythonFiles) -> None:
        self._files = files
        self._paths = files.python_paths()
        self._modules: set[str] = set()
        self._names: set[str] = set()
        self._called: set[str] = set()
        self._uncalled: dict[str, list[tuple[ast.AST, str, bool]]] = defaultdict(list)
        self._pending: list[tuple[ast.AST, str, bool]] = []
        self._plain_imports: dict[str, set[str]] = {}

    def run(self) -> MainImport:
        tops = self._tops()
        self._modules |= tops
        done: set[str] = set()
        while fresh := self._modules - done:
            done |= fresh
            sources = {path: module for module in fresh for path in (f"{module}.py", f"{module}/__init__.py")}
            for path, data in self._files.read_python(path for path in sources if path in self._paths):
                self._enter(sources[path], path, data)
            while self._pending:
                self._visit(*self._pending.pop())

        certain, queue = set(tops), list(tops)
        while queue:
            reached = self._plain_imports.get(queue.pop(), set()) - certain
            certain |= reached
            queue += reached
        # What is left has no Python file: extension modules, and names that are not modules at all.
        native = {module for module in self._modules if module not in self._plain_imports}
        return MainImport(frozenset(native), frozenset(self._names), frozenset(certain & native), frozenset(tops))

    def _tops(self) -> set[str]:
        """The top-level modules. In a namespace, such as `cuda.core`, those that lie nearest the top."""
        by_depth = defaultdict(set)
        for path in self._paths:
            module = path.removesuffix(".py").removesuffix("/__init__")
            parts = module.removeprefix(_site_root(module)).split("/")
            if all(map(str.isidentifier, parts)) and (len(parts) == 1 or path.endswith("/__init__.py")):
                by_depth[len(parts)].add(module)
        return by_depth[min(by_depth, default=0)]

    def _enter(self, module: str, path: str, data: bytes) -> None:
        self._plain_imports[module] = set()
        tree = parse_source(data)
        if tree is None:
            # It may be written for a newer Python. Take everything beside it to be loaded.
            self._names.add(posixpath.join(posixpath.dirname(path), "*.so"))
            return
        self._plain_imports[module] = {name for node in tree.body for name in _imported(node, path)}
        self._pending.append((tree, path, opens_libraries(data.decode("utf-8", "replace"))))

    def _visit(self, node: ast.AST, path: str, loader: bool) -> None:
        children: list[ast.AST] = list(ast.iter_child_nodes(node))
        if isinstance(node, _FUNCTIONS) and node.name not in self._called:
            self._uncalled[node.name].append((node, path, loader))
            children = list(node.decorator_list)
        elif isinstance(node, ast.If) and self._never_at_import(node.test):
            children = list(node.orelse)
        elif isinstance(node, ast.ClassDef):
            # Calling the class runs its constructor.
            for method in node.body:
                if isinstance(method, _FUNCTIONS) and method.name == "__init__":
                    bodies = [(statement, path, loader) for statement in method.body]
                    (self._pending if node.name in self._called else self._uncalled[node.name]).extend(bodies)
        elif isinstance(node, ast.Call):
            self._call(node, path)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            self._names.update(library_names([node.value], path, loader=loader))
        elif isinstance(node, ast.JoinedStr):
            text = "".join(str(part.value) if isinstance(part, ast.Constant) else "{}" for part in node.values)
            self._names.update(library_names([text], path, loader=loader))
        self._modules.update(_imported(node, path))
        self._pending.extend((child, path, loader) for child in children)

    def _call(self, node: ast.Call, path: str) -> None:
        name = getattr(node.func, "id", None) or getattr(node.func, "attr", "")
        if name != "__init__":
            self._called.add(name)
            self._pending.extend(self._uncalled.pop(name, ()))
        if name in ("import_module", "__import__") and node.args:
            target = getattr(node.args[0], "value", None)
            if isinstance(target, str):
                dotted = target.lstrip(".")
                statement = ast.ImportFrom(dotted, [ast.alias("*")], len(target) - len(dotted))
                self._modules.update(_imported(statement, path))

    @staticmethod
    def _never_at_import(test: ast.expr) -> bool:
        if isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq):
            return getattr(test.comparators[0], "value", None) == "__main__"
        return "TYPE_CHECKING" in (getattr(test, "id", None), getattr(test, "attr", None))
