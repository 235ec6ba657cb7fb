"""Which of the locked projects a build gets, and which of those it is compiled against."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from abisolve.data.project_names import BUILD_MODULES, INSTALLERS, NUMPY, NUMPY_FOR_ALL_BUILDS
from abisolve.environment.building.build_needs import BuildNeeds
from abisolve.model.filenames import normal_name, parse_version
from abisolve.model.package_file import PackageFile
from abisolve.model.requires_dist import all_of
from abisolve.solve.solver import Solved
from abisolve.util.grouping import grouped


class Providers(NamedTuple):
    """The locked projects in one build's environment."""

    against: list[str]  # another file of one of these calls for another build
    given: list[str]  # those, and the pure-Python helpers
    declared: Mapping[str, SpecifierSet]  # what the source asks of each project, for its build
    requirements: list[str]  # for the modules that it imports, and that neither it nor the lock supplies


def owners(module: str, solved: Solved) -> list[str]:
    """The locked projects that have a top-level module. One that is not built yet is known by its name alone."""

    def has(file: PackageFile) -> bool:
        if file.name == normal_name(module):
            return True
        return file.is_binary and module in solved.repository.package(file).listing.directories

    return [name for name, file in solved.files.items() if name not in INSTALLERS and has(file)]


def providers_of(name: str, needs: BuildNeeds, missed: Collection[str], solved: Solved) -> Providers:
    """The providers of a project's build. `missed` are the modules for lack of which it has failed."""
    declared, rules = _specifiers(needs.declared, solved.target.markers), solved.target.rules

    def projects(modules: Iterable[str]) -> set[str]:
        return {owner for module in modules for owner in owners(module, solved)}

    cimported, sure = projects(needs.cimports), projects([*needs.sure_imports, *missed])
    # What a script imports under a condition may only be probed for, unless there is something to compile against.
    optional = {other for other in projects(needs.imports) if _has_interface(other, solved)}
    against, given = [], []
    for other in sorted({*cimported, *sure, *optional, *(declared.keys() & solved.files.keys())} - {name, *INSTALLERS}):
        file, asked = solved.files[other], declared.get(other, SpecifierSet())
        is_linked = other in cimported or _has_interface(other, solved)
        if not asked.contains(file.version, prereleases=True):
            is_used_later = other in (NUMPY, *cimported, *solved.solution.selection.requires[name])
            if not (is_linked and is_used_later) and not rules.is_framework(other):
                continue  # a tool, such as Cython, is of the version that the source asks for
            if other == NUMPY and _asks_for_newer_numpy(asked, file):
                continue
        given.append(other)
        if is_linked or not file.is_binary or solved.repository.package(file).listing.objects:
            against.append(other)
    lacking = [module for module in (*needs.sure_imports, *missed) if module in BUILD_MODULES]
    return Providers(against, given, declared, [BUILD_MODULES[module] for module in lacking])


def absent_frameworks(needs: BuildNeeds, missed: Collection[str], solved: Solved) -> list[str]:
    """The framework that a source is an extension of, if the lock lacks it. mmcv does not require torch."""
    declared = _specifiers(needs.declared, solved.target.markers)
    modules = {*missed, *(module for module in needs.includes if module in (*needs.imports, *declared))}
    found = {module: framework for module in modules if (framework := solved.target.rules.framework_of(module))}
    # One with extensions for several, as horovod is, builds those whose frameworks it finds.
    wanted = found if len(found) == 1 else found.keys() & missed
    return [found[module] for module in sorted(wanted) if not owners(module, solved)]


def _has_interface(name: str, solved: Solved) -> bool:
    """Whether a locked project is a framework, or ships headers or libraries for others to use."""
    file = solved.files[name]
    if solved.target.rules.is_framework(name) or not file.is_binary:
        return True
    listing = solved.repository.package(file).listing
    objects = (path.split("/") for path in listing.objects)
    has_library = any(len(parts) <= 3 and parts[-1].startswith("lib") and "." not in parts[0] for parts in objects)
    return has_library or any(folder.endswith("/include") for folder in listing.directories)


def _asks_for_newer_numpy(asked: SpecifierSet, locked: PackageFile) -> bool:
    """Whether a source wants a NumPy whose builds also run on the locked one."""
    floors = (parse_version(clause.version) for clause in asked if clause.operator in (">=", ">", "~="))
    return any(floor and floor >= Version(NUMPY_FOR_ALL_BUILDS) and floor > locked.version for floor in floors)


def _specifiers(lines: Iterable[str], markers: Mapping[str, str]) -> dict[str, SpecifierSet]:
    found = []
    for line in lines:
        with suppress(InvalidRequirement):  # the build says what is wrong with it
            need = Requirement(line)
            if not need.marker or need.marker.evaluate({**markers, "extra": ""}):
                found.append((normal_name(need.name), need.specifier))
    return {name: all_of(specifiers) for name, specifiers in grouped(found).items()}
