"""The system libraries that a package's Python code opens by name, and without which its import fails.

Only code that runs on every import is followed. What is under a condition, or in a `try` that carries on after a
failure, is optional.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from abisolve.data.project_names import BINDING_PROJECTS
from abisolve.facts.extract.package_contents import Contents
from abisolve.facts.extract.syntax import nodes, parse_source
from abisolve.facts.extract.syntax.conditions import holds_on
from abisolve.facts.extract.syntax.imports import files_of, imported_by, top_level_modules
from abisolve.facts.extract.syntax.nodes import Block, Call, Function, Node, last_name, strings, walk
from abisolve.model.package import Package, SystemName
from abisolve.model.requires_dist import requirements_on

MAX_PYTHON_BYTES = 1 << 20  # about what a wheel holds that is fetched in one request
_MAX_NESTING = 50  # of the calls and `try` statements that are followed
_COMPOUND = (nodes.If, nodes.For, nodes.With, nodes.Class, Function, nodes.Raise)
_OPENERS = ("CDLL", "PyDLL", "WinDLL", "LoadLibrary", "dlopen")
_NAMES_A_LIBRARY = (b"find_library", b".dylib", b".dll", b".so.", b".so'", b'.so"')
# For each system: a library's name, and the file that `find_library` means by a short one.
_NAMES: dict[SystemName, tuple[re.Pattern[str], str]] = {
    "linux": (re.compile(r"lib[\w.+-]+\.so(\.\d+)*"), "lib{}.so"),
    "macos": (re.compile(r"lib[\w.+-]+\.dylib"), "lib{}.dylib"),
    "windows": (re.compile(r"\w[\w.+-]*\.dll"), "{}.dll"),
}
_SHORT_NAME = re.compile(r"(?!lib)[A-Za-z][\w+-]*(\.\d+)*")

_Entry = tuple[tuple[str, ...], tuple[str, ...]]
Entries = Sequence[tuple[Sequence[str], Sequence[str]]]


class OpenedLibraries(NamedTuple):
    """The libraries that `import package` must be able to open.

    Each entry has the names of which one must exist, and the modules that make them needless if they are installed. The
    name `libx.so` stands for any version, as `ctypes.util.find_library("x")` does.
    """

    entries: Entries = ()  # on Linux
    on_macos: Entries = ()
    on_windows: Entries = ()

    def on(self, system: SystemName) -> Entries:
        return {"linux": self.entries, "macos": self.on_macos, "windows": self.on_windows}[system]


def applies(package: Package) -> bool:
    """Whether a package's code is searched: that of a small one, and of one that requires a binding library."""
    listing = package.listing
    return not listing.is_conda and listing.has_python and _is_worth_searching(package, listing.python_bytes)


def _is_worth_searching(package: Package, python_bytes: int) -> bool:
    is_small = python_bytes <= MAX_PYTHON_BYTES
    return is_small or any(requirements_on(package.metadata, project) for project in BINDING_PROJECTS)


def extract(contents: Contents) -> OpenedLibraries:
    """Follow the imports of a package in which anything calls a loader."""
    paths, sizes = contents.python_paths(), contents.files.file_sizes()
    # `applies` goes by the listing, to spare a request. The fact itself depends on the files alone.
    if not _is_worth_searching(contents.package, sum(sizes[path] for path in paths)):
        return OpenedLibraries()
    sources = dict(contents.files.read_files(paths))
    if not any(opener.encode() in source for source in sources.values() for opener in _OPENERS):
        return OpenedLibraries()
    if not any(word in source for source in sources.values() for word in _NAMES_A_LIBRARY):
        return OpenedLibraries()
    trees = _always_imported(sources)
    functions = {node.name: node for tree in trees for node in tree if isinstance(node, Function)}

    def on(system: SystemName) -> Entries:
        return tuple(sorted({entry for tree in trees for entry in _Module(tree, functions, system).opened(tree, 0)}))

    return OpenedLibraries(on("linux"), on("macos"), on("windows"))


def _always_imported(sources: dict[str, bytes]) -> list[Block]:
    """The code of the top-level modules, and of all that they import unconditionally."""
    modules, trees = sorted(top_level_modules(sources)), []
    for module in modules:
        for path in sources.keys() & files_of(module):
            if tree := parse_source(sources[path]):
                trees.append(tree)
                modules += sorted({name for node in tree for name in imported_by(node, path)}.difference(modules))
    return trees


