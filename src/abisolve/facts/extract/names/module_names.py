"""The names that one module has. In doubt a name is included, or the module is called open."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple
from weakref import WeakKeyDictionary

from abisolve.facts.extract.names.lazy_names import LazyNames, Openness, Table
from abisolve.facts.extract.names.namespace_writes import NamespaceWrites
from abisolve.facts.extract.package_contents import Contents, Files
from abisolve.facts.extract.syntax import nodes, outline, parse_source
from abisolve.facts.extract.syntax.conditions import is_never_true_at_import
from abisolve.facts.extract.syntax.imports import absolute, bound_by, module_of
from abisolve.facts.extract.syntax.nodes import Block, Node
from abisolve.model.facts import MAX_SOURCE_BYTES

_MAX_FACTORIES = 2  # of `__getattr__` functions, that are read for one module
_MAX_FACTORY_BYTES = 1 << 17
_MODULE_FILE = re.compile(r"(\w+)(?:\.py[ic]?|(?:\.[\w-]+)?\.(?:so|pyd))")
_EMPTIED = re.compile(r"(?:@.*\n)*def (\w+)\(\):0\s*")
_GLOBAL = re.compile(r"\bglobal[ \t]++([\w \t,]++)|=\((\w++) *+:=")  # the second is in a parameter's default
_REGISTERS_MODULES = re.compile(
    r"""modules(?:\[(?!__name__\]|["'][\w.]++["']\])[^\n]{0,200}?\] *+=(?!=)|\.(?:update|setdefault)\()"""
)
_AT_TOP_ONLY = re.compile(r"(?:locals|vars)\(\)|\bexec\(")
_EXPORTS_BY_DECORATOR = re.compile(r"\n@[\w.]{0,80}?(?:export|public)\w*+\n")
_FINDS_MODULES = re.compile(
    r"meta_path|path_hooks|declare_namespace|__path__(?: *+(?::[^=\n]{0,80})?\+?=(?!=)|\.(?!_)|\[:)"
)
_KEEPS_TO_ITSELF = re.compile(
    r"(?i)log|version|trace|meter|translat|domain|tester|distribution|resource|files|warn|format|split|startswith"
    r"|blueprint|typer|^(?:set_module|escape|len|print|str|dirname|find_spec)$"
)


class ModuleNames(NamedTuple):
    """What can be imported from one module of a package. The path of site-packages itself is empty."""

    kind: Literal["absent", "folder", "source", "compiled", "unknown"] = "unknown"
    file: str = ""
    compiled: str = ""  # the extension module that is loaded in the place of that source
    submodules: frozenset[str] = frozenset()
    bound: frozenset[str] = frozenset()  # by any statement, whether or not it runs
    aliases: Mapping[str, str] = {}  # those of them that can only stand for a module, each with that module
    stars: tuple[str, ...] = ()  # the modules that it imports `*` from
    declared: frozenset[str] = frozenset()  # in its lazy tables and the like, if it has any
    stated: frozenset[str] = frozenset()  # in its stub alone
    declared_stars: tuple[str, ...] = ()
    refused: frozenset[str] = frozenset()  # its `__getattr__` raises for these by name
    exported: frozenset[str] = frozenset()  # the strings that go into `__all__`
    exports: Literal["public", "listed", "unknown"] = "unknown"  # what `*` gives
    borrowed: frozenset[str] = frozenset()  # from `builtins`: NumPy has `float` so, and does not export it
    has_stub: bool = False  # one that can be taken to list the names which are made in ways that cannot be followed
    openness: int = Openness.OPAQUE
    submodule_openness: int = Openness.OPAQUE


def extract(contents: Contents) -> ModuleNames:
    """Read the module at a path without a suffix, such as `numpy/linalg`."""
    path, folders = contents.path, _folders(contents.files)
    parent, name = posixpath.split(path)
    inside = folders.get(path, {})
    candidates = [*inside.get("__init__", ()), *folders.get(parent, {}).get(name, ())]
    submodules = frozenset(inside) - {"__init__"}
    source = next((file for file in candidates if file.endswith(".py")), None)
    stub = next((file for file in candidates if file.endswith(".pyi")), None)
    compiled = next((file for file in candidates if file.endswith((".so", ".pyd"))), None)
    if not candidates:
        return ModuleNames("folder" if path in folders else "absent", submodules=submodules, submodule_openness=0)
    wanted = [file for file in (source, stub) if file and contents.files.file_sizes()[file] <= MAX_SOURCE_BYTES]
    texts = dict(contents.files.read_files(wanted))
    found = ModuleNames("compiled" if compiled else "unknown", compiled or "")
    # Cython and mypyc leave the source beside what they compile. A `.py` beside a C module only loads it.
    if source in texts and not (compiled and b"__bootstrap__" in texts[source]):
        found = _Reader(source, texts[source], contents.files, has_stub=stub is not None).names()
        found = found._replace(compiled=compiled or "")
    if stub in texts:
        stated = _Reader(stub.removesuffix("i"), texts[stub], contents.files, has_stub=False).names()
        listed = (stated.bound | stated.exported) - found.bound - found.declared - found.refused
        # OpenCV's stub leaves out the older names that it copies from its extension module.
        wraps = any(file.endswith((".so", ".pyd")) for file in inside.get(name, ()))
        is_whole = found.has_stub and not wraps and "__getattr__" not in stated.bound
        found = found._replace(stated=listed, declared_stars=found.declared_stars + stated.stars, has_stub=is_whole)
    return found._replace(submodules=submodules)


_Folders = Mapping[str, Mapping[str, list[str]]]


_KNOWN_FOLDERS: WeakKeyDictionary[Files, _Folders] = WeakKeyDictionary()


def _folders(files: Files) -> _Folders:
    """The modules in each folder, each with its files. A folder inside it has none."""
    if files in _KNOWN_FOLDERS:
        return _KNOWN_FOLDERS[files]
    found: dict[str, dict[str, list[str]]] = defaultdict(dict, {"": {}})
    for path in sorted(files.file_sizes()):
        folder, _, name = path.rpartition("/")
        if match := _MODULE_FILE.fullmatch(name):
            found[folder].setdefault(match[1], []).append(path)
            while folder:
                folder, _, name = folder.rpartition("/")
                if name in found[folder]:
                    break
                found[folder][name] = []
    return _KNOWN_FOLDERS.setdefault(files, dict(found))


class _Reader:
    """Reads the statements at the top level of one file."""

    def __init__(self, path: str, data: bytes, files: Files, *, has_stub: bool) -> None:
        self._path, self._files, self._folders, self._has_stub = path, files, _folders(files), has_stub
        self._bound: dict[str, set[str]] = defaultdict(set)  # each with what it was imported as; empty text if not
        self._declared: set[str] = set()
        self._stars: dict[str, bool] = {}  # each with whether it runs
        self._lazy = LazyNames()
        self._getattr: list[nodes.Function] = []
        self._exports: Literal["public", "listed", "unknown"] = "public"
        self._submodule_openness = Openness.CLOSED
        self._functions: list[str] = []
        self._factories = 0
        self._writes = NamespaceWrites(module_of(path).replace("/", "."), self._lazy)
        self._code = outline.without_prose(data)

    def names(self) -> ModuleNames:
        top = outline.without_bodies(self._code, self._shortened, of_classes=True)
        for text in outline.top_level_statements(top):
            if statement := outline.as_lone_import(text):
                self._visit([statement], is_run=True, is_certain=True)
            elif emptied := _EMPTIED.fullmatch(text):
                self._bound[emptied[1]].add("")
            elif (block := parse_source(text.encode())) is not None:
                self._visit(block, is_run=True, is_certain=True)
                if self._writes.may_be_in(text) or _AT_TOP_ONLY.search(text):
                    self._writes.read(block)
                    self._note_copies()
            else:
                self._lazy.widen(Openness.OPAQUE)
        lazy = self._lazy
        for function in self._getattr:
            lazy.read_getattr(function)
        self._note_changes()
        exported = lazy.tables.get("__all__", Table()).strings
        is_changed_later = _EXPORTS_BY_DECORATOR.search(top) or any("__all__" in text for text in self._functions)
        if self._exports == "listed" and (is_changed_later or not exported):
            self._exports = "unknown"
        is_dynamic = lazy.openness or self._getattr
        declared = lazy.served | (self._declared | exported - lazy.refused if is_dynamic else set())
        return ModuleNames(
            kind="source",
            file=self._path,
            bound=frozenset(self._bound),
            aliases=dict(sorted(self._aliases())),
            stars=tuple(star for star, is_run in self._stars.items() if is_run),
            declared=frozenset(declared - self._bound.keys()),
            declared_stars=tuple(star for star, is_run in self._stars.items() if is_dynamic and not is_run),
            refused=frozenset(lazy.refused - declared),
            exported=exported,
            exports=self._exports,
            borrowed=frozenset(name for name, sources in self._bound.items() if sources == {f"builtins:{name}"}),
            has_stub=self._has_stub and not lazy.forwards,
            openness=int(lazy.openness),
            submodule_openness=int(self._submodule_openness),
        )

    def _shortened(self, name: str, definition: str) -> str | None:
        if name == "__getattr__":
            return definition
        if name != "__dir__":
            self._functions.append(definition)
        return None

    def _note_changes(self) -> None:
        """Note the ways in which the code may change its own namespace, or what can be imported below it."""
        for listed in _GLOBAL.findall(self._code):
            self._bind(re.findall(r"\w+", " ".join(listed)), is_run=True)
        for text in filter(self._writes.may_be_in, self._functions):
            # It may be indented, as in a `try`.
            block = parse_source((text if text[1] not in " \t" else f"if 1:{text}").encode())
            self._lazy.widen(Openness.OPAQUE) if block is None else self._writes.read(block)
        self._note_copies()
        if "global_enum" in self._code:
            self._lazy.widen(Openness.OPAQUE)
        if _FINDS_MODULES.search(self._code):
            self._submodule_openness = Openness.OPAQUE
        elif _REGISTERS_MODULES.search(self._code):
            self._submodule_openness = max(self._submodule_openness, Openness.OPEN)

    def _note_copies(self) -> None:
        """Note each loop that copies all of a module's `__all__` as the star import that it is."""
        while self._writes.copied:
            variable, dot, rest = self._writes.copied.pop().partition(".")
            for imported in sorted(self._bound.get(variable) or [""]):
                if imported:
                    self._stars[imported.replace(":", ".") + dot + rest] = True
                else:
                    self._lazy.widen(Openness.OPAQUE)

    def _aliases(self) -> Iterable[tuple[str, str]]:
        for variable, (name, *others) in self._bound.items():
            folder, _, last = name.replace(".", "/").replace(":", "/").rpartition("/")
            if name and not others and (":" not in name or last in self._folders.get(folder, ())):
                yield variable, name

    def _visit(self, block: Block, *, is_run: bool, is_certain: bool) -> None:
        """Note what some statements bind. Under `TYPE_CHECKING` they are not run, and in a branch not certain."""
        for node in block:
            self._lazy.follow(node, () if is_certain else block)
            self._note_exports(node)
            self._note_table_given_away(node)
            parts = node.parts
            match node:
                case nodes.Import():
                    self._import(node, is_run)
                case nodes.Function(name=name):
                    self._bind([name], is_run)
                    self._getattr += [node] * (is_run and name == "__getattr__")
                    parts = ()
                case nodes.Assignment():
                    self._assign(node, is_run)
                case nodes.For(target=target) | nodes.Binder(parts=[target, *_]):
                    self._bind(map(nodes.last_name, nodes.walk([target])), is_run)
                case nodes.Delete() if is_certain:
                    for part in node.parts[0].parts if isinstance(node.parts[0], nodes.Collection) else node.parts:
                        self._bound.pop(nodes.dotted_name(part), None)
                case nodes.If(test=test) if is_never_true_at_import(test):
                    self._visit(node.body, is_run=False, is_certain=False)
                    parts = node.otherwise
                case nodes.If(test=test):
                    self._visit([test, *node.body], is_run=is_run, is_certain=False)
                    parts = node.otherwise
                case nodes.Call() if "__name__" in map(nodes.dotted_name, parts[1:]):
                    if is_run and not _KEEPS_TO_ITSELF.search(node.name):
                        self._hands_itself_over()
            if isinstance(node, nodes.Assignment) and self._makes_lazy(node):
                parts = ()
            self._visit(parts, is_run=is_run, is_certain=False)

    def _note_table_given_away(self, node: Node) -> None:
        """Note a call such as `set_aliases({"Old": "New"})`, which may bind the names in its caller's module."""
        if isinstance(node, nodes.Call) and isinstance(node.function, nodes.Name):
            for argument in (part for part in node.parts[1:] if isinstance(part, nodes.Dictionary)):
                self._lazy.served |= self._lazy.table_of(argument).keys

    def _hands_itself_over(self) -> None:
        """Note a call that gets the module's name, by which it can add any name or submodule."""
        self._lazy.widen(Openness.OPAQUE)
        self._submodule_openness = max(self._submodule_openness, Openness.OPEN)

    def _bind(self, names: Iterable[str], is_run: bool, imported: str = "") -> None:
        for name in filter(None, names):
            self._bound[name].add(imported) if is_run else self._declared.add(name)

    def _import(self, node: nodes.Import, is_run: bool) -> None:
        for variable, name in bound_by(node, self._path):
            if variable == "*":
                source = absolute(node.source or "", self._path)
                self._stars[source] = self._stars.get(source, False) or is_run
                continue
            self._bind([variable], is_run, name)
            if variable == "__getattr__":
                self._lazy.forwards = True
                self._lazy.widen(Openness.OPAQUE)
            elif variable == "__all__":
                self._exports = "unknown"

    def _assign(self, node: nodes.Assignment, is_run: bool) -> None:
        simple = [target for target in node.targets if not isinstance(target, nodes.Attribute | nodes.Subscript)]
        self._bind((part.name for part in nodes.walk(simple) if isinstance(part, nodes.Name)), is_run)

    def _makes_lazy(self, node: nodes.Assignment) -> bool:
        """Note an assignment that makes a `__getattr__`, or replaces the module. Return whether it is one."""
        words = {nodes.last_name(part) for part in nodes.walk(node.targets)}
        if getter := self._getter(node.value):
            self._lazy.getters.update(dict.fromkeys(words, getter))
            if "__getattr__" in words:
                self._lazy.adopt(getter)
            return True
        if "__getattr__" in words:
            reads_stub = self._has_stub and "__file__" in map(nodes.last_name, node.value.parts)
            self._lazy.made_by_call(node.value, with_stub=reads_stub)
        elif words >= {"modules", "__name__"} and isinstance(node.targets[0], nodes.Subscript):
            is_this_one = nodes.last_name(node.targets[0].parts[1]) == "__name__"
            if is_this_one:
                self._lazy.replaced_by(node.value)
                if self._lazy.openness is Openness.OPAQUE:
                    self._submodule_openness = Openness.OPAQUE
            return is_this_one
        # TensorFlow sets another module's `__all__`, to take its private names with a star.
        elif "__class__" in words or ("__all__" in words and isinstance(node.targets[0], nodes.Attribute)):
            self._lazy.forwards = True
            self._lazy.widen(Openness.OPAQUE)
        return "__getattr__" in words

    def _getter(self, value: Node) -> LazyNames | None:
        """The names that a call such as `getattr_migration(__name__)` serves, if the package defines the function."""
        match value:
            case nodes.Call(function=nodes.Name(name=name), parts=[_, nodes.Name(name="__name__")]) if "attr" in name:
                imported, *others = self._bound.get(name) or [""]
                module, _, factory = imported.partition(":")
                path = module.replace(".", "/") + ".py"
                if factory and not others and 0 < self._files.file_sizes().get(path, 0) < _MAX_FACTORY_BYTES:
                    self._factories += 1
                    for _, data in self._files.read_files([path] if self._factories <= _MAX_FACTORIES else []):
                        here = module_of(self._path).replace("/", ".")
                        return LazyNames.from_factory(parse_source(data) or (), factory, here)
        return None

    def _note_exports(self, node: Node) -> None:
        """Note a statement that sets or changes `__all__`."""
        match node:
            case nodes.Assignment(targets=targets, value=value) if "__all__" in map(
                nodes.last_name, nodes.walk(targets)
            ):
                values: Block = [value]
            case nodes.Update(parts=[nodes.Name(name="__all__"), *values]):
                pass
            case nodes.Call(function=nodes.Attribute(owner=nodes.Name(name="__all__")), arguments=values):
                pass
            case _:
                return
        is_literal = all(
            isinstance(part, nodes.Text | nodes.Collection | nodes.Operation) for part in nodes.walk(values)
        )
        self._exports = "listed" if is_literal and self._exports != "unknown" else "unknown"
