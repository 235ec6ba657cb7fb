"""The members of a uv workspace, and their extras and groups, as far as they can be installed together.

uv names each such part in its markers, as in `extra == 'project-3-app'` or `extra == 'extra-3-app-gpu'`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from abisolve.files.lockfile.lock_format import Choice, Variant


def part_key(package: str, kind: str = "project", name: str = "") -> str:
    """uv's name for a member, or for one of its extras or groups."""
    return f"{kind}-{len(package)}-{package}" + (f"-{name}" if name else "")


def has_part(variant: Sequence[str], member: str, kind: str = "project", name: str = "") -> bool:
    """Whether a member, or one of its extras or groups, is in a variant. With no conflicts, all of them are."""
    return not (variant and member) or part_key(member, kind, name) in variant


def conflict_sets(document: Mapping[str, Any]) -> list[set[str]]:
    """The parts of which no two are installed together. Raise ValueError for a kind that is not known."""

    def key(item: Mapping[str, str]) -> str:
        if unknown := item.keys() - {"package", "extra", "group"}:
            raise ValueError(f"abisolve does not know the key {min(unknown)} of a conflict")
        kind = next((kind for kind in ("extra", "group") if kind in item), "project")
        return part_key(item["package"], kind, item.get(kind, ""))

    return [set(map(key, rivals)) for rivals in document.get("conflicts", ())]


def member_variants(roots: Sequence[Any], conflicts: Sequence[set[str]], choice: Choice) -> list[Variant]:
    """Sets of parts that together cover all that is chosen. Each is labelled by the members that set it apart."""
    needs: dict[str, set[str]] = {}  # by part, those of other members that it requires
    owners: dict[str, str] = {}
    chosen = []
    members = {root["name"] for root in roots}
    for root in roots:
        name = root["name"]
        lists = {("project", ""): root.get("dependencies", ())}
        lists |= {("extra", extra): edges for extra, edges in root.get("optional-dependencies", {}).items()}
        lists |= {("group", group): edges for group, edges in root.get("dev-dependencies", {}).items()}
        for (kind, part), edges in lists.items():
            key = part_key(name, kind, part)
            owners[key], needs[key] = name, {part_key(name)} if kind == "extra" else set()
            for edge in (edge for edge in edges if edge["name"] in members):
                needs[key] |= {part_key(edge["name"])}
                needs[key] |= {part_key(edge["name"], "extra", extra) for extra in edge.get("extra", ())}
            if not part or part in (choice.extras if kind == "extra" else choice.groups):
                chosen.append(key)

    def is_possible(keys: set[str]) -> bool:
        return all(len(rivals & keys) < 2 for rivals in conflicts)

    def with_needs(key: str) -> set[str]:
        found = [key]
        for one in found:
            # Markers can make a member require either of two rivals.
            found += [
                other
                for other in sorted(needs.get(one, ()))
                if other not in found and not _has_rival(other, needs[one], conflicts)
            ]
        return set(found)

    sets: list[set[str]] = []
    while not sets or not set().union(*sets).issuperset(chosen):
        together: set[str] = set()
        for key in sorted(chosen, key=lambda key: any(key in earlier for earlier in sets)):
            if not together or is_possible(together | with_needs(key)):
                together |= with_needs(key)
        sets.append(together)
    shared = set.intersection(*sets)
    return [
        Variant(tuple(sorted({owners[key] for key in keys - shared if key in owners})), tuple(sorted(keys)))
        for keys in sets
    ]


def _has_rival(key: str, among: set[str], conflicts: Sequence[set[str]]) -> bool:
    return any(key in rivals and len(rivals & among) > 1 for rivals in conflicts)
