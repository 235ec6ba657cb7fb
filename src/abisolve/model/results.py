"""What a caller gets back, and its reports of progress. These values are public; their fields are keys of `--json`."""

from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, Literal


def plain(value: Any) -> Any:
    """A result as JSON values."""
    if is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, tuple):
        return list(value) if value and isinstance(value[0], str) else [plain(item) for item in value]
    return value


class Result:
    """The base of what an operation returns."""

    def to_json(self) -> dict[str, Any]:
        """The document that `--json` prints. If the result has a `report`, its keys are at the top level."""
        document = plain(self)
        return {**document.pop("report", {}), **document}


@dataclass(frozen=True, kw_only=True)
class ObjectReport:
    """What the loader would say of one shared object. It includes what the libraries that it needs lack."""

    distribution: str
    version: str
    path: str  # relative to site-packages; empty for a package whose objects cannot be seen
    verdict: Literal["links", "fails", "unknown"]
    missing_symbols: tuple[str, ...]
    missing_libraries: tuple[str, ...]
    missing_versions: tuple[str, ...]
    optional: bool  # it does not link, and nothing is known to load it
    reason: str | None
    target: str | None = None  # where the run has several


@dataclass(frozen=True, kw_only=True)
class LinkFault:
    """One reason why an object does not load, or may not work."""

    distribution: str
    version: str
    path: str
    status: Literal["error", "lost", "allowed", "warning"]
    basis: Literal["loader", "evidence", "guess", "gpu"]
    message: str
    providers: tuple[str, ...]  # the distributions that should have had what is missing
    symbols: tuple[str, ...]
    libraries: tuple[str, ...]
    target: str | None = None  # where the run has several
    kind: Literal["native", "python"] = "native"  # with `python`, the path is a module and `symbols` are Python names


@dataclass(frozen=True, kw_only=True)
class SystemLibrary:
    """A library that is left to the system, the distributions that need it, and whether the host has it."""

    soname: str
    distributions: tuple[str, ...]
    present: bool
    target: str | None = None  # where the run has several


@dataclass(frozen=True, kw_only=True)
class Report(Result):
    """The outcome of checking a set of packages."""

    ok: bool  # no fault is an error and, under `strict`, nothing is left in doubt
    objects: tuple[ObjectReport, ...]
    faults: tuple[LinkFault, ...]
    system_requirements: tuple[SystemLibrary, ...]
    doubts: tuple[str, ...]  # all that `strict` makes an error of
    explanation: str  # of the errors, for people
    summary: str  # for people
    repair: str | None = None  # a command that mends an installed environment or a project's lock
    ranges: tuple[str, ...] = ()  # the requirements that a wheel should declare
    system_commands: tuple[str, ...] = ()  # each installs, with one package manager, what the system may lack
    targets: tuple[str, ...] = ()  # where the run has several


@dataclass(frozen=True, kw_only=True)
class LockedPackage:
    """One pin of a lock, with the file that was chosen for it."""

    name: str
    version: str
    filename: str
    url: str
    sha256: str | None
    manager: Literal["pip", "conda"]
    requires: tuple[str, ...]
    moved_from: str | None  # the version that metadata alone would have given
    notes: tuple[str, ...]
    targets: tuple[str, ...] = ()  # those that install this file, where the lock has several


@dataclass(frozen=True, kw_only=True)
class PinChange:
    """A package that a lock added, removed or moved. A version is None where that lock lacks the package."""

    name: str
    before: str | None
    after: str | None
    reason: str  # for people
    targets: tuple[str, ...] = ()  # those that it is a change for, where the lock has several


@dataclass(frozen=True, kw_only=True)
class LockResult(Result):
    """A lock that was made: its pins, its text, and the report on its links."""

    packages: tuple[LockedPackage, ...]
    report: Report
    text: str
    changed: bool  # whether the output held anything else before
    target: str
    notices: tuple[str, ...]
    summary: str  # for people
    ignored: tuple[str, ...] = ()  # those of the notices that tell of something written to no effect
    outdated: bool = False  # as `changed`, but for the header and the notes, which differ from machine to machine
    changes: tuple[PinChange, ...] = ()  # from the lock that was there; a first lock has none
    wheels_text: str | None = None  # the requirements file that goes with an explicit conda lock


@dataclass(frozen=True, kw_only=True)
class ObjectTables:
    """The dynamic section and the symbols of one shared object."""

    path: str
    soname: str | None = None
    needed: tuple[str, ...] = ()
    exports: tuple[str, ...] = ()  # each `name` or `name@version`
    imports: tuple[str, ...] = ()
    machine: str | None = None
    rpath: tuple[str, ...] = ()
    runpath: tuple[str, ...] = ()
    error: str | None = None  # why it cannot be read
    format: Literal["elf", "macho", "pe"] | None = None
    other_machines: tuple[str, ...] = ()  # Mach-O: those for which a universal file has code too
    minimum_os: str | None = None  # Mach-O: the version of macOS that it was built for
    weak_needed: tuple[str, ...] = ()  # Mach-O: those of `needed` that may be absent
    reexported: tuple[str, ...] = ()  # Mach-O: those of `needed` whose exports count as this file's
    delayed: tuple[str, ...] = ()  # PE: the DLLs that are loaded at the first call. They are not among `needed`
    architectures: tuple[str, ...] = ()  # of its GPU kernels: `sm_80` for a cubin, `compute_80` for PTX, or `gfx942`
    may_have_more_architectures: bool = False  # not all of its kernels were read
    lowest_driver: str | None = None  # of NVIDIA's, that can load any of its code


@dataclass(frozen=True, kw_only=True)
class Inspection(Result):
    """The shared objects of one wheel."""

    distribution: str
    version: str
    filename: str
    objects: tuple[ObjectTables, ...]
    architectures: tuple[str, ...] = ()  # the GPUs that a framework says it was compiled for


@dataclass(frozen=True)
class Progress:
    """One step of a task. The task is over when `done` reaches `total`."""

    task: str
    done: int
    total: int


ProgressCallback = Callable[[Progress], None]
