"""How a lock names its targets: in full in its header, and by short labels in its notes.

These spellings are part of the lock format, so they never change. Messages use them too.
"""

from collections.abc import Collection, Iterable, Sequence

from abisolve.model.target import Interpreter, Target
from abisolve.util.grouping import grouped
from abisolve.util.words import listed


def target_name(target: Target) -> str:
    """Such as `CPython 3.12 on win_amd64, torch backend cu126`."""
    return str(target.interpreter) + (f", torch backend {target.backend}" if target.backend else "")


def labels_of(interpreter: Interpreter) -> tuple[str, str, str]:
    """The labels that a note may name a target by: its platform, its Python, and both."""
    python = f"Python {str(interpreter).split()[1]}"
    return interpreter.platform.name, python, f"{python} on {interpreter.platform.name}"


def labels_for(positions: Collection[int], targets: Sequence[Target]) -> tuple[str, ...]:
    """The fewest labels that name the targets at some positions. There are none if that is all of them."""
    if len(set(positions)) == len(targets):
        return ()
    labels = [labels_of(target.interpreter) for target in targets]
    found, unnamed = [], set(positions)
    for kind in range(3):
        for label in dict.fromkeys(labels[at][kind] for at in sorted(unnamed)):
            named = {at for at, choices in enumerate(labels) if choices[kind] == label}
            if named.issubset(positions):
                found.append(label)
                unnamed -= named
    return tuple(found)


def each_once(lines_by_target: Sequence[Iterable[str]], targets: Sequence[Target]) -> tuple[str, ...]:
    """The lines of all targets, without repeats. One that only some have starts like `for win_amd64: `."""
    positions = grouped((line, position) for position, lines in enumerate(lines_by_target) for line in lines)
    labels = {line: labels_for(positions[line], targets) for line in positions}
    return tuple(f"for {listed(labels[line])}: {line}" if labels[line] else line for line in labels)