class _Module:
    """One module's code, as it runs on one system. `functions` are those of the whole package, by name."""

    def __init__(self, tree: Block, functions: dict[str, Function], system: SystemName) -> None:
        self._tree, self._functions, self._system = tree, functions, system
        self._entered: set[str] = set()

    @cached_property
    def _assignments(self) -> list[nodes.Assignment]:
        return [node for node in walk(self._tree) if isinstance(node, nodes.Assignment)]

    def opened(self, statements: Block, depth: int) -> Iterator[_Entry]:
        """What some statements must open."""
        for statement in self._on_this_system(statements) if depth < _MAX_NESTING else ():
            if isinstance(statement, nodes.Try):
                yield from self._opened_in_try(statement, depth + 1)
            elif isinstance(statement, nodes.For) and self._raises(statement.otherwise) and _is_search(statement):
                yield from self._one_of([statement])
            elif not isinstance(statement, _COMPOUND):
                for call in _calls(statement):
                    yield from self._opened_by(call, depth + 1)
            elif isinstance(statement, nodes.If) and any(isinstance(node, nodes.Return) for node in walk([statement])):
                return  # the rest may not run

    def _opened_in_try(self, statement: nodes.Try, depth: int) -> Iterator[_Entry]:
        """What the body must open if every failure is raised again, or else a fallback from a failed import."""
        if all(self._raises(handler.body) for handler in statement.handlers):
            yield from self.opened(statement.body, depth)
        elif statement.body and isinstance(first := statement.body[0], nodes.Import) and first.source is None:
            modules = tuple(name.partition(".")[0] for name in first.names)
            for names, unless in self.opened(statement.handlers[0].body, depth):
                yield names, unless + modules

    def _opened_by(self, call: Call, depth: int) -> Iterator[_Entry]:
        """What a call of a loader, or of one of the package's functions, must open."""
        function = self._functions.get(call.name)
        if function is None:
            yield from self._one_of(call.arguments[:1]) if call.name in _OPENERS else ()
        elif any(last_name(value) == "True" for value in call.keywords.values()):
            return  # such as allow_fail=True
        elif _opens(function) and self._fails_if_none_opens(function.body) and (given := self._one_of(call.arguments)):
            yield from given
        elif _opens(function) and self._raises(function.body):
            yield from self._one_of([function])
        elif function.name not in self._entered:
            self._entered.add(function.name)
            yield from self.opened(function.body, depth)

    def _one_of(self, code: Block) -> list[_Entry]:
        """The libraries that some code names, as alternatives. Its variables and helper functions are searched too."""
        variables = {node.name for node in walk(code) if isinstance(node, nodes.Name)}
        values = [
            assignment.value
            for assignment in self._assignments
            if any(isinstance(target, nodes.Name) and target.name in variables for target in assignment.targets)
        ]
        helpers = [self._functions[name] for name in variables & self._functions.keys()]
        # A name that is joined to a folder is that of a file, and not of a system library.
        paths = filter(_is_path, walk([*code, *values]))
        names = set(_library_names(self._system, [*code, *values, *helpers])) - set(_library_names(self._system, paths))
        return [(tuple(sorted(names)), ())] if names else []

    def _on_this_system(self, statements: Block) -> Iterator[Node]:
        """Some statements, with each test of the platform replaced by the branch that the system takes."""
        for statement in statements:
            if isinstance(statement, nodes.If) and (holds := holds_on(self._system, statement.test)) is not None:
                yield from self._on_this_system(statement.body if holds else statement.otherwise)
            else:
                yield statement

    def _raises(self, statements: Block) -> bool:
        """Whether an exception is raised at the end of some statements."""
        return any(isinstance(statement, nodes.Raise) for statement in self._on_this_system(statements))

    def _fails_if_none_opens(self, statements: Block) -> bool:
        """Whether a function that tries several names ends in an error, or in a last attempt that nothing guards."""
        is_last_attempt = any(isinstance(last, nodes.Return) and _opens(last) for last in statements[-1:])
        return is_last_attempt or self._raises(statements)


def _library_names(system: SystemName, code: Iterable[Node]) -> Iterator[str]:
    """The system's library names among some code's strings, and the short names that it gives to `find_library`."""
    pattern, form = _NAMES[system]
    for node in walk(code):
        yield from filter(pattern.fullmatch, strings([node]))
        short: Iterable[Node] = ()
        if isinstance(node, Call) and node.name.endswith("find_library"):
            short = node.arguments
        elif isinstance(node, nodes.For) and any(call.name.endswith("find_library") for call in _calls(node)):
            short = node.iterable.parts if isinstance(node.iterable, nodes.Collection) else ()
        yield from (form.format(name) for name in strings(short) if _SHORT_NAME.fullmatch(name))


def _is_path(node: Node) -> bool:
    is_joined = isinstance(node, Call) and node.name in ("join", "joinpath", "Path", "with_name")
    return is_joined or isinstance(node, nodes.Operation | nodes.Formatted)


def _calls(node: Node) -> Iterator[Call]:
    """The calls in some code, except those in a conditional expression or a lambda."""
    if isinstance(node, Call):
        yield node
    if not isinstance(node, nodes.Conditional):
        for child in node.parts:
            yield from _calls(child)


def _is_search(loop: Node) -> bool:
    return any(call.name in _OPENERS or call.name.endswith("find_library") for call in _calls(loop))


def _opens(node: Node) -> bool:
    return any(call.name in _OPENERS for call in _calls(node))
