"""The conditions in Python code whose value is known without running it, such as a test of the platform."""

from collections.abc import Collection

from abisolve.facts.extract.syntax import nodes
from abisolve.facts.extract.syntax.nodes import Node
from abisolve.model.package import SystemName

_VALUES: dict[SystemName, dict[str, str]] = {
    "linux": {"platform": "linux", "system": "Linux", "name": "posix"},
    "macos": {"platform": "darwin", "system": "Darwin", "name": "posix"},
    "windows": {"platform": "win32", "system": "Windows", "name": "nt"},
}
_MODULES = {"platform": "sys", "system": "platform", "name": "os"}


def is_never_true_at_import(test: Node) -> bool:
    """Whether a test is `TYPE_CHECKING` or `__name__ == "__main__"`."""
    if isinstance(test, nodes.Comparison):
        return test.operator == "==" and nodes.strings([test.right]) == ["__main__"]
    return nodes.last_name(test) == "TYPE_CHECKING"


def is_guard(handler: nodes.Handler, failures: Collection[str]) -> bool:
    """Whether an `except` clause carries on after one of some exceptions."""
    caught = {nodes.last_name(node) for node in nodes.walk(handler.caught)} - {""}
    # A name such as `Exception` or `import_errors` may stand for any of them.
    catches = not caught or any(name in failures or not name.endswith("Error") for name in caught)
    return catches and not any(isinstance(statement, nodes.Raise) for statement in handler.body)


def holds_on(system: SystemName, test: Node) -> bool | None:
    """The value of a test such as `sys.platform == "darwin"`. None for any other kind of test."""
    match test:
        case nodes.Not(parts=[operand]):
            holds = holds_on(system, operand)
            return None if holds is None else not holds
        case nodes.Comparison(left=left, operator=operator, right=right):
            actual, constants = _value(system, left) or _value(system, right), _constants(right) or _constants(left)
            if actual and constants and operator in ("==", "!="):
                return (actual in constants) == (operator == "==")
            if actual and constants and operator in ("in", "not in"):
                # `"win" in sys.platform` looks for a part of the text.
                within = constants[0] if isinstance(right, nodes.Text) else constants
                is_in = constants[0] in actual if isinstance(left, nodes.Text) else actual in within
                return is_in == (operator == "in")
        case nodes.Call(function=nodes.Attribute(owner=subject, name="startswith"), arguments=[prefixes]):
            if (actual := _value(system, subject)) and (constants := _constants(prefixes)):
                return actual.startswith(constants)
    return None


def _value(system: SystemName, node: Node) -> str | None:
    """What `sys.platform`, `os.name` or `platform.system()` gives. Modules are often imported with an underscore."""
    match node.function if isinstance(node, nodes.Call) else node:
        case nodes.Attribute(owner=nodes.Name(name=module), name=name) if module.lstrip("_") == _MODULES.get(name):
            return _VALUES[system].get(name)
    return None


def _constants(node: Node) -> tuple[str, ...]:
    return tuple(nodes.strings(node.parts if isinstance(node, nodes.Collection) else [node]))
