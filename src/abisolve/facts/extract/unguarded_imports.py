"""The extension modules without which some Python module of their package cannot be imported.

`import astropy` does not load `astropy.table._np_utils`, but `import astropy.table` does, with no `try` around it.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

from abisolve.facts.extract.package_contents import Contents
from abisolve.facts.extract.syntax import nodes, parse_source, parse_statements
from abisolve.facts.extract.syntax.conditions import holds_on, is_guard, is_never_true_at_import
from abisolve.facts.extract.syntax.imports import IMPORT_STATEMENT, as_import, imported_by, module_of
from abisolve.facts.extract.syntax.nodes import Block, last_name, walk
from abisolve.model.facts import SharedObject
from abisolve.model.object_names import MODULE_SUFFIXES, basename, module_path
from abisolve.model.package import FORMATS, SystemName
from abisolve.util.caching import cached_method

_NOT_FOR_USERS = re.compile(
    r"(?:^|/)(?:_*(?:tests?|testing|test_?utils?|conftest|examples?|demos?|benchmarks?|setup)"
    r"|_*test_[^/]*|[^/]*_tests?)(?:/|$)"
)
# A line that imports, with the lines that continue it.
_IMPORT_TEXT = re.compile(rb"(?m)^(?=.*import)(?:[^\n(\\]|\\\r?\n?|\([^()]*+\)?)*+")
_COMMENT = re.compile(rb"#.*")
_WORD = re.compile(rb"\w+")
# What a module that does not link or start can raise. Cython's checks raise ValueError, and NumPy's RuntimeError.
_FAILURES = frozenset({"ImportError", "OSError", "ValueError", "RuntimeError"})

# How a statement imports a module:
#   always    whenever the module that holds it is imported, and a failure ends that import
#   optional  under a condition, or in a `try` that carries on
#   later     in a function, with no such `try`
_ImportKind = Literal["always", "optional", "later"]


class UnguardedImports(NamedTuple):
    """The extension modules that a package's Python modules, other than its tests, import with no guard."""

    modules: frozenset[str] = frozenset()  # paths without a suffix, such as `astropy/table/_np_utils`


def extract(contents: Contents) -> UnguardedImports:
    """Search back from each extension module for a Python module that a user would import."""
    package = contents.package
    paths = [path for path in package.listing.objects if path.endswith(MODULE_SUFFIXES)]
    if not paths:
        return UnguardedImports()
    sample = package.object(min(paths, key=lambda path: (contents.files.file_sizes().get(path, 0), path)))
    binary_format = sample.format if isinstance(sample, SharedObject) else None
    graph = _ImportGraph(contents, next((name for name in FORMATS if FORMATS[name] == binary_format), "linux"))
    return UnguardedImports(frozenset(filter(graph.is_needed, map(module_path, paths))))


def _is_for_users(path: str, native: set[str]) -> bool:
    """Whether a file is no test or example. A top-level package with `native` code may have any name."""
    top, _, inside = module_of(path).partition("/")
    return not _NOT_FOR_USERS.search(inside if top in native else module_of(path))


