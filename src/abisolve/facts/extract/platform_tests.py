"""The value that a test of the platform in Python code has on a system."""

from abisolve.facts.extract.syntax import nodes
from abisolve.facts.extract.syntax.nodes import Node
from abisolve.model.package import SystemName

_VALUES: dict[SystemName, dict[str, str]] = {
    "linux": {"platform": "linux", "system": "Linux", "name": "posix"},
    "macos": {"platform": "darwin", "system": "Darwin", "name": "posix"},
    "windows": {"platform": "win32", "system": "Windows", "name": "nt"},
}
_MODULES = ("sys", "os", "platform")


def holds_on(system: SystemName, test: Node) -> bool | None:
    """The value of a test such as `sys.platform == "darwin"`. None for any other kind of test."""
    match test:
        case nodes.Not(parts=[operand]):
            holds = holds_on(system, operand)
            return None if holds is None else not holds
        case nodes.Comparison(left=left, operator=operator, right=right):
            ours, others = _value(system, left) or _value(system, right), _constants(right) or _constants(left)
            if ours and others and operator in ("==", "!="):
                return (ours in others) == (operator == "==")
            if ours and others and operator in ("in", "not in"):
                # `"win" in sys.platform` looks for a part of the text.
                is_in = others[0] in ours if isinstance(left, nodes.Text) else ours in others
                return is_in == (operator == "in")
        case nodes.Call(function=nodes.Attribute(owner=subject, name="startswith"), arguments=[prefixes]):
            if (ours := _value(system, subject)) and (others := _constants(prefixes)):
                return ours.startswith(others)
    return None


def _value(system: SystemName, node: Node) -> str | None:
    """What `sys.platform`, `os.name` or `platform.system()` gives. Modules are often imported with an underscore."""
    match node.function if isinstance(node, nodes.Call) else node:
        case nodes.Attribute(owner=nodes.Name(name=module), name=name) if module.lstrip("_") in _MODULES:
            return _VALUES[system].get(name)
    return None


def _constants(node: Node) -> tuple[str, ...]:
    return tuple(nodes.strings(node.parts if isinstance(node, nodes.Collection) else [node]))
