"""Which extensions a setup.py makes, found by following its branches. Nothing is run.

A value is known only where constants, environment variables and what the caller states decide it. Where a test is not
known, both branches are followed, and an extension is certain only if both make one.
"""

import ast
import itertools
import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from abisolve.data.build_conventions import GPU_EXTENSION_CLASS

NATIVE, GPU = "native", "gpu"
UNKNOWN: Any = object()
_MOST_STEPS = 200_000
_COMPARISONS: dict[type, Callable[[Any, Any], bool]] = {
    **dict.fromkeys((ast.Eq, ast.Is), operator.eq),
    **dict.fromkeys((ast.NotEq, ast.IsNot), operator.ne),
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}
_CONVERSIONS: dict[str, Callable[..., Any]] = {"bool": bool, "int": int, "str": str}
_LIST_OF_EXTENSIONS = re.compile(r"(?i)ext(?:_?mod|ension|s$)")


class Extensions(NamedTuple):
    """The kinds of extension, `NATIVE` and `GPU`, that a script makes on every path, and on any."""

    certain: frozenset[str] = frozenset()
    possible: frozenset[str] = frozenset()
    is_optional: bool = False  # the script goes on when one does not compile


class _Class(NamedTuple):
    """A class of extension, or one of several."""

    certain: frozenset[str]
    possible: frozenset[str]


class _Path(NamedTuple):
    """What is known at one point of the script."""

    names: Mapping[str, Any]
    made: frozenset[str] = frozenset()

    def binding(self, names: Mapping[str, Any]) -> "_Path":
        return self._replace(names={**self.names, **names})


def extensions_in(script: str, variables: Mapping[str, str], stated: Mapping[str, Any]) -> Extensions:
    """What a setup.py makes. `stated` has the values of some expressions, such as `torch.version.hip`.

    A script that is sure to raise is taken to need every kind.
    """
    changed = re.findall(r"""environ(?:\[|\.setdefault\()\s*["'](\w+)["'](?:\]\s*=[^=]|\s*,)""", script)
    try:
        module = ast.parse(script)
        reader = _Reader({**variables, **dict.fromkeys(changed, UNKNOWN)}, {"__name__": "__main__", **stated})
        end = reader.block(module.body, _Path({}))
    except (SyntaxError, ValueError, RecursionError):
        return Extensions()
    is_optional = any(map(_forgives_failure, ast.walk(module)))
    certain = frozenset() if is_optional else end.made if end else frozenset({NATIVE, GPU})
    return Extensions(certain, frozenset(reader.possible), is_optional)


def imported_by(code: str, indent: str = r"\s*") -> set[str]:
    """The top-level modules that some code imports, in the lines whose indentation matches a pattern."""
    statements = re.findall(rf"(?m)^{indent}(?:from (\w+)|import ([\w., ]+))", code)
    return {name for one, several in statements for name in re.findall(r"(?:^|,) *(\w+)", one or several)}


def _forgives_failure(node: ast.AST) -> bool:
    if isinstance(node, ast.ClassDef) and re.search(r"(?i)build_?ext", " ".join(map(ast.unparse, node.bases))):
        attempts = (ast.unparse(inner) for inner in ast.walk(node) if isinstance(inner, ast.Try) and inner.handlers)
        return any(re.search(r"\.(?:run|build_extensions?)\(", attempt) for attempt in attempts)
    return isinstance(node, ast.keyword) and node.arg == "optional" and ast.unparse(node.value) != "False"


def _either(values: Sequence[Any]) -> Any:
    """A value that stands for any of these."""
    if values and all(isinstance(value, _Class) for value in values):
        certain, possible = zip(*values, strict=True)
        return _Class(frozenset.intersection(*certain), frozenset.union(*possible))
    if classes := [value for value in values if isinstance(value, _Class)]:
        return _either(classes)._replace(certain=frozenset())
    return values[0] if values and all(value == values[0] for value in values) else UNKNOWN


def _joined(paths: Iterable[_Path | None]) -> _Path | None:
    """What holds after any of some paths. None stands for one that does not get there."""
    if len(alive := [path for path in paths if path]) < 2:
        return alive[0] if alive else None
    names = {name for path in alive for name in path.names}
    # A name that one path leaves unbound is not used on that path.
    values = {name: _either([path.names[name] for path in alive if name in path.names]) for name in names}
    return _Path(values, frozenset.intersection(*(path.made for path in alive)))


def _truth(value: Any) -> bool | None:
    return None if value is UNKNOWN else bool(value)


