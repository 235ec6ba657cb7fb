"""The second pass of a crawl: which Python names the crawled packages take from each other.

A package has too many modules to index them all. So the index gets those that these names lead to.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from abisolve.facts.extract.names.module_names import ModuleNames
from abisolve.facts.extract.names.module_needs import IF_ABSENT
from abisolve.facts.extract.names.needs import is_file, top_of
from abisolve.link.names.lookup import Namespace, Presence
from abisolve.link.names.unmet import needs_of
from abisolve.model.package import CandidatePackage, Package
from abisolve.model.requires_dist import requirements_on
from abisolve.util.grouping import grouped


class AskedNames(NamedTuple):
    """The names that other packages take from one."""

    all: tuple[str, ...] = ()
    # Those that a lock is likely to need, and so are worth a search of the package if its modules do not show them.
    likely: tuple[str, ...] = ()

    def look_up(self, package: Package) -> None:
        """Read the facts that they lead to."""
        for names, presumed in ((self.all, Presence.MAYBE), (self.likely, None)):
            list(map(Namespace([package], presumed).find, names))


def names_asked_of(packages: Sequence[CandidatePackage]) -> Iterator[tuple[CandidatePackage, AskedNames]]:
    """Each package from which another takes names.

    A package asks the releases that it admits. With no requirement, as torch-xla has none on torch, it asks the newest
    and those of its own series.
    """
    releases = grouped((package.name, package.file.version) for package in packages)
    tops = dict.fromkeys((top, package.name) for package in packages for top in package.fact(ModuleNames).submodules)
    owners = grouped(tops)
    asked: dict[object, tuple[set[str], set[str]]] = defaultdict(lambda: (set(), set()))
    for user in packages:
        facts = needs_of(user)
        entries = {entry.partition(" ")[0] for entries in facts.imports.values() for entry in entries}
        at_import = {name for entry in entries if not is_file(entry) for name in entry.split(IF_ABSENT)}
        for top, names in grouped((top_of(name), name) for name in at_import.union(facts.in_functions)).items():
            for project in owners.get(top, ()):
                versions = set(releases[project])
                stated = [requirement.specifier for requirement, _ in requirements_on(user.metadata, project)]
                admitted = {version for specifier in stated for version in specifier.filter(versions)}
                series = {version for version in versions if version.release[:2] == user.file.version.release[:2]}
                for version in admitted or {max(versions), *series}:
                    asked[project, version][0].update(names)
                if admitted and user.file.version == max(releases[user.name]):
                    asked[project, max(admitted)][1].update(at_import.intersection(names))
    for package in packages:
        if found := asked.get((package.name, package.file.version)):
            yield package, AskedNames(*(tuple(sorted(names)) for names in found))
