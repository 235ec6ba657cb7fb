"""Load every object of an environment, and turn what they lack into verdicts and faults."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from abisolve.link.analysis import evidence
from abisolve.link.analysis.blame import Blame, link_between
from abisolve.link.analysis.gpu import mismatched_builds
from abisolve.link.analysis.gpu.device_code import GpuCode
from abisolve.link.analysis.gpu.first_use import clashes_again, first_use_faults
from abisolve.link.analysis.import_plans import Planner
from abisolve.link.analysis.load_results import Identity, LoadResults
from abisolve.link.analysis.loads import Load, RootOpener
from abisolve.link.analysis.overwrites import overwrites
from abisolve.link.analysis.package_set import Environment, LinkContext
from abisolve.link.analysis.system_needs import system_needs
from abisolve.link.loader.tree import PackageObject
from abisolve.model.faults import Fault, LinkReport, SystemRequirement, Unknown, fault_in
from abisolve.model.object_names import module_tag
from abisolve.model.package import History, Package
from abisolve.model.remarks import Cause, Circumstance, Doubt
from abisolve.util.grouping import unique


def judge(
    context: LinkContext,
    packages: Sequence[Package],
    requires: Mapping[str, Iterable[str]],
    history: History | None = None,
    *,
    everything: bool = False,
) -> LinkReport:
    """Judge a whole environment. Objects that are optional by rule or by name are read only for `everything`."""
    environment = Environment(context, packages, requires)
    for package in environment.native:
        if everything or not context.rules.package(package.name).by_backend:
            package.prefetch(package.listing.objects if everything else environment.roles(package).candidates)
    results = LoadResults()
    first = _Judge(environment, history, results)
    first.planner.plan_ahead(environment.native)
    first.run(environment.native, everything)
    results.add(first_use_faults(environment, first.planner, history))
    # No installer promises an order, so each package whose file was overwritten gets a turn at being last.
    for last in dict.fromkeys(earlier.package for earlier, _ in environment.tree.overwritten):
        reordered = Environment(context, sorted(packages, key=lambda package: package is last), requires)
        _Judge(reordered, history, results).run(reordered.native, everything)
    results.add(overwrites(environment))
    for package in packages:
        results.add(system_needs(environment, package))
    on_gpu = tuple(package.name for package in environment.native if GpuCode(environment, package).exists)
    links = tuple(first.links()) if any(fault.gap for fault in results.faults) else ()
    return results.report(environment)._replace(on_gpu=on_gpu, links=links)


def judge_again(environment: Environment, earlier: Sequence[Fault]) -> tuple[Fault, ...]:
    """The faults that the roots of some `earlier` ones have in another environment, after the same imports.

    Only those roots are opened. But the whole environment is there, since any package may be imported on the way.
    """
    involved = {name for fault in earlier for name in fault.involved}
    packages = [package for package in environment.native if package.name in involved]
    results = LoadResults()
    again = _Judge(environment, None, results, rivals=packages)
    below = (other for package in packages for other in (package, *environment.native_dependencies(package)))
    again.planner.plan_ahead(other for other in unique(below) if other.listing.has_python)
    for package in packages:
        roles, roots = environment.roles(package), {fault.root for fault in earlier if fault.package == package.name}
        again.judge_roots(package, [path for path in roles.modules + roles.declared if path in roots])
    return results.report(environment).faults


def judge_pair(context: LinkContext, user: Package, provider: Package, earlier: Sequence[Fault] = ()) -> list[Fault]:
    """The faults that one package has against a provider, whatever else is installed.

    `earlier` are its faults beside another release. If one of them is still there, the other modules are not tried:
    PyQt6 has thirty, and they need all of Qt.
    """
    modules = {path for path in user.listing.objects if module_tag(path)}
    for known in earlier if len(modules) > 1 else ():
        if known.root == known.failing_object and known.root in modules and (known.symbols or known.versions):
            lacking = {*known.symbols, *known.versions}
            faults = judge_pair(context, _PartOfPackage(user, modules - {known.root}), provider)
            if any(not lacking.isdisjoint(fault.symbols + fault.versions) for fault in faults):
                return faults
    environment = Environment(context, [user, provider], {user.name: [provider.name]})
    if faults := [fault for fault in overwrites(environment) if not fault.is_warning]:
        return faults
    if any(fault.behind for fault in earlier) and (faults := clashes_again(environment, user)):
        return faults
    # Evidence needs no loader model: a release of NumPy 2 is ruled out by its list of files alone.
    if earlier := [fault for fault in earlier if fault.basis == "evidence"]:
        needs = [need for need, kind in evidence.KINDS.items() if kind.goes_first]
        paths = unique(fault.failing_object for fault in earlier)
        found = evidence.faults_again(needs, environment, user, provider, paths)
        again = {fault.failing_object: fault for fault in found}
        if repeated := [fault for fault in earlier if fault.failing_object in again]:
            return [again[fault.failing_object]._replace(root=fault.root) for fault in repeated]
    results = LoadResults()
    _Judge(environment, None, results, only=user.name).run([user], everything=False)
    return [fault for fault in results.faults if fault.certain and fault.providers == (provider.name,)]


class _PartOfPackage:
    """A view of a package that hides some of its objects."""

    def __init__(self, package: Package, paths: Collection[str]) -> None:
        self._package = package
        kept = {path: mark for path, mark in package.listing.objects.items() if path not in paths}
        self.listing = package.listing._replace(objects=kept)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._package, name)


class _Judge:
    """Judges one environment into `results`. With `only`, no other package's objects are bound."""

    def __init__(
        self,
        environment: Environment,
        history: History | None,
        results: LoadResults,
        only: str | None = None,
        rivals: Sequence[Package] | None = None,
    ) -> None:
        self.planner = planner = Planner(environment, rivals)
        self._environment, self._results, self._only = environment, results, only
        self._opener = RootOpener(environment, planner, only)
        self._blame = Blame(environment, planner, history)
        self._installed = environment.tree.installed
        self._judged: set[Identity] = set()
        self._required: list[Load] = []  # the first load of each required root

    def run(self, packages: Sequence[Package], everything: bool) -> None:
        """Judge these packages' objects. With `everything`, also those that nothing is known to load."""
        used = {package.name: self._judge_required(package) for package in packages}
        libraries = self._judge_other_libraries(packages, used)
        for package in packages:
            failing = {load.root.path for load in libraries if load.root.package is package and load.failures}
            self._warn_if_no_alternative_links(package, failing)
            for fault in mismatched_builds.mismatches(self._environment, package, used[package.name]):
                if not self._environment.roles(package).alternatives(fault.root):
                    self._results.add_for_each_root(package, fault)
            self._add_evidence(package)
            if everything:
                for member in self._installed(package, package.listing.objects):
                    if member.identity not in self._judged:
                        self._record([self._opener.load(member)], required=False)

    def links(self) -> Iterator[Fault]:
        """A link for each two packages of which one needs a library of the other, by the shortest way from a root."""
        places = [(depth, load, node) for load in self._required for depth, node in enumerate(load.nodes)]
        seen = set()
        for _, load, node in sorted(places, key=lambda place: (place[2].owner != place[1].root.package.name, place[0])):
            owners = (found.owner for found in node.dependencies.values() if found.owner != node.owner)
            # A GPU toolkit's wheels are pinned by those that use them, so no search chooses among them.
            for provider in (name for name in owners if name and name not in self._environment.rules.toolkit_projects):
                if node.owner and (node.owner, provider) not in seen:
                    seen.add((node.owner, provider))
                    yield link_between(load, node, provider)

    def judge_roots(self, package: Package, paths: Sequence[str]) -> None:
        """Load some objects that must link."""
        for member in self._installed(package, paths):
            self._record_required(self._opener.loads(member))

    def _judge_required(self, package: Package) -> list[str]:
        """Load a package's modules and the libraries that its rule names. Return their paths."""
        roles = self._environment.roles(package)
        paths = roles.modules + roles.declared + self._best_group(package)
        self.judge_roots(package, paths)
        self._results.faults += [fault_in(package, path, Cause.OTHER_INTERPRETER()) for path in roles.unimportable()]
        return paths

    def _judge_other_libraries(self, packages: Sequence[Package], used: dict[str, list[str]]) -> list[Load]:
        """Load the remaining libraries, and return each one's first load. Those that link or are opened join `used`."""
        roles_of = self._environment.roles
        members = [m for package in packages for m in self._installed(package, roles_of(package).other_libraries)]
        libraries = {member.identity: self._opener.loads(member) for member in members}
        closures = {key: {n.member.identity for n in loads[0].nodes if n.member} for key, loads in libraries.items()}
        # The libraries that another object needs, other than through a cycle.
        dependencies = self._judged | {
            other for key, reached in closures.items() for other in reached if key not in closures.get(other, ())
        }
        for key, loads in libraries.items():
            package, path = loads[0].root
            roles = roles_of(package)
            failed = any(load.failures for load in loads)
            # The code is searched for a library's name only once that library has failed.
            opened = (failed or roles.is_library_only) and roles.is_opened(path, is_dependency=key in dependencies)
            if opened:
                self._record_required(loads)
            elif key not in dependencies:
                self._record(loads, required=False)
            if opened or not failed:
                used[package.name].append(path)
        return [loads[0] for loads in libraries.values()]

    def _warn_if_no_alternative_links(self, package: Package, failing: set[str]) -> None:
        for path in sorted(failing):
            alternatives = self._environment.roles(package).alternatives(path)
            if alternatives and failing.issuperset(alternatives):
                cause = Cause.NO_ALTERNATIVE_LINKS(count=len(alternatives))
                self._results.warnings.append(fault_in(package, alternatives[-1], cause, is_warning=True))
                return

    def _add_evidence(self, package: Package) -> None:
        """Record the faults that symbols cannot show, for the objects that load."""
        results, roles = self._results, self._environment.roles(package)
        blamed_on_others = [fault for fault in results.faults if fault.package == package.name and fault.providers]
        if blamed_on_others and self._only:
            return
        refused = {fault.failing_object for fault in blamed_on_others}
        members = self._installed(package, (path for path in roles.candidates if path not in refused))
        loaded = [m.path for m in members if m.identity in results.required or not results.unresolved.get(m.identity)]
        for fault in evidence.object_faults(self._environment, package, loaded):
            is_required = PackageObject(package, fault.root).identity in results.required
            is_needed = is_required or fault.root not in roles.other_libraries
            if is_needed or not fault.providers or roles.is_opened(fault.root, is_dependency=False):
                results.add_for_each_root(package, fault)

    def _best_group(self, package: Package) -> list[str]:
        """The first of `Roles.groups` that links or, failing that, lacks only what the system could supply."""

        def badness(group: list[str]) -> tuple[int, int]:
            loads = [self._opener.load(member) for member in self._installed(package, group)]
            return sum(len(self._faults(load)) for load in loads), sum(bool(load.failures) for load in loads)

        return min(self._environment.roles(package).groups, key=badness, default=[])

    def _faults(self, load: Load) -> list[Fault]:
        return [fault for failure in load.failures for fault in self._blame.faults(load, *failure)]

    def _record_required(self, loads: list[Load]) -> None:
        """Record the loads of a root that must link. If it may be loaded in another way, that is only a warning."""
        if again := self._opener.with_global_libraries(loads[0]):
            load, needs_global = again
            if self._faults(load):
                # The faults leave out the symbols that those libraries have. The verdicts list them all the same,
                # since the real loader may name one of them in its error.
                self._record(loads, required=False)
            else:
                self._results.warnings.append(needs_global)
            loads = [load]
        if warning := self._opener.warning_if_unused(loads[0]):
            self._results.warnings.append(warning)
        self._record(loads, required=not warning)

    def _record(self, loads: list[Load], *, required: bool) -> None:
        """Note what each object in one root's loads lacks. Only a `required` root gives faults."""
        results = self._results
        for load in loads:
            failing = dict(load.failures)
            for node in load.nodes:
                if node.member is None:
                    continue
                identity = node.member.identity
                # What an optional root does to a library says nothing of how required ones load it.
                if required or identity not in results.required or node is load.nodes[0]:
                    found = results.unresolved.setdefault(identity, [])
                    if failing:
                        below = (failing[other] for other in node.closure() if other in failing)
                        found += [unresolved for unresolved in below if unresolved not in found]
                    self._judged.add(identity)
                if required:
                    results.required.setdefault(identity, {})[load.root] = None
        if required:
            self._required.append(loads[0])
            results.faults += self._distinct_faults(loads)
            if self._only is None:
                self._record_system_needs(loads[0])

    def _distinct_faults(self, loads: list[Load]) -> Iterator[Fault]:
        """The faults of a root that is imported first, then those that only another order of imports adds."""
        plain = self._faults(loads[0])
        yield from map(self._with_overwrite, plain)
        known = {(fault.failing_object, fault.missing) for fault in plain}
        for load in loads[1:]:
            assert load.after is not None
            name = load.after.name
            for fault in self._faults(load):
                if (fault.failing_object, fault.missing) not in known:
                    condition = Circumstance.IMPORTED_FIRST(package=name)
                    yield fault._replace(involved=unique((*fault.involved, name)), condition=condition, gap=None)

    def _with_overwrite(self, fault: Fault) -> Fault:
        """The fault, with the order of installation as its condition if an involved package overwrote a file.

        Where the library that was overwritten has the missing symbols, no other provider is to blame.
        """
        tree, found, symbols = self._environment.tree, fault, frozenset(fault.symbols)
        for earlier, later in tree.overwritten:
            name = later.package.name
            if name not in fault.involved or name == fault.package:
                continue
            condition = Circumstance.INSTALLED_LAST(package=name, path=earlier.path)
            # A link stands for its package's library of that name.
            copies = (copy for copy in tree.like_named(earlier.path) if copy.package is earlier.package)
            if name in fault.providers and symbols and any(copy.exports_any(symbols) for copy in copies):
                users = [other for other in fault.involved if other not in fault.providers]
                involved = unique((fault.package, *users, name))
                return fault._replace(involved=involved, providers=(name,), condition=condition)
            if found is fault:
                found = fault._replace(condition=condition)
        return found

    def _record_system_needs(self, load: Load) -> None:
        """Note what a required root needs from the system, and what of it could not be read."""
        results, rules = self._results, self._environment.rules
        has_alternatives = any(load.root.path in group for group in self._environment.roles(load.root.package).groups)
        for node in load.nodes:
            name = node.owner or load.root.package.name
            unresolved = self._environment.loader.unresolved(node)
            if unresolved.unreadable:
                results.unknown.append(Unknown(name, Doubt.UNREADABLE(path=node.path, reason=unresolved.unreadable)))
            for soname in unresolved.libraries:
                if self._blame.library_origin(load.root, node, soname) is None:
                    results.system.append(SystemRequirement(soname, name, False, has_alternatives))
            if node.member is None:
                continue
            found = [soname for soname, dep in node.dependencies.items() if not (dep.member or dep.is_interpreter)]
            assumed = [soname for soname in node.missing if soname not in unresolved.libraries]
            for soname in (*found, *assumed):
                rule = rules.library(soname)
                if not (rule and rule.everywhere):
                    results.system.append(SystemRequirement(soname, name, True, has_alternatives))
