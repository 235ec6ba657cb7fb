"""Extensions that were built against another minor release of their framework.

torch's C++ layouts change between minor releases, so an extension can find every symbol and then abort.
"""

import re
from collections.abc import Iterator, Mapping, Sequence

from packaging.specifiers import SpecifierSet

from abisolve.data.project_names import RECORDED_FRAMEWORKS
from abisolve.facts.extract.build_record import BuildRecord
from abisolve.link.analysis.package_set import Environment
from abisolve.model.facts import SharedObject
from abisolve.model.faults import Fault, fault_against
from abisolve.model.package import Package, name_and_version
from abisolve.model.remarks import Cause
from abisolve.model.requires_dist import all_of, requirements_of

Series = tuple[int, int]


def examine(environment: Environment, package: Package, paths: Sequence[str]) -> Iterator[Fault]:
    """Faults of the objects that use a framework's C++ interface, and were built against another series of it."""
    for framework in environment.frameworks:
        tied, series = tied_objects(environment, package, paths, framework), _series(framework.version)
        if not tied or series is None:
            continue
        name, present, record = framework.name, name_and_version(framework), package.fact(BuildRecord)
        built, first_refused = [], None
        if name in RECORDED_FRAMEWORKS:
            built = [text for text in record.built_for.get(name, ()) if "dev" not in text or "dev" in framework.version]
            built += [f"{major}.{minor}" for major, minor in labelled_series(name, package.version.partition("+")[2])]
            first_refused = _series(record.below.get(name, ""))
        declared = _declared(package, name, environment.markers)
        if built and series not in map(_series, built):
            cause = Cause.BUILT_AGAINST(framework=name, versions=tuple(built), present=present)
        elif first_refused and series >= first_refused:
            cause = Cause.REFUSES_VERSION(framework=name, first=record.below[name], present=present)
        elif not built and not _admits(declared, series):
            cause = Cause.DECLARES_OTHER(requirement=f"{name}{declared}", present=present)
        else:
            # The wheel does not say. solve/linking/other_releases.py keeps or drops this guess, by upload dates.
            if not built and any(_admits(declared, (series[0], series[1] + step)) for step in (-1, 1)):
                yield fault_against(package, tied[0], framework)._replace(basis="guess", is_warning=True)
            continue
        yield from (fault_against(package, path, framework, cause) for path in tied)


def labelled_series(framework: str, label: str) -> list[Series]:
    """The series of a framework that a local version may name, such as torch 2.9 for `cu12torch2.9`."""
    found = (parts for pattern in RECORDED_FRAMEWORKS[framework] for parts in re.findall(pattern, label))
    return [(int(major), int(minor)) for major, minor in found]


def tied_objects(environment: Environment, package: Package, paths: Sequence[str], framework: Package) -> list[str]:
    """Those of these objects that use a framework's C++ interface."""
    signs = environment.rules.package(framework.name).unstable
    return [
        path
        for path in paths
        if isinstance(facts := package.object(path), SharedObject)
        and environment.extends(package, path, framework)
        and any(_imports_from(facts, sign) for sign in signs)
    ]


def _imports_from(facts: SharedObject, sign: str) -> bool:
    """Whether an object imports a symbol with a prefix, or with a part such as `@at@@`: MSVC puts namespaces last."""
    return any(facts.imports.containing(sign) if sign.startswith("@") else facts.imports.starting_with(sign))


def _series(version: str) -> tuple[int, int] | None:
    """The major and minor numbers of a version."""
    match = re.match(r"(\d{1,9})\.(\d{1,9})", version)
    return (int(match[1]), int(match[2])) if match else None


def _declared(package: Package, project: str, markers: Mapping[str, str]) -> SpecifierSet:
    """The versions of a project that a package asks for: under no extra or, failing that, the same under each."""

    def under(extras: Sequence[str]) -> list[SpecifierSet]:
        return [need.specifier for need in requirements_of(package.metadata, extras, markers) if need.name == project]

    specifiers = under(())
    if not specifiers and len(optional := set(under([*package.metadata.extras, project]))) == 1:
        specifiers = list(optional)
    return all_of(specifiers)


def _admits(declared: SpecifierSet, series: tuple[int, int]) -> bool:
    """Whether a specifier admits any release of a series. Patch releases share their layouts."""
    named = (part.version for part in declared if _series(part.version) == series and "*" not in part.version)
    probes = [*(f"{series[0]}.{series[1]}.{patch}" for patch in range(10)), *named] if series[1] >= 0 else []
    return any(declared.contains(probe, prereleases=True) for probe in probes)
