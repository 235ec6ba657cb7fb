"""The libraries of a GPU toolkit that are opened long after the import, when a package first uses the GPU.

ctranslate2 imports beside any CUDA, and opens `libcublas.so.12` for its first product of matrices. A wheel that holds
the library is not enough: `dlopen` finds only what is loaded already, on the object's search path, or on the host.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from abisolve.facts.extract.code_hints import CodeHints
from abisolve.facts.extract.main_import import MainImport
from abisolve.facts.extract.named_libraries import NamedLibraries, worth_reading
from abisolve.link.analysis.import_plans import Planner
from abisolve.link.analysis.import_simulation import PackageImport
from abisolve.link.analysis.package_set import Environment
from abisolve.link.loader.tree import PackageObject
from abisolve.model.faults import Fault, fault_in
from abisolve.model.object_names import basename, is_named, library_name, matches
from abisolve.model.package import History, Package, name_and_version, needed_by
from abisolve.model.remarks import Cause, Circumstance, Remark
from abisolve.util.grouping import grouped, unique

_VERSION = re.compile(r"(?:\.so\.|64_)(\d+)[\d._]*(?:\.dll)?$")


class _Need(NamedTuple):
    """A library that an object will open."""

    path: str
    sonames: tuple[str, ...]  # any one of them serves. The newest is first
    is_certain: bool = True  # a string alone may name a library for a feature that few use, as with NCCL


def family(soname: str) -> str:
    """What the versions of a library have in common: `libcudnn` for libcudnn.so.8 and for libcudnn_ops.so.9."""
    return re.split(r"[_.-]|64_", library_name(soname))[0]


def major(soname: str) -> int:
    """The version in a library's name, or 0."""
    return int(match[1]) if (match := _VERSION.search(soname)) else 0


def first_use_faults(environment: Environment, planner: Planner, history: History | None) -> Iterator[Fault]:
    """What the packages will not find of a toolkit. It is a fault only for a stated GPU, and if versions can mend it.

    With no such GPU and no toolkit among the packages, the machine is meant to supply it all, or the CPU to be used.
    """
    rules = environment.rules
    toolkits = [package for package in environment.native if package.name in rules.toolkit_projects]
    has_toolkit = toolkits or any(environment.build(framework).kind == "cuda" for framework in environment.frameworks)
    for package in environment.native if has_toolkit or environment.context.is_for_cuda else ():
        if package not in toolkits and package not in environment.frameworks and not package.listing.is_conda:
            checks = _FirstUse(environment, planner, package)
            yield from checks.faults(history)
            yield from checks.borrowed_at_import()


def clashes_again(environment: Environment, user: Package) -> list[Fault]:
    """The clash of a package with the framework, if any. The environment need have no other packages."""
    return [fault for fault in _FirstUse(environment, Planner(environment), user).faults(None) if fault.providers]


