"""What the analysis found, and which of its faults the solver must act on. The values hold only names and text."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from abisolve.model.object_names import basename
from abisolve.model.package import Package
from abisolve.model.remarks import Circumstance, Remark
from abisolve.model.target import HostKind, System

Basis = Literal["loader", "evidence", "guess", "gpu"]
Verdict = Literal["links", "fails", "unknown"]
# Whether `import package` loads an object:
#   main        it does
#   side        it loads other native code of the package, and not this object
#   standalone  it loads no native code at all, as with PyQt, whose modules are imported one by one
#   unguarded   as `side`, but another of its modules imports it with no guard. See `Roles.failure_role`
ImportRole = Literal["main", "side", "standalone", "unguarded"]
SIDE_ROLES = ("side", "unguarded")
SYMBOL = "symbol"
PYTHON_NAME = "Python name"
YOUR_CODE = "your code"  # the `package` of a fault in a file that `--code` names


class ObjectVerdict(NamedTuple):
    """What the loader would say of one object. What its dependencies lack counts as its own."""

    distribution: str
    version: str
    path: str
    verdict: Verdict
    optional: bool = False  # it does not link, and nothing is known to load it
    missing_symbols: tuple[str, ...] = ()
    missing_libraries: tuple[str, ...] = ()
    missing_versions: tuple[str, ...] = ()
    reason: Remark | None = None  # for `unknown`, and for a failure that the three lists do not explain


class Gap(NamedTuple):
    """The two packages between which something is missing, whichever others took part in the load."""

    user: str  # the owner of the failing object
    provider: str  # the owner of the library in which that object expects to find it
    loaded: tuple[str, ...]  # the packages that lead from the root to that object, and those that these two name


class Fault(NamedTuple):
    """A failure of a required file that another choice of files might mend."""

    package: str
    root: str  # the file of `package` that is opened or imported; empty for a fault of the whole package
    failing_object: str  # the file that lacks something: the root, or a library that it needs
    involved: tuple[str, ...]  # one of these must change; `package` is first, and providers come last
    providers: tuple[str, ...] = ()  # those of them that should have had what is missing; none: the host
    symbols: tuple[str, ...] = ()  # the missing names, each of the kind that `need` gives
    libraries: tuple[str, ...] = ()
    versions: tuple[tuple[str, str], ...] = ()  # each a version node, and the library that should define it
    cause: Remark | None = None  # anything else that is wrong with the failing object
    note: Remark | None = None  # why the symbols differ, if that can be told
    condition: Remark | None = None  # the order of import or installation under which it happens
    add: str | None = None  # a project that metadata does not name, and that would supply `libraries`
    certain: bool = True  # it would hold whatever other packages joined the involved
    basis: Basis = "loader"
    is_warning: bool = False  # it rules nothing out
    shadow: str | None = None  # a folder on LD_LIBRARY_PATH, whose library took the place of a package's
    examples: tuple[str, ...] = ()  # the symbols to show, if not the shortest
    gap: Gap | None = None
    is_detected: bool = False  # it is about a GPU of this machine that nobody named, so no lock mentions it
    need: str = (
        SYMBOL  # the kind of need, as a noun: SYMBOL, PYTHON_NAME, or a key of `KINDS` in link/analysis/evidence/
    )
    behind: str | None = None  # of two packages that want different CUDAs, the one with the older

    @property
    def is_native(self) -> bool:
        """Whether the failing file is machine code, and not a Python module."""
        return self.need != PYTHON_NAME

    @property
    def is_by_import_order(self) -> bool:
        """Whether it happens only after the import of another package, whose library takes a name that it needs."""
        return self.condition is not None and self.condition.kind is Circumstance.IMPORTED_FIRST

    @property
    def missing(self) -> tuple[object, ...]:
        """All the symbols, libraries and version nodes that the failing object lacks."""
        return *self.symbols, *self.libraries, *self.versions

    def lacking_only(self, kept: Collection[object]) -> "Fault":
        """The same fault, with only these of the things that are `missing`."""
        return self._replace(
            symbols=tuple(symbol for symbol in self.symbols if symbol in kept),
            libraries=tuple(soname for soname in self.libraries if soname in kept),
            versions=tuple(version for version in self.versions if version in kept),
            note=None,
        )


class SystemRequirement(NamedTuple):
    """A library that a package needs and that is left to the system to supply."""

    soname: str
    package: str
    present: bool  # whether the host has it
    has_alternatives: bool = False  # the package has builds for other versions of it too, and takes one that loads


class Unknown(NamedTuple):
    """Something in a package that could not be checked, and why."""

    package: str
    reason: Remark


class LinkReport(NamedTuple):
    """All that judging one environment found."""

    objects: tuple[ObjectVerdict, ...] = ()
    faults: tuple[Fault, ...] = ()
    system: tuple[SystemRequirement, ...] = ()
    unknown: tuple[Unknown, ...] = ()
    warnings: tuple[Fault, ...] = ()
    on_gpu: tuple[str, ...] = ()  # the packages to which a GPU can matter
    imports_read: tuple[str, ...] = ()  # the packages whose Python names were judged
    # Where a fault has a gap: for each package that needs a library of another, a fault that lacks nothing yet.
    links: tuple[Fault, ...] = ()

    def with_faults(self, found: Sequence[Fault]) -> "LinkReport":
        return self._replace(
            faults=(*self.faults, *(fault for fault in found if not fault.is_warning)),
            warnings=(*self.warnings, *(fault for fault in found if fault.is_warning)),
        )

    def with_report(self, other: "LinkReport") -> "LinkReport":
        """This report, with the faults and warnings of another."""
        return self.with_faults([*other.faults, *other.warnings])

    def linking_objects(self) -> Counter[str]:
        """How many of each package's objects link."""
        return Counter(entry.distribution for entry in self.objects if entry.verdict == "links")


