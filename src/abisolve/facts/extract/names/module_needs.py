"""What one Python file takes from other modules while it is imported, and what it takes inside its functions."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice, product

from abisolve.data.project_names import SKIPPING_CALLS
from abisolve.facts.extract.names.platforms import EVERYWHERE, Truth, truth_of, where
from abisolve.facts.extract.syntax import nodes, outline, parse_source
from abisolve.facts.extract.syntax.conditions import is_guard
from abisolve.facts.extract.syntax.imports import absolute, bound_by
from abisolve.facts.extract.syntax.nodes import Node
from abisolve.util.caching import cached_method

_FAILURES = frozenset({"ImportError", "ModuleNotFoundError", "AttributeError"})
_EAGER_ANNOTATIONS = where(lambda _, minor: minor < 14)
_EAGER_IMPORTS = where(lambda _, minor: minor < 15)  # in a module that has `__lazy_modules__`
_ENDS_THE_IMPORT = "sys.exit", "os._exit", "exit", "quit", *SKIPPING_CALLS
_MAX_VARIABLES = 300  # each costs a search of the whole file
_MAX_CONSTANTS = 20
_MAX_NAME = 200  # characters
_END_OF_HEADER = re.compile(r":[ \t]*\n")
_MAY_MATTER = "import ", "version_info", "platform", "os.name", "importorskip(", "exit("
_CATCHES = re.compile(r"except\b(?![^:]{0,200}(?:Value|Type|Key|Index|OS|Runtime)Error:)")
_ASSIGNED = re.compile(
    r"\n[ \t]*+(?:(?:if|elif|else|try|except)\b[^\n:]*+:[ \t]*+)?"
    r"(?!self\.)((?:\w++\.[\w.]++[ \t]*+(?:,|=(?!=))[ \t]*+)++)"
)
_DEFINED = re.compile(r"\n[ \t]*+(?:def |class )?(\w++)(?=[ \t]*+[=:(])")
_SET = re.compile(r"""setattr\(\s*+([\w.]++)\s*+,\s*+(?:["'](\w+)["'])?""")
_REGISTERED = re.compile(r"""sys\.modules(?:\[|\.setdefault\()\s*["']([\w.]+)["'](?:\]\s*=(?!=)|,)""")
_BINDS_AFTER = re.compile(r"[\w \t,)\]*]*+(?::[^=\n]*+|[&|])?=(?!=)")
_BINDS_BEFORE = re.compile(r"\b(?:as|class|def|for|global|import)[ \t][\w \t,(]*+\Z")
_CALLED_DECORATOR = re.compile(
    r"(?s)(?<![^\n])([ \t]*+)@([\w.]{1,200}+)(\([^@]{0,2000}?\))\n(?=\1(?:@|def |class |async ))"
)
_CLASS_BODY = re.compile(r"(?m)^class\b(?s:.*?):\n+([ \t]+)")
_UNPACKS = re.compile(r"[(,]\s*\*")
ANY_NAME = "*"
IF_ABSENT = "?"  # `b:x?a:x` is taken only where `a:x` is absent, as in the handler of a `try` that imports that


def joined(name: str, attributes: str) -> str:
    """A name with more attributes looked up on it."""
    return f"{name}{'.' if ':' in name else ':'}{attributes}" if attributes else name


@lru_cache(maxsize=1024)
def call_shape(arguments: str) -> str:
    """`(_,_,key=)` for `(1, 2, key=3)`. Empty if the text is not one list of arguments whose count is known."""
    match None if _UNPACKS.search(arguments) else parse_source(f"f{arguments}".encode()):
        case [nodes.Call(function=nodes.Name()) as call]:
            return f"({','.join(['_'] * len(call.arguments) + [f'{key}=' for key in sorted(call.keywords)])})"
    return ""


@lru_cache(maxsize=512)
def _uses_of(variables: frozenset[str]) -> re.Pattern[str]:
    """The pattern of a chain of attributes on one of some variables. Each branch starts with a letter, for speed."""
    heads = "|".join(rf"{name}(?<![\w.]{name})" for name in map(re.escape, sorted(variables))) or "(?!)"
    return re.compile(rf"(?:{heads})\.\w[\w.]{{0,{_MAX_NAME}}}+")


class ModuleNeeds:
    """One file's needs. `is_followed` tells the imported names whose attributes matter.

    Nothing counts that may not run, or whose failure would be caught.
    """

    def __init__(self, path: str, data: bytes, is_followed: Callable[[str], bool]) -> None:
        self.at_import: dict[str, int] = defaultdict(int)  # each name, with the platforms on which it is taken
        self.decorators: list[tuple[str, str, int]] = []  # each that is called, with its arguments and platforms
        self.in_functions: set[str] = set()  # taken by one that does not look first. These come from text alone
        self._path, self._code = path, outline.without_prose(data)
        self.variables: dict[str, set[str]] = defaultdict(set)  # all that any import binds each of them to
        for statement in filter(_is_plausible, outline.imports_in(self._code.replace(";", "\n"))):
            for variable, name in bound_by(statement, path):
                self.variables[variable].add(name)
        self._followed = {
            variable: name
            for variable, (name, *others) in islice(self.variables.items(), _MAX_VARIABLES)
            if not others and variable != "*" and is_followed(name) and f"{variable}." in self._code
        }
        self._uses = _uses_of(frozenset(self._followed))
        self._bound: dict[str, int] = defaultdict(int)  # the platforms on which each of those is certainly imported
        self._constants: dict[str, Truth] = {}
        is_lazy = any("__future__:annotations" in names for names in self.variables.values())
        self._annotations = 0 if is_lazy else _EAGER_ANNOTATIONS
        self._top = outline.without_bodies(self._code, self._header_of)
        self._read(self._top)

    @cached_method
    def origin_of(self, variable: str) -> tuple[str, int]:
        """The name that a variable is imported from, and the platforms on which it certainly stands for that."""
        name, *others = self.variables.get(variable) or [""]
        if not name or others or "*" in self.variables:
            return "", 0
        return name, 0 if any(bindings(variable, outline.IMPORT_LINE.sub("", self._top))) else self._bound[variable]

    def assigned(self) -> Iterator[str]:
        """The dotted names in other modules that the file sets anywhere, as in `np.float = float`."""
        targets = (text.rpartition("=")[0] for text in _ASSIGNED.findall(self._code.replace(";", "\n")))
        chains = [chain.strip() for text in targets for chain in text.replace(",", "=").split("=")]
        chains += [f"{owner}.{name or ANY_NAME}" for owner, name in _SET.findall(self._code)]
        for variable, _, attributes in (chain.partition(".") for chain in chains):
            if len(owners := self.variables.get(variable, ())) < 10:
                yield from (f"{name}.{attributes}".replace(":", ".") for name in owners)
        yield from _REGISTERED.findall(self._code)

    def hiding_submodules(self) -> set[str]:
        """The names that an `__init__.py` may bind to something else than its submodule of that name."""
        package = absolute(".", self._path)
        imported = (variable for variable, names in self.variables.items() if names != {f"{package}:{variable}"})
        return {*imported, *_DEFINED.findall(self._top)}

    @property
    def changes_path(self) -> bool:
        """Whether it may put a folder on `sys.path`."""
        return "sys.path" in self._code

    @property
    def leads_path(self) -> bool:
        """Whether it may put a folder ahead of site-packages as it is imported."""
        return "sys.path.insert(" in self._top

    def _header_of(self, _: str, function: str) -> str | None:
        """Note what a function's body takes, and give its header if that has a use in it."""
        uses = set(self._uses.findall(function)) if self._followed else set()
        if not (uses or "import " in function):
            return None
        end = _END_OF_HEADER.search(function)
        header = f"{function[: end.start()]}:0" if end else function
        names = {name for statement in outline.imports_in(function) for name in self._imported(statement)}
        for variable, _, attributes in (use.partition(".") for use in uses):
            names.add(joined(self._followed[variable], attributes.rstrip(".")))
        if not (names <= self.in_functions or _checks_first(function)):
            self.in_functions |= names
        return header if uses and self._uses.search(header) else None

    def _read(self, code: str) -> None:
        if used := {use.partition(".")[0] for use in self._uses.findall(code)}:
            others = outline.IMPORT_LINE.sub("", code)
            for variable in (variable for variable in used if any(bindings(variable, others))):
                del self._followed[variable]
        platforms = _EAGER_IMPORTS if "__lazy_modules__" in code else EVERYWHERE
        for text in outline.top_level_statements(code):
            if statement := outline.as_lone_import(text):
                self._visit([statement], platforms)
            elif any(word in text for word in _MAY_MATTER) or (used and self._uses.search(text)):
                platforms = self._visit(parse_source(text.encode()) or (), platforms)
            if "@" in text and text.startswith(("@", "class ")):
                indents = "", *_CLASS_BODY.findall(text)[:1]  # what lies deeper may be under an `if`
                found = _CALLED_DECORATOR.findall(text)
                self.decorators += ((name, given, platforms) for indent, name, given in found if indent in indents)

    def _visit(self, block: Iterable[Node], platforms: int) -> int:
        """Note the needs of code that runs on some platforms. Return those on which it gets to its end."""
        for node in block:
            if not platforms:
                break
            match node:
                case nodes.Import() if _is_plausible(node):
                    if "*" in node.names:  # it may bind any name, though hardly `np` to something else than NumPy
                        self._bound.update((key, 0) for key, name in self._followed.items() if ":" in name)
                    for name in self._imported(node):
                        self.at_import[name] |= platforms
                    for variable, _ in bound_by(node, self._path):
                        self._bound[variable] |= platforms
                case nodes.Attribute() if chain := nodes.dotted_name(node):
                    variable, _, attributes = chain.partition(".")
                    if variable in self._followed and (certain := platforms & self._bound[variable]):
                        self.at_import[joined(self._followed[variable], attributes)] |= certain
                case _ if _ends_the_import(node):
                    return 0
                case nodes.If(test=test):
                    self._visit([test], platforms)
                    holds, fails = truth_of(test, self._constants)
                    ended = self._visit(node.body, platforms & holds) | self._visit(node.otherwise, platforms & fails)
                    platforms = ended | platforms & ~(holds | fails)
                case nodes.Try():
                    self._visit_try(node, platforms)
                case nodes.With(managers=[first, *others]):
                    called = {part.name for part in nodes.walk([first]) if isinstance(part, nodes.Call)}
                    # Any other manager may swallow the error, as `suppress` and `optional_imports` do.
                    self._visit(node.parts if called == {"catch_warnings"} and not others else [first], platforms)
                case _:
                    self._visit(self._evaluated(node, platforms), platforms)
        return platforms

    def _visit_try(self, node: nodes.Try, platforms: int) -> None:
        carry_on = [handler for handler in node.handlers if nodes.Raise not in map(type, handler.body)]
        if not carry_on:
            self._visit([*node.body, *node.otherwise], platforms)
        elif not any(is_guard(nodes.Handler(handler.caught, ()), _FAILURES) for handler in carry_on):
            self._visit(node.body[:1], platforms)  # another error may skip the rest
        elif len(node.handlers) == 1:
            match node.body, carry_on[0].body:
                case [nodes.Import() as tried, *_], [nodes.Import() as fallback, *_]:
                    for first, second in product(self._imported(tried)[:4], self._imported(fallback)):
                        self.at_import[f"{second}{IF_ABSENT}{first}"] |= platforms
        self._visit(node.final, platforms)

    def _evaluated(self, node: Node, platforms: int) -> Iterable[Node]:
        """Those parts of a node that run whenever it does. Annotations run on some Pythons, and are visited here."""
        match node:
            case nodes.Assignment(targets=targets, value=value):
                self._visit(node.annotation, platforms & self._annotations)
                for name in (target.name for target in targets if isinstance(target, nodes.Name)):
                    is_literal = isinstance(value, nodes.Name)  # a flag, which another module may set
                    truth = Truth() if is_literal else truth_of(value, self._constants)
                    if any(truth) and name not in self._constants and len(self._constants) < _MAX_CONSTANTS:
                        self._constants[name] = truth if len([*islice(bindings(name, self._code), 2)]) == 1 else Truth()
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

    def _imported(self, statement: nodes.Import) -> Sequence[str]:
        if not _is_plausible(statement):
            return ()
        if statement.source is None:
            return statement.names
        source = absolute(statement.source, self._path)
        return [source if name == "*" else f"{source}:{name}" for name in statement.names]


def _checks_first(function: str) -> bool:
    """Whether a function seems to find out what is there before it uses it."""
    has_test = "hasattr(" in function or "getattr(" in function or "version" in function.lower()
    return has_test or ("except" in function and bool(_CATCHES.search(function)))


def _is_plausible(statement: nodes.Import) -> bool:
    return max(map(len, [statement.source or "", *statement.names, *statement.aliases])) <= _MAX_NAME


def _ends_the_import(node: Node) -> bool:
    """Whether a statement raises or exits, or skips a module of tests."""
    call = node.value if isinstance(node, nodes.Assignment) else node
    if isinstance(call, nodes.Call):
        return nodes.dotted_name(call.function) in _ENDS_THE_IMPORT
    return isinstance(node, nodes.Raise)


def bindings(name: str, code: str) -> Iterator[int]:
    """The places where code may bind a variable."""
    for count, (start, end) in enumerate(map(re.Match.span, _lone(name).finditer(code))):
        before = max(start - _MAX_NAME, code.rfind("\n", max(0, start - _MAX_NAME), start))
        is_bound = _BINDS_AFTER.match(code, end, end + _MAX_NAME) or _BINDS_BEFORE.search(code, before, start)
        if is_bound or count > _MAX_VARIABLES:
            yield start


@lru_cache(maxsize=512)
def _lone(name: str) -> re.Pattern[str]:
    return re.compile(rf"{re.escape(name)}(?<![\w.]{re.escape(name)})(?![\w.])")