class _FirstUse:
    """The needs of one package."""

    def __init__(self, environment: Environment, planner: Planner, package: Package) -> None:
        self._environment, self._planner, self._package = environment, planner, package
        self._rules, self._tree, self._is_stated = environment.rules, environment.tree, environment.context.is_for_cuda

    def faults(self, history: History | None) -> Iterator[Fault]:
        """The first clash with another version of a library. Without one, what else is not found."""
        unmet = [need for need in self._needs() if not any(self._finds(need.path, name) for name in need.sonames)]
        absent = [need for need in unmet if not any(map(self._tree.named, need.sonames))]
        if clash := next(filter(None, map(self._clash, absent)), None):
            yield clash
            return
        warnings: list[tuple[str, Remark]] = []
        for need in unmet:
            if need not in absent:
                warnings += self._out_of_reach(need)
        left_to_machine = []
        for need in absent if self._is_stated else ():
            if need.is_certain and (project := self._project_to_add(need, history)):
                name = self._package.name
                yield Fault(name, "", need.path, (name,), libraries=need.sonames[:1], add=project, basis="gpu")
            elif self._is_telling(need):
                left_to_machine.append(need)
        if left_to_machine:
            sonames = unique(need.sonames[0] for need in left_to_machine)
            warnings.insert(0, (left_to_machine[0].path, Cause.LEFT_TO_MACHINE(sonames=sonames)))
        if warnings:
            yield fault_in(self._package, *warnings[0], is_warning=True)

    def borrowed_at_import(self) -> Iterator[Fault]:
        """A warning if the import needs a toolkit's library that only a package which it never imports would load."""
        package, roles = self._package, self._environment.roles(self._package)
        dependencies = self._environment.native_dependencies(package)
        for step in self._planner.plan(package).first:
            other = self._tree.packages[step.name]
            if other in dependencies or not package.listing.has_python:
                continue
            for path in roles.modules:
                alone = self._planner.open(self._planner.after(()).fork(), PackageObject(package, path))
                lacking = [name for node in alone.closure() for name in node.missing]
                is_borrowed = lacking and all(map(self._rules.is_toolkit, lacking))
                if not (is_borrowed and self._planner.after((step,)).loaded_as(lacking[0])):
                    continue
                if roles.import_role(path) == "main" and not self._imports(other):
                    cause = Cause.BORROWED_LIBRARY(soname=lacking[0], package=other.name, when="to be imported")
                    yield fault_in(package, path, cause, is_warning=True)
                    return

    def _needs(self) -> Iterator[_Need]:
        """What the rules say that its objects open or need late, and the toolkit's sonames among their strings."""
        package, rules = self._package, self._rules
        for path in package.listing.objects:
            rule = rules.library(basename(path))
            opened = rule.opens if rule else ()
            if matches(path, rules.package(package.name).first_use):
                opened = tuple(filter(rules.is_toolkit, needed_by(package, path)))
            yield from (_Need(path, (soname,)) for soname in opened)
        for path in worth_reading(package, self._environment.roles(package).candidates, rules):
            whole, endings = package.fact(NamedLibraries, path)
            linked = set(map(family, needed_by(package, path)))
            for name, sonames in grouped((family(soname), soname) for soname in sorted(whole | endings)).items():
                is_named_whole = any(
                    major(soname) and rules.is_toolkit(soname) for soname in whole.intersection(sonames)
                )
                # With `libcublas.so.%d`, the code chooses the version.
                is_open_ended = any(re.search(r"[%{]|\.$", soname) for soname in sonames)
                if is_named_whole and not is_open_ended and name not in linked:
                    yield _Need(path, tuple(sorted(sonames, key=major, reverse=True)), is_certain=False)

    def _finds(self, path: str, soname: str) -> bool:
        """Whether an object's `dlopen` finds a library, once its package has been imported."""
        package, planner = self._package, self._planner
        if soname in self._environment.host.runtime.assumed_libraries:
            return True
        process = planner.after((PackageImport(package.name),)).fork()
        if process.open_by_name(soname, planner.open(process, PackageObject(package, path))):
            return True
        members = self._tree.named(soname)
        # The rest of cuDNN is loaded once another package has used it. That will do, unless a GPU is stated.
        rule = self._rules.library(basename(path))
        if members and rule and soname in rule.opens and not self._is_stated:
            return True
        # Its code may open the library by its path, as `onnxruntime.preload_dlls()` does.
        names = package.fact(CodeHints).names if members and package.listing.has_python else ()
        return any(member.package is package or is_named(member.path, names, in_full=True) for member in members)

    def _clash(self, need: _Need) -> Fault | None:
        """The fault or the warning of a need for which the packages have only another version."""
        package, soname, wanted = self._package, need.sonames[0], set(map(major, need.sonames))

        def other_version(names: Iterable[str]) -> str | None:
            """One of these libraries that is of the need's family, unless any has a version that it names."""
            related = [name for name in names if family(name) == family(soname) and major(name)]
            return min(related, key=len, default=None) if wanted.isdisjoint(map(major, related)) else None

        def fault(provider: Package, instead: str, way_out: Remark) -> Fault:
            cause = Cause.NEEDED_AT_FIRST_USE(soname=soname, package=name_and_version(provider), instead=instead)
            involved = package.name, provider.name
            found = Fault(package.name, need.path, need.path, involved, cause=cause, condition=way_out, is_warning=True)
            return found._replace(behind=package.name if major(soname) < major(instead) else provider.name)

        for framework in self._environment.frameworks:
            # What it lacks counts too, since a pair is judged without the toolkit's wheels.
            nodes = (
                node for node in self._planner.after((PackageImport(framework.name),)).places.values() if node.member
            )
            names = (name for node in nodes for name in (basename(node.path), *node.missing))
            if instead := other_version(names):
                found = fault(framework, instead, Circumstance.STATE_THE_GPU())
                if not self._is_stated:
                    return found
                return found._replace(
                    root="",
                    providers=(framework.name,),
                    libraries=(soname,),
                    condition=None,
                    note=Circumstance.SUPPLY_LIBRARY(soname=soname, package=package.name),
                    certain=False,
                    basis="gpu",
                    is_warning=False,
                )
        toolkits = (other for other in self._environment.native if other.name in self._rules.toolkit_projects)
        for toolkit in toolkits:
            if instead := other_version(map(basename, toolkit.listing.objects)):
                found = fault(toolkit, instead, Circumstance.MACHINE_MUST_HAVE())
                # Another release helps only if it would find that wheel's library, as this one's code would.
                return found if self._finds(need.path, instead) else found._replace(behind=None)
        return None

    def _out_of_reach(self, need: _Need) -> Iterator[tuple[str, Remark]]:
        """What it takes to find a library that some wheel has: another import first, or a search path."""
        soname, member = next((name, member) for name in need.sonames for member in self._tree.named(name))
        if supplier := next((step for name in need.sonames for step, _ in self._planner.suppliers(name)), None):
            is_imported = self._imports(self._tree.packages[supplier.name])
            if self._is_stated and not is_imported and self._is_telling(need):
                yield need.path, Cause.BORROWED_LIBRARY(soname=soname, package=supplier.name, when="at its first use")
        elif self._is_telling(need):
            folder = member.path.rpartition("/")[0]
            yield need.path, Cause.OFF_THE_PATH(soname=soname, package=member.package.name, folder=folder)

    def _is_telling(self, need: _Need) -> bool:
        """Whether a need is worth a word though nothing clashes. One name for every CUDA, as NCCL's, is not."""
        rule = self._rules.library(need.sonames[0])
        return need.is_certain or (rule is not None and len(rule.projects) <= 1)

    def _imports(self, other: Package) -> bool:
        """Whether the package's own import may reach another package."""
        reached = self._package.fact(MainImport).modules if self._package.listing.has_python else ()
        return any(module.partition("/")[0] in other.listing.directories for module in reached)

    def _project_to_add(self, need: _Need, history: History | None) -> str | None:
        """The wheel that completes a framework's toolkit with a library, if the object would then find it."""
        environment, package, soname = self._environment, self._package, need.sonames[0]
        rule, builds = self._rules.library(soname), map(environment.build, environment.frameworks)
        cuda = next((build.major for build in builds if build.kind == "cuda"), None)
        if not (history and cuda and rule and rule.projects) or any(map(self._tree.packages.get, rule.projects)):
            return None
        project = rule.project_for(cuda)
        if (added := history.newest(project)) is None:
            return None
        larger = environment.with_dependency(package, added)
        return project if _FirstUse(larger, Planner(larger), package)._finds(need.path, soname) else None
