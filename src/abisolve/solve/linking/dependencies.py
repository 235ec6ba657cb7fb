"""The dependencies among packages that were not solved together, such as installed ones."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from abisolve.data.project_names import INSTALLERS
from abisolve.model.facts import Metadata
from abisolve.model.faults import Fault, LinkReport
from abisolve.model.lock import Asked
from abisolve.model.remarks import Cause
from abisolve.model.requires_dist import requirements_of
from abisolve.model.rules import Rules
from abisolve.util.graphs import reachable


def requires_among(
    metadata: Mapping[str, Metadata], present: Collection[str], markers: Mapping[str, str]
) -> dict[str, list[str]]:
    """The names that each package requires, among those `present`.

    Which extras were asked for is not known, so a package that is there for any of them counts.
    """
    needs = {name: requirements_of(stated, ["", *stated.extras], markers) for name, stated in metadata.items()}
    return {name: list(dict.fromkeys(need.name for need in needs[name] if need.name in present)) for name in needs}


def certain_requires(
    metadata: Mapping[str, Metadata], present: Collection[str], markers: Mapping[str, str], asked: Iterable[Asked] = ()
) -> dict[str, list[str]]:
    """As `requires_among`, but as a solve has them: with only the extras that a package or a lock asks for."""
    found: dict[str, dict[str, None]] = {name: {} for name in present}
    pending, seen = [*(Asked("", name) for name in present), *asked], set()
    for by, name, extras in pending:
        if name in found:
            found.get(by, {})[name] = None
            for extra in sorted({"", *extras}):
                if name in metadata and (name, extra) not in seen:
                    seen.add((name, extra))
                    needs = requirements_of(metadata[name], [extra], markers)
                    pending += (Asked(name, need.name, need.extras) for need in needs)
    return {name: sorted(others.keys() - {name}) for name, others in found.items()}


def top_level(requires: Mapping[str, Sequence[str]], named: Collection[str] = ()) -> set[str]:
    """The `named` packages, and those that nothing requires. A circle that nothing else leads to counts whole."""
    required = {other for name, others in requires.items() for other in others if other != name}
    found = {name for name in requires if name in named or name not in required}
    below = {name: reachable([name], requires) for name in requires.keys() - reachable(found, requires)}
    return found | {name for name in below if all(other in below[name] for other in below if name in below[other])}


def with_absent_dependencies(
    report: LinkReport,
    metadata: Mapping[str, Metadata],
    present: Collection[str],
    markers: Mapping[str, str],
    rules: Rules,
) -> LinkReport:
    """The report, with a fault for each missing library that an absent dependency may provide.

    A library of unknown origin is not the system's to supply while a declared dependency is missing.
    """
    faults, system = list(report.faults), []
    for need in report.system:
        is_unexplained = not need.present and need.package in metadata and rules.library(need.soname) is None
        declared = requirements_of(metadata[need.package], (), markers) if is_unexplained else ()
        absent = [other.name for other in declared if other.name not in present and other.name not in INSTALLERS]
        users = (o for o in report.objects if o.distribution == need.package and need.soname in o.missing_libraries)
        if absent and (path := next((entry.path for entry in users if not entry.optional), None)):
            cause = Cause.ABSENT_DEPENDENCY(soname=need.soname, projects=tuple(absent))
            faults.append(Fault(need.package, path, path, (need.package,), libraries=(need.soname,), cause=cause))
        else:
            system.append(need)
    return report._replace(faults=tuple(faults), system=tuple(system))