class Assessment(NamedTuple):
    """A report whose faults are sorted by what they mean for the user. `lock` and `check` both end in one."""

    report: LinkReport
    versions: Mapping[str, str]  # of every package
    errors: Sequence[Fault] = ()
    lost: Sequence[Fault] = ()  # of objects that their package can do without
    allowed: Sequence[Fault] = ()  # by --allow-unlinked
    unchecked: Remark | None = None  # why no links were checked at all
    system: System = System()

    def system_requirements(self, *, present: bool) -> dict[str, list[str]]:
        """The packages that need each library of the system, among those that the host has or lacks."""
        found = defaultdict(list)
        for need in sorted(self.report.system, key=lambda need: (need.soname, need.package)):
            if need.present == present:
                found[need.soname].append(need.package)
        return found

    def to_install(self) -> list[SystemRequirement]:
        """The needs that the target may not meet. What a policy only assumes is among them."""
        return [need for need in self.report.system if not need.present or self.system.kind is HostKind.POLICY]

    @property
    def has_doubts(self) -> bool:
        """Whether anything is left that `--strict` forbids."""
        return bool(self.lost or self.report.unknown or self.system_requirements(present=False))


def curable_in_code(report: LinkReport) -> list[Fault]:
    """The warnings on the user's code that another release, or an added project, would mend."""
    return [fault for fault in report.warnings if fault.package == YOUR_CODE and (fault.involved or fault.add)]


def with_code_errors(assessment: Assessment, given_up: Collection[tuple[str, str]] = ()) -> Assessment:
    """An assessment in which those are errors, unless a solve has `given_up` that project and script."""
    report = assessment.report
    errors = [
        fault for fault in curable_in_code(report) if (fault.add or fault.providers[0], fault.root) not in given_up
    ]
    report = report._replace(warnings=tuple(fault for fault in report.warnings if fault not in errors))
    return assessment._replace(report=report, errors=[*assessment.errors, *errors])


def fault_in(package: Package, path: str, cause: Remark, *, is_warning: bool = False) -> Fault:
    """A fault of one object that involves no other package."""
    return Fault(package.name, path, path, (package.name,), cause=cause, is_warning=is_warning)


def fault_against(
    package: Package, path: str, provider: Package, cause: Remark | None = None, *, symbols: Iterable[str] = ()
) -> Fault:
    """A fault of one file that another release of its package, or of one provider, might mend."""
    involved = package.name, provider.name
    return Fault(package.name, path, path, involved, (provider.name,), tuple(symbols), cause=cause)


def is_allowed(fault: Fault, allow_unlinked: Iterable[tuple[str, str]]) -> bool:
    """Whether `--allow-unlinked` covers a fault, by the path or the name of its root or its failing object."""
    paths = {fault.root, fault.failing_object, basename(fault.root), basename(fault.failing_object)}
    return any(name == fault.package and fnmatchcase(path, glob) for name, glob in allow_unlinked for path in paths)


def is_binding(
    fault: Fault, allow_unlinked: Iterable[tuple[str, str]], import_role: Callable[[str], ImportRole]
) -> bool:
    """Whether the solver must act on a fault.

    A side module that needs a missing project does not bind: operators for a framework, in a package that works without
    it, are no reason to install one.
    """
    return not is_allowed(fault, allow_unlinked) and not (fault.add and import_role(fault.root) in SIDE_ROLES)


def is_avoidable(fault: Fault, would_save: Callable[[Fault], bool | None]) -> bool:
    """Whether other versions would make a fault's module link. One that waits for an absent library is optional.

    Where `would_save` cannot tell, a fault between two packages is taken to be one of versions.
    """
    is_shared = len(fault.involved) > 1
    if fault.add or (fault.libraries and not is_shared):
        return False
    answer = would_save(fault)
    return is_shared if answer is None else answer


def is_minor(faults: Sequence[Fault], linking: int, import_role: Callable[[str], ImportRole]) -> bool:
    """Whether a package is of use without the roots of these faults. `linking` counts its objects that link."""
    roots = {fault.root for fault in faults}
    # Where the main import cannot be followed to any native code, a few objects among many count as side ones.
    is_few = linking > 2 * len(roots) and all(len(fault.involved) == 1 for fault in faults)
    return all(import_role(root) in ((*SIDE_ROLES, "standalone") if is_few else SIDE_ROLES) for root in roots)


def most_telling(faults: Sequence[Fault], count: int) -> list[Fault]:
    """Up to `count` faults to show.

    One of each kind, and where a library fails for several roots, the library's own fault. Of Python names, one for
    each provider, in their order, which has the gravest first.
    """

    def rank(fault: Fault) -> tuple[bool, bool, bool]:
        if not fault.is_native:
            return True, bool(fault.root), True
        return not fault.cause, fault.failing_object != fault.root, not fault.note

    chosen: dict[object, Fault] = {}
    for fault in sorted(faults, key=rank):
        kind = fault.package, fault.cause, fault.libraries, bool(fault.versions), bool(fault.symbols)
        chosen.setdefault(kind if fault.is_native else (*kind, fault.providers), fault)
    return list(chosen.values())[:count]
