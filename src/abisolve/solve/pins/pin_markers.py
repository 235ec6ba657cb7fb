"""On which of a target's machines each locked project is needed, where the target leaves some markers open.

A project that is required only under `python_full_version < '3.11.3'` keeps that marker in a lock for 3.11, and so does
whatever only that project needs.
"""

from collections.abc import Iterable, Iterator

from packaging.requirements import Requirement

from abisolve.files.inputs.applicable_lines import direct_file
from abisolve.model.filenames import normal_name
from abisolve.model.open_markers import ALWAYS, NEVER, OPEN, Condition, both, condition_of, either
from abisolve.model.requires_dist import conditional_requirements
from abisolve.solve.solver import Solved

_Node = tuple[str, str]  # a project, and one of its extras or the empty string


def conditions_in(solved: Solved) -> dict[str, Condition]:
    """The condition of each project: that of any chain of requirements from the request to it.

    It is empty for a target that leaves no marker open.
    """
    markers = solved.target.markers
    if OPEN not in markers:
        return {}
    queue: list[tuple[_Node, Condition]] = []
    for line in solved.given.requirements:
        need = line.requirement
        name = direct_file(line, solved.repository).name if need.url else normal_name(need.name)
        # pip takes no marker on an editable.
        condition = ALWAYS if line.editable else condition_of(str(need.marker or ""), markers)
        queue += ((node, condition) for node in _nodes(name, need.extras))
    selection, found = solved.solution.selection, dict[_Node, Condition]()

    def spread(queue: list[tuple[_Node, Condition]]) -> None:
        """Widen each node's condition by another, and pass that on to what the node needs."""
        while queue:
            node, condition = queue.pop()
            wider = either([found.get(node, NEVER), condition])
            if node[0] in selection.files and wider != found.get(node, NEVER):
                found[node] = wider
                queue += ((other, both(wider, edge)) for other, edge in _edges(node, solved))

    spread(queue)
    # An override takes the place of a requirement, with its marker and its extras.
    overridden = {normal_name(line.requirement.name) for line in solved.problem.overrides}
    nodes = (node for name in selection.files for node in _nodes(name, selection.extras[name]))
    spread([(node, ALWAYS) for node in nodes if node not in found or node[0] in overridden])
    return {name: found[name, ""] for name in selection.files}


def _edges(node: _Node, solved: Solved) -> Iterator[tuple[_Node, Condition]]:
    """What a project, or an extra of it, needs."""
    (name, extra), selection = node, solved.solution.selection
    metadata = solved.repository.metadata(selection.files[name])

    def needs(extra: str) -> list[tuple[Requirement, Condition]]:
        return list(conditional_requirements(metadata, [extra], solved.target.markers))

    for need, condition in needs(extra):
        yield from ((other, condition) for other in _nodes(need.name, need.extras))
    if not extra:
        # Native code or a trial may call for more than the metadata does.
        stated = {need.name for one in ("", *selection.extras[name]) for need, _ in needs(one)}
        unstated = set(selection.requires[name]) - stated | set(solved.problem.undeclared.get(name, ()))
        unstated |= {other for other, fault in solved.solution.inferred.items() if fault.package == name}
        yield from ((node, ALWAYS) for other in unstated for node in _nodes(other, selection.extras.get(other, ())))


def _nodes(name: str, extras: Iterable[str]) -> list[_Node]:
    return [(name, ""), *((name, normal_name(extra)) for extra in extras)]