class _Reader:
    def __init__(self, variables: Mapping[str, Any], stated: Mapping[str, Any]) -> None:
        self.possible: set[str] = set()
        self._variables, self._stated = variables, stated
        self._path = _Path({})  # that of the expression which is being read
        self._returns: list[tuple[_Path, Any]] = []
        self._jumps: list[_Path] = []  # `break` and `continue`
        self._calls: list[ast.AST] = []
        self._steps = itertools.count()

    def block(self, statements: Sequence[ast.stmt], path: _Path | None) -> _Path | None:
        for statement in statements:
            if path is None:
                break
            if next(self._steps) > _MOST_STEPS:
                raise ValueError("the script is too long to follow")
            self._path = path
            path = self._statement(statement)
        return path

    def _statement(self, node: ast.stmt) -> _Path | None:
        match node:
            case ast.If(test, body, otherwise):
                truth, start = _truth(self._value(test)), self._path
                branches = [body, otherwise] if truth is None else [body if truth else otherwise]
                return _joined([self.block(branch, start) for branch in branches])
            case ast.For(target, items, body):
                return self._loop(target, self._value(items), body)
            case ast.While(_, body):
                return self._loop(ast.Name("_"), UNKNOWN, body)
            case ast.Try():
                return self._attempt(node)
            case ast.With(_, body):
                return self.block(body, self._path)
            case ast.FunctionDef(name):
                return self._path.binding({name: node})
            case ast.ImportFrom(_, aliases):
                return self._path.binding({alias.asname or alias.name: self._named(alias.name) for alias in aliases})
            case ast.Assign(targets, value):
                known = self._value(value)
                if known == () and _LIST_OF_EXTENSIONS.search(ast.unparse(targets[0])):
                    self._path = self._path._replace(made=frozenset())
                for target in targets:
                    self._bind(target, known)
            case ast.AugAssign(target, _, value) | ast.AnnAssign(target, _, ast.expr() as value):
                self._value(value)
                self._bind(target, UNKNOWN)
            case ast.Return(value):
                result = self._value(value) if value else None
                self._returns.append((self._path, result))
                return None
            case ast.Break() | ast.Continue():
                self._jumps.append(self._path)
                return None
            case ast.Raise():
                return None
            case ast.Expr(value):
                self._value(value)
        return self._path

    def _bind(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self._path = self._path.binding({target.id: value})
        elif isinstance(target, ast.Tuple | ast.List):
            fits = type(value) is tuple and len(value) == len(target.elts)
            for at, part in enumerate(target.elts):
                self._bind(part, value[at] if fits else UNKNOWN)

    def _loop(self, target: ast.expr, items: Any, body: Sequence[ast.stmt]) -> _Path | None:
        start, outer, is_known = self._path, self._jumps, type(items) is tuple
        for item in items if is_known else [UNKNOWN]:
            self._bind(target, item)
            self._jumps = []
            self._path = _joined([self.block(body, self._path), *self._jumps]) or start
        self._jumps = outer
        # An unknown list may well be empty for lack of a GPU.
        return self._path if is_known else _joined([self._path, start._replace(made=start.made | {NATIVE})])

    def _attempt(self, node: ast.Try) -> _Path | None:
        start = self._path
        tried = self.block(node.body, start)
        ends = [self.block(node.orelse, tried)]
        # `try: import torch` succeeds if something is stated of torch.
        imported = imported_by("\n".join(map(ast.unparse, node.body)), indent="")
        is_there = tried and imported and imported <= {name.partition(".")[0] for name in self._stated}
        for handler in node.handlers:
            if not (is_there and handler.type and re.search("ImportError|ModuleNotFound", ast.unparse(handler.type))):
                ends.append(self.block(handler.body, _joined([start, tried])))
        return self.block(node.finalbody, _joined(ends))

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name) if name in self._path.names:
                return self._path.names[name]
            case ast.Name(name) | ast.Attribute(_, name):
                return self._stated.get(ast.unparse(node), self._named(name))
            case ast.List(parts) | ast.Tuple(parts) | ast.Set(parts):
                values = tuple(map(self._value, parts))
                return UNKNOWN if any(isinstance(part, ast.Starred) for part in parts) else values
            case ast.UnaryOp(ast.Not(), operand):
                return UNKNOWN if (truth := _truth(self._value(operand))) is None else not truth
            case ast.BoolOp(operation, operands):
                return self._first(operands, isinstance(operation, ast.Or))
            case ast.IfExp(test, body, otherwise):
                return self._choice(_truth(self._value(test)), body, otherwise)
            case ast.Compare(left, [operation], [right]) if type(operation) in _COMPARISONS:
                return _applied(_COMPARISONS[type(operation)], self._value(left), self._value(right))
            case ast.Call():
                return self._call(node)
        made = self._path.made
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.expr):
                self._value(child)
        if not isinstance(node, ast.BinOp | ast.Starred):  # such as a comprehension, which may make nothing
            self._path = self._path._replace(made=made)
        return UNKNOWN

    def _named(self, name: str) -> Any:
        """The value of a name that comes from another module."""
        if name.endswith("Extension") and "Build" not in name:
            kinds = frozenset({NATIVE, GPU} if name == GPU_EXTENSION_CLASS else {NATIVE})
            return _Class(kinds, kinds)
        return self._stated.get(name, UNKNOWN)

    def _first(self, operands: Sequence[ast.expr], wanted: bool) -> Any:
        """The value of an `or`, or of an `and`."""
        made, is_sure = self._path.made, True
        for operand in operands:
            value = self._value(operand)
            if not is_sure:
                self._path = self._path._replace(made=made)
            if _truth(value) is wanted:
                return value if is_sure else wanted
            is_sure = is_sure and value is not UNKNOWN
        return value if is_sure else UNKNOWN

    def _choice(self, truth: bool | None, body: ast.expr, otherwise: ast.expr) -> Any:
        start, values, ends = self._path, [], []
        for branch in (body, otherwise) if truth is None else (body if truth else otherwise,):
            self._path = start
            values.append(self._value(branch))
            ends.append(self._path)
        self._path = _joined(ends) or start
        return _either(values)

    def _call(self, node: ast.Call) -> Any:
        function, name = self._value(node.func), ast.unparse(node.func)
        arguments = [self._value(argument) for argument in node.args]
        keywords = {keyword.arg: self._value(keyword.value) for keyword in node.keywords}
        for keyword in node.keywords:  # ext_modules=made_earlier if wanted else []
            is_choice = keyword.arg == "ext_modules" and isinstance(keyword.value, ast.IfExp)
            if is_choice and (keywords[keyword.arg] in ((), None) or self._is_open(keyword.value)):
                self._path = self._path._replace(made=frozenset())
        if isinstance(function, _Class):
            self.possible |= function.possible
            self._path = self._path._replace(made=self._path.made | function.certain)
        elif isinstance(function, ast.FunctionDef) and function not in self._calls:
            return self._enter(function, arguments, keywords)
        elif name.endswith(("getenv", "environ.get")) and arguments and isinstance(arguments[0], str):
            return self._variables.get(arguments[0], [*arguments, keywords.get("default")][1])
        elif name in _CONVERSIONS:
            return _applied(_CONVERSIONS[name], *arguments)
        elif name.rpartition(".")[2] == "product" and any(type(items) is tuple for items in arguments):
            lists = (items if type(items) is tuple else [UNKNOWN] for items in arguments)
            return tuple(itertools.islice(itertools.product(*lists), _MOST_STEPS))
        elif isinstance(node.func, ast.Attribute):
            owner = self._value(node.func.value)
            if isinstance(owner, str) and node.func.attr in ("lower", "upper", "strip"):
                return _applied(getattr(owner, node.func.attr), *arguments)
            if type(owner) is tuple:  # the method may change the list
                self._bind(node.func.value, UNKNOWN)
        return self._stated.get(f"{name}()", UNKNOWN)

    def _is_open(self, choice: ast.expr) -> bool:
        return isinstance(choice, ast.IfExp) and self._value(choice.test) is UNKNOWN

    def _enter(self, function: ast.FunctionDef, arguments: Sequence[Any], keywords: Mapping[Any, Any]) -> Any:
        """Follow a call of one of the script's functions."""
        parameters = [parameter.arg for parameter in function.args.args]
        defaults = zip(parameters[::-1], map(self._value, function.args.defaults[::-1]), strict=False)
        given = dict.fromkeys(parameters, UNKNOWN) | dict(defaults) | dict(zip(parameters, arguments, strict=False))
        caller, outer, self._returns = self._path, self._returns, []
        self._calls.append(function)
        end = self.block(function.body, caller.binding({**given, **keywords}))
        self._calls.pop()
        ends, self._returns = [*self._returns, *([(end, None)] if end else [])], outer
        after = _joined(path for path, _ in ends) or caller
        # It may have changed a global, or a list.
        changed = {name for node in ast.walk(function) if isinstance(node, ast.Global) for name in node.names}
        lists = {name: value for name, value in caller.names.items() if type(value) is tuple}
        changed |= {name for name, value in lists.items() if after.names[name] != value or value in arguments}
        self._path = caller.binding(dict.fromkeys(changed, UNKNOWN))._replace(made=after.made)
        return _either([value for _, value in ends])


def _applied(function: Callable[..., Any], *arguments: Any) -> Any:
    if any(value is UNKNOWN or (type(value) is tuple and UNKNOWN in value) for value in arguments):
        return UNKNOWN
    try:
        return function(*arguments)
    except (TypeError, ValueError):
        return UNKNOWN
