"""What one Python file takes from other modules while it is imported, and what it takes inside its functions."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

from abisolve.facts.extract.names.platforms import EVERYWHERE, Truth, truth_of, where
from abisolve.facts.extract.syntax import nodes, outline, parse_source
from abisolve.facts.extract.syntax.conditions import is_guard
from abisolve.facts.extract.syntax.imports import absolute, bound_by
from abisolve.facts.extract.syntax.nodes import Node

_FAILURES = frozenset({"ImportError", "ModuleNotFoundError", "AttributeError"})
_EAGER_ANNOTATIONS = where(lambda _, minor: minor < 14)
_END_OF_HEADER = re.compile(r":[ \t]*\n")
_MAY_MATTER = "import ", "version_info", "platform", "os.name"
_CATCHES = re.compile(r"except\b(?![^:]*(?:Value|Type|Key|Index|OS|Runtime)Error:)")
_ASSIGNED = re.compile(r"\n[ \t]*+(?!self\.)(\w++\.[\w.]++)[ \t]*+=(?!=)")
_SET = re.compile(r"""setattr\(\s*+([\w.]++)\s*+,\s*+(?:["'](\w+)["'])?""")
_REGISTERED = re.compile(r"""sys\.modules(?:\[|\.setdefault\()\s*["']([\w.]+)["'](?:\]\s*=(?!=)|,)""")
_BINDS_AFTER = re.compile(r"[\w\s,)\]*]*+(?::[^=]*+)?=(?!=)")
_BINDS_BEFORE = re.compile(r"\b(?:as|class|def|for|global)\s[\w\s,(]{0,200}$")
ANY_NAME = "*"


def joined(name: str, attributes: str) -> str:
    """A name with more attributes looked up on it."""
    return f"{name}{'.' if ':' in name else ':'}{attributes}" if attributes else name


@lru_cache(maxsize=512)
def _uses_of(variables: frozenset[str]) -> re.Pattern[str]:
    """The pattern of a chain of attributes on one of some variables. Each branch starts with a letter, for speed."""
    heads = "|".join(rf"{name}(?<![\w.]{name})" for name in map(re.escape, sorted(variables))) or "(?!)"
    return re.compile(rf"(?:{heads})\.\w[\w.]*+")


class ModuleNeeds:
    """One file's needs. `is_followed` tells the imported names whose attributes matter.

    Nothing counts that may not run, or whose failure would be caught.
    """

    def __init__(self, path: str, data: bytes, is_followed: Callable[[str], bool]) -> None:
        self.at_import: dict[str, int] = defaultdict(int)  # each name, with the platforms on which it is taken
        self.in_functions: set[str] = set()  # taken by one that does not look first. These come from text alone
        self._path, self._code = path, outline.without_prose(data)
        self.variables: dict[str, set[str]] = defaultdict(set)  # all that any import binds each of them to
        for statement in outline.imports_in(self._code):
            for variable, name in bound_by(statement, path):
                self.variables[variable].add(name)
        self._followed = {
            variable: name
            for variable, (name, *others) in self.variables.items()
            if not others and variable != "*" and is_followed(name) and f"{variable}." in self._code
        }
        self._uses = _uses_of(frozenset(self._followed))
        self._bound: dict[str, int] = defaultdict(int)  # the platforms on which each of those is certainly imported
        self._constants: dict[str, Truth] = {}
        self._annotations = (
            0 if "__future__:annotations" in self.variables.get("annotations", ()) else _EAGER_ANNOTATIONS
        )
        self._read(outline.without_bodies(self._code, self._header_of))

    def assigned(self) -> Iterator[str]:
        """The dotted names in other modules that the file sets anywhere, as in `np.float = float`."""
        chains = _ASSIGNED.findall(self._code)
        chains += [f"{owner}.{name or ANY_NAME}" for owner, name in _SET.findall(self._code)]
        for variable, _, attributes in (chain.partition(".") for chain in chains):
            yield from (f"{name}.{attributes}".replace(":", ".") for name in self.variables.get(variable, ()))
        yield from _REGISTERED.findall(self._code)

    @property
    def changes_path(self) -> bool:
        """Whether it may put a folder on `sys.path`."""
        return "sys.path" in self._code

    def _header_of(self, _: str, function: str) -> str | None:
        """Note what a function's body takes, and give its header if that has a use in it."""
        uses = set(self._uses.findall(function)) if self._followed else set()
        if not (uses or "import " in function) or not (end := _END_OF_HEADER.search(function)):
            return None
        header = function[: end.start()]
        names = {name for statement in outline.imports_in(function) for name in self._imported(statement)}
        for variable, _, attributes in (use.partition(".") for use in uses):
            names.add(joined(self._followed[variable], attributes.rstrip(".")))
        if not (names <= self.in_functions or _checks_first(function)):
            self.in_functions |= names
        return f"{header}:0" if uses and self._uses.search(header) else None

    def _read(self, code: str) -> None:
        if used := {use.partition(".")[0] for use in self._uses.findall(code)}:
            for variable in _rebound(used, outline.IMPORT_LINE.sub("", code)):
                del self._followed[variable]
        platforms = EVERYWHERE
        for text in outline.top_level_statements(code):
            if statement := outline.as_lone_import(text):
                self._visit([statement], platforms)
            elif any(word in text for word in _MAY_MATTER) or (used and self._uses.search(text)):
                platforms = self._visit(parse_source(text.encode()) or (), platforms)

    def _visit(self, block: Iterable[Node], platforms: int) -> int:
        """Note the needs of code that runs on some platforms. Return those on which it gets to its end."""
        for node in block:
            if not platforms:
                break
            match node:
                case nodes.Import():
                    for name in self._imported(node):
                        self.at_import[name] |= platforms
                    for variable, _ in bound_by(node, self._path):
                        self._bound[variable] |= platforms
                case nodes.Attribute() if chain := nodes.dotted_name(node):
                    variable, _, attributes = chain.partition(".")
                    if variable in self._followed and (certain := platforms & self._bound[variable]):
                        self.at_import[joined(self._followed[variable], attributes)] |= certain
                case nodes.Raise():
                    return 0
                case nodes.If(test=test):
                    self._visit([test], platforms)
                    holds, fails = truth_of(test, self._constants)
                    ended = self._visit(node.body, platforms & holds) | self._visit(node.otherwise, platforms & fails)
                    platforms = ended | platforms & ~(holds | fails)
                case nodes.Try():
                    if not any(is_guard(handler, _FAILURES) or _may_recover(handler) for handler in node.handlers):
                        self._visit([*node.body, *node.otherwise], platforms)
                    self._visit(node.final, platforms)
                case nodes.With():
                    called = {nodes.last_name(part) for part in nodes.walk(node.managers)}
                    # Any other manager may swallow the error, as `suppress` and `optional_imports` do.
                    self._visit(node.parts if "catch_warnings" in called else node.managers, platforms)
                case _:
                    self._visit(self._evaluated(node, platforms), platforms)
        return platforms

    def _evaluated(self, node: Node, platforms: int) -> Iterable[Node]:
        """Those parts of a node that run whenever it does. Annotations run on some Pythons, and are visited here."""
        match node:
            case nodes.Assignment(targets=targets, value=value):
                self._visit(node.annotation, platforms & self._annotations)
                for name in (target.name for target in targets if isinstance(target, nodes.Name)):
                    is_literal = isinstance(value, nodes.Name)  # a flag, which some `try` may set again
                    self._constants[name] = Truth() if is_literal else truth_of(value, self._constants)
                return [value, *(target.owner for target in targets if isinstance(target, nodes.Attribute))]
            case nodes.Function():
                self._visit(node.annotations, platforms & self._annotations)
                return [*node.decorators, *node.defaults]
            case nodes.For():
                return [node.iterable]
            case nodes.Logical():
                return node.parts[:1]
            case nodes.Conditional() | nodes.Delete() | nodes.Binder() | nodes.Comprehension():
                return ()
        return node.parts

    def _imported(self, statement: nodes.Import) -> Iterable[str]:
        if statement.source is None:
            return statement.names
        source = absolute(statement.source, self._path)
        return [source if name == "*" else f"{source}:{name}" for name in statement.names]


def _checks_first(function: str) -> bool:
    """Whether a function seems to find out what is there before it uses it."""
    has_test = "hasattr(" in function or "getattr(" in function or "version" in function.lower()
    return has_test or ("except" in function and bool(_CATCHES.search(function)))


def _may_recover(handler: nodes.Handler) -> bool:
    """Whether a clause that raises may not get that far: a condition or another `try` comes first."""
    return any(isinstance(statement, nodes.If | nodes.Try) for statement in handler.body)


def _rebound(variables: set[str], code: str) -> Iterator[str]:
    """Those of some variables that code without its imports may bind to something else."""
    for name in variables:
        for match in _lone(name).finditer(code):
            start, end = code.rfind("\n", 0, match.start()), code.find("\n", match.end())
            if _BINDS_AFTER.match(code, match.end(), end) or _BINDS_BEFORE.search(code, start, match.start()):
                yield name
                break


@lru_cache(maxsize=512)
def _lone(name: str) -> re.Pattern[str]:
    return re.compile(rf"{re.escape(name)}(?<![\w.]{re.escape(name)})(?![\w.])")