class _ImportGraph:
    """The imports among a package's modules. A file is parsed only if its imports name a module in question."""

    def __init__(self, contents: Contents, system: SystemName) -> None:
        self._system = system
        native = {path.partition("/")[0] for path in contents.package.listing.objects}
        paths = (path for path in contents.python_paths() if _is_for_users(path, native))
        self._sources = dict(contents.files.read_files(paths))
        self._python_modules = set(map(module_of, self._sources))
        self._by_word: dict[bytes, list[str]] = defaultdict(list)
        for path, data in self._sources.items():
            for word in set(_WORD.findall(b" ".join(_IMPORT_TEXT.findall(_COMMENT.sub(b"", data))))):
                self._by_word[word].append(path)

    def is_needed(self, module: str) -> bool:
        """Whether a chain of unguarded imports leads to a module from one that users import."""
        seen, pending = {module}, [module]
        while pending:
            current = pending.pop()
            importers = list(self._importers(current))
            sources = {importer for importer, kind in importers if kind == "always"}
            if self._is_entry_point(current, {kind for _, kind in importers}):
                # It is as much in use as the package around it.
                parent = posixpath.dirname(current)
                if parent not in self._python_modules or "/" not in parent:
                    return True
                sources.add(parent)
            pending += sorted(sources - seen)
            seen |= sources
        return False

    def _is_entry_point(self, module: str, kinds: set[_ImportKind]) -> bool:
        """Whether users may import a Python module directly: it is public, and not optional in its package."""
        if module not in self._python_modules or "/" not in module:
            return module in self._python_modules
        if "optional" in kinds:
            return False
        parent_source = self._sources.get(f"{posixpath.dirname(module)}/__init__.py", b"")
        is_loaded_on_demand = not kinds and b"__getattr__" in parent_source
        return not basename(module).startswith("_") or is_loaded_on_demand

    def _importers(self, module: str) -> Iterator[tuple[str, _ImportKind]]:
        """The modules outside one that import it, and how."""
        for path in self._by_word.get(basename(module).encode(), ()):
            if not path.startswith(f"{module}/"):
                yield from ((module_of(path), kind) for name, kind in self._imports_of(path) if name == module)

    @cached_method
    def _imports_of(self, path: str) -> set[tuple[str, _ImportKind]]:
        data = self._sources[path]
        block = parse_source(data, "import") or list(parse_statements(data, IMPORT_STATEMENT))
        return set(self._in_block(block, path, "always"))

    def _in_block(self, block: Block, path: str, kind: _ImportKind) -> Iterator[tuple[str, _ImportKind]]:
        """The modules that some code imports. `kind` is that of an import which stands directly in it."""
        for node in block:
            if isinstance(statement := as_import(node), nodes.Import):
                modules = list(imported_by(statement, path))
                # To try `a.b.c` does not make `a.b` optional.
                parents = {posixpath.dirname(name) for name in modules if name in self._python_modules}
                yield from ((name, kind) for name in modules if kind != "optional" or name not in parents)
            elif isinstance(node, nodes.Function):
                yield from self._in_block(node.body, path, "later")
            elif isinstance(node, nodes.If):
                holds = False if is_never_true_at_import(node.test) else holds_on(self._system, node.test)
                if holds is None:
                    yield from self._in_one_of([node.body, node.otherwise], path, kind)
                else:
                    yield from self._in_block(node.body if holds else node.otherwise, path, kind)
                    if not is_never_true_at_import(node.test):
                        yield from self._in_block(node.otherwise if holds else node.body, path, "optional")
            elif isinstance(node, nodes.Try):
                # A handler that raises again guards nothing.
                ways = [handler.body for handler in node.handlers if is_guard(handler, _FAILURES)]
                yield from self._in_one_of([[*node.body, *node.otherwise], *ways], path, kind, is_try=True)
                yield from self._in_block(node.final, path, kind)
            elif isinstance(node, nodes.With) and "suppress" in map(last_name, walk(node.managers)):
                yield from self._in_block(node.body, path, "optional")
            elif isinstance(node, nodes.Conditional | nodes.For):
                yield from self._in_one_of([node.parts, ()], path, kind)
            else:
                yield from self._in_block(node.parts, path, kind)

    def _in_one_of(
        self, branches: list[Block], path: str, kind: _ImportKind, *, is_try: bool = False
    ) -> Iterator[tuple[str, _ImportKind]]:
        """The imports of branches of which one runs. A name that all of them import is not optional.

        SWIG writes `from . import _core` in one branch and `import _core` in the other.
        """
        found = [set(self._in_block(branch, path, kind)) for branch in branches]
        names = [{basename(name) for name, found_kind in imports if found_kind == kind} for imports in found]
        in_all = set.intersection(*names)
        for name, found_kind in set.union(*found):
            is_guarded = found_kind == kind and basename(name) not in in_all and (is_try or kind == "always")
            yield name, "optional" if is_guarded else found_kind
