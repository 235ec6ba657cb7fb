"""What one of the user's own scripts or notebooks takes from other modules.

A library is only imported, and a script is run. So its `__main__` block counts, and the bodies of its loops.
"""

import re
from collections.abc import Iterable
from enum import IntEnum

from abisolve.facts.extract.names.module_needs import ModuleNeeds, bindings, joined
from abisolve.facts.extract.names.needs import platforms_without
from abisolve.facts.extract.names.platforms import truth_of, where
from abisolve.facts.extract.syntax import nodes, outline, parse_source
from abisolve.facts.extract.syntax.conditions import is_guard
from abisolve.facts.extract.syntax.nodes import Node

_FAILURES = frozenset({"ImportError", "ModuleNotFoundError", "AttributeError"})
_INTERRUPTS = frozenset({"KeyboardInterrupt", "SystemExit", "StopIteration"})
_LOOKS_FIRST = re.compile(r"(?i)[hg][ae][st]attr|find_spec|version|available|^has_")
_SWALLOWS = re.compile(r"(?i)suppress|raises|import")
_PYTHON_2 = re.compile(r"""\n[ \t]*(?:(?:print|exec)[ \t]+(?!if\b)["'\w>]|except[ \t]+[\w.]+,[ \t]*[a-z]\w*:)""")
_CELL = re.compile(rb"(?m)^# cell \d+$")
_LAZY_ANNOTATIONS = where(lambda _, minor: minor >= 14)


class Certainty(IntEnum):
    """How sure it is that a name is taken."""

    POSSIBLE = 0  # under a condition, or as an attribute in a function
    LIKELY = 1  # by an import in a function, or in a cell. The rest of the file is of use without it
    CERTAIN = 2  # the script cannot get past it


class ScriptNeeds:
    """One file's needs on one platform. Nothing counts whose failure would be caught, or is tested for."""

    def __init__(self, path: str, data: bytes, platform: int) -> None:
        self.needs: dict[str, Certainty] = {}
        module, code = ModuleNeeds("", data, lambda _: False), outline.without_prose(data)
        self.assigned = set(module.assigned())
        self._platform = platform
        self._variables = {variable: name for variable, (name, *others) in module.variables.items() if not others}
        relative = (statement for statement in outline.imports_in(code) if (statement.source or "").startswith("."))
        shadowed = [name for statement in relative for name in (*statement.names, *statement.aliases)]
        others = outline.IMPORT_LINE.sub("", code)
        for variable in [*shadowed, *(name for name in self._variables if any(bindings(name, others)))]:
            self._variables.pop(variable, None)
        self._has_annotations = "annotations" not in module.variables and not platform & _LAZY_ANNOTATIONS
        is_notebook = path.lower().endswith(".ipynb")
        blocks = [
            None if _PYTHON_2.search(outline.without_prose(part)) else parse_source(part)
            for part in (_CELL.split(data) if is_notebook else [data])
        ]
        self.is_read = any(blocks) or None not in blocks  # or else it is not Python 3
        for block in blocks:
            self._visit(block or (), Certainty.LIKELY if is_notebook else Certainty.CERTAIN, in_function=False)

    def _take(self, name: str, certainty: Certainty) -> None:
        if platforms_without(name) & self._platform:
            self.needs[name] = max(certainty, self.needs.get(name, certainty))

    def _visit(self, block: Iterable[Node], certainty: Certainty, in_function: bool) -> None:
        for node in block:
            parts: Iterable[Node] = ()
            match node:
                case nodes.Import(source=source, names=names) if not (source or "").startswith("."):
                    for name in names:
                        self._take(joined(source, name.strip("*")) if source else name, certainty)
                case nodes.Attribute() if chain := nodes.dotted_name(node):
                    variable, _, attributes = chain.partition(".")
                    if variable in self._variables:
                        name = joined(self._variables[variable], attributes)
                        self._take(name, Certainty.POSSIBLE if in_function else certainty)
                case nodes.If(test=test):
                    holds, fails = (bool(platforms & self._platform) for platforms in truth_of(test, {}))
                    if isinstance(test, nodes.Comparison) and nodes.strings(test.parts) == ["__main__"]:
                        holds, fails = test.operator == "==", test.operator != "=="
                    parts = [test, *(node.body if holds else node.otherwise if fails else ())]
                    is_unknown = not (holds or fails)
                    if is_unknown and not _mentions([test], _LOOKS_FIRST):
                        self._visit([*node.body, *node.otherwise], Certainty.POSSIBLE, in_function)
                    elif not fails and any(isinstance(statement, nodes.Return) for statement in node.body):
                        return self._visit(parts, certainty, in_function)  # what follows is its `else`
                case nodes.Try():
                    catching = (each for each in node.handlers if not _is_for_an_interrupt(each))
                    is_guarded = any(is_guard(handler, _FAILURES) for handler in catching)
                    parts = node.final if is_guarded else [*node.body, *node.otherwise, *node.final]
                case nodes.With():
                    parts = node.managers if _mentions(node.managers, _SWALLOWS) else node.parts
                case nodes.Function():
                    self._visit(node.body, min(certainty, Certainty.LIKELY), in_function=True)
                    parts = [*node.decorators, *node.defaults, *(node.annotations if self._has_annotations else ())]
                case nodes.Assignment(targets=targets, value=value):
                    parts = [value, *(each.owner if isinstance(each, nodes.Attribute) else each for each in targets)]
                case nodes.Conditional() | nodes.Comprehension():
                    if not _mentions([node], _LOOKS_FIRST):
                        self._visit(node.parts, Certainty.POSSIBLE, in_function)
                case _:
                    parts = node.parts
            self._visit(parts, certainty, in_function)
        return None


def _mentions(block: Iterable[Node], pattern: re.Pattern[str]) -> bool:
    return any(pattern.search(nodes.last_name(node)) for node in nodes.walk(block))


def _is_for_an_interrupt(handler: nodes.Handler) -> bool:
    caught = {nodes.last_name(node) for node in nodes.walk(handler.caught)} - {""}
    return bool(caught) and caught <= _INTERRUPTS
