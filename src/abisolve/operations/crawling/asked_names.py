"""The second pass of a crawl: which Python names the crawled packages take from each other.

A package has too many modules to index them all. So the index gets those that these names lead to.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from abisolve.facts.extract.names.module_names import ModuleNames
from abisolve.facts.extract.names.module_needs import IF_ABSENT
from abisolve.facts.extract.names.needs import is_file, top_of
from abisolve.link.names.lookup import Namespace, Presence
from abisolve.link.names.unmet import needs_of
from abisolve.model.package import CandidatePackage, Package


def names_asked_of(packages: Sequence[CandidatePackage]) -> Iterator[tuple[CandidatePackage, tuple[str, ...]]]:
    """Each package that has a top-level module from which any of them takes a name, with those names."""
    by_top: dict[str, set[str]] = defaultdict(set)
    for facts in map(needs_of, packages):
        entries = {entry.partition(" ")[0] for entries in facts.imports.values() for entry in entries}
        taken = {name for entry in entries for name in entry.split(IF_ABSENT)}
        for name in (name for name in taken.union(facts.in_functions) if not is_file(name)):
            by_top[top_of(name)].add(name)
    for package in packages:
        if names := sorted(name for top in package.fact(ModuleNames).submodules for name in by_top.get(top, ())):
            yield package, tuple(names)


def look_up(package: Package, names: Iterable[str], *, is_newest: bool) -> None:
    """Read the facts that these names need. An older release lacks many, so its other code is not searched."""
    namespace = Namespace([package], None if is_newest else Presence.UNSEEN)
    for name in names:
        namespace.find(name)
