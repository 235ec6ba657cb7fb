"""Gather what each load showed into one report."""

from collections.abc import Iterable

from abisolve.link.analysis.package_set import Environment
from abisolve.link.loader.process import Unresolved
from abisolve.link.loader.tree import PackageObject
from abisolve.model.faults import Fault, LinkReport, ObjectVerdict, SystemRequirement, Unknown, Verdict, is_allowed
from abisolve.model.package import Package
from abisolve.model.remarks import Doubt
from abisolve.util.grouping import grouped, unique

Identity = tuple[str, str]  # `PackageObject.identity`


class LoadResults:
    """What the loads of one environment showed, under all its orders of installation."""

    def __init__(self) -> None:
        self.unresolved: dict[Identity, list[Unresolved]] = {}  # of each object and all that it needs
        self.required: dict[Identity, dict[PackageObject, None]] = {}  # each with the roots that reach it
        self.faults: list[Fault] = []
        self.warnings: list[Fault] = []
        self.system: list[SystemRequirement] = []
        self.unknown: list[Unknown] = []

    def add(self, findings: Iterable[Fault | SystemRequirement]) -> None:
        """Record faults, warnings and system requirements that were found without a load."""
        for found in findings:
            if isinstance(found, SystemRequirement):
                self.system.append(found)
            else:
                (self.warnings if found.is_warning else self.faults).append(found)

    def add_for_each_root(self, package: Package, fault: Fault) -> None:
        """Record a fault of one object as a fault of each root that loads it. A warning is recorded once."""
        roots = {} if fault.is_warning else self.required.get(PackageObject(package, fault.failing_object).identity, {})
        if not roots:
            self.add([fault])
        for root in roots:
            name = root.package.name
            self.faults.append(fault._replace(package=name, root=root.path, involved=unique((name, *fault.involved))))

    def report(self, environment: Environment) -> LinkReport:
        """The verdict on each object that was loaded, and the faults without repeats."""

        def stands_for(fault: Fault, other: Fault) -> bool:
            if fault.providers != other.providers and is_allowed(fault, environment.context.allow_unlinked):
                return False
            return environment.roles(environment.tree.packages[fault.package]).import_role(fault.root) == "main"

        members = [PackageObject(package, path) for package in environment.native for path in package.listing.objects]
        # A library that fails for its own package fails for its users too. Only the fault with fewer packages is
        # kept, unless it is a side module's, which the solver could give up.
        # Their providers may differ, since each user suspects the packages that it imports first. Then a fault that
        # `--allow-unlinked` covers does not stand for the others.
        causes = grouped(
            (fault._replace(package="", root="", involved=(), providers=(), condition=None, gap=None), fault)
            for fault in self.faults
        )
        faults = [
            fault
            for same in causes.values()
            for fault in dict.fromkeys(same)
            if not any(set(other.involved) < set(fault.involved) and stands_for(other, fault) for other in same)
        ]
        objects = tuple(self._verdict(member) for member in members if member.identity in self.unresolved)
        return LinkReport(objects, tuple(faults), unique(self.system), unique(self.unknown), unique(self.warnings))

    def _verdict(self, member: PackageObject) -> ObjectVerdict:
        found = self.unresolved[member.identity]
        failures = [unresolved for unresolved in found if not unresolved.unreadable]
        verdict: Verdict = "fails" if failures else "unknown" if found else "links"
        reasons = (
            Doubt.UNREADABLE(path="", reason=unresolved.unreadable) if unresolved.unreadable else unresolved.refusal
            for unresolved in failures or found
        )
        return ObjectVerdict(
            distribution=member.package.name,
            version=member.package.version,
            path=member.path,
            verdict=verdict,
            optional=bool(found) and member.identity not in self.required,
            missing_symbols=unique(symbol for unresolved in found for symbol in unresolved.symbols),
            missing_libraries=unique(name for unresolved in found for name in unresolved.libraries),
            missing_versions=unique(need.version for unresolved in found for need in unresolved.versions),
            reason=next(filter(None, reasons), None),
        )
