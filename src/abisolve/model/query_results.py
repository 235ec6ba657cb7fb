"""What `matrix`, `which`, `explain` and `verify` find. The fields are the keys of their `--json`."""

from dataclasses import dataclass
from typing import Literal

from abisolve.model.filenames import WheelSystem

State = Literal["links", "doubtful", "fails", "unknown"]
GPU_COLUMNS = "GPU"  # the provider of a matrix whose columns are GPUs. No project's name has capitals


@dataclass(frozen=True)
class Cell:
    """Whether one release of an extension links against one release of its provider."""

    state: State
    declared: bool  # whether the extension's metadata admits this provider
    reasons: tuple[str, ...] = ()
    symbols: tuple[str, ...] = ()  # all that are missing, demangled
    python_names: tuple[str, ...] = ()  # those of them that are Python's


@dataclass(frozen=True)
class Matrix:
    """The releases of an extension against those of the package that it links to, or against GPUs."""

    extension: str
    provider: str
    target: str
    rows: tuple[str, ...]  # the extension's versions, newest first
    columns: tuple[str, ...]  # the provider's, oldest first
    cells: tuple[tuple[Cell, ...], ...]


@dataclass(frozen=True)
class SymbolProvider:
    """The releases of one project that export a symbol, ship a library or have a Python name."""

    project: str
    build: str  # the local version, such as `cu126`; often empty
    name: str  # the symbol as it is exported, or the soname
    demangled: str
    paths: tuple[str, ...]
    ranges: tuple[tuple[str, str], ...]  # first and last of each unbroken run among the known releases
    system: WheelSystem = "linux"
    kind: Literal["native", "python"] = "native"
    maybe_ranges: tuple[tuple[str, str], ...] = ()  # the releases whose files leave a Python name open
    requirement: str | None = None  # the one that admits the last of `ranges`, for a Python name


@dataclass(frozen=True)
class Search:
    """A project in whose releases a Python name was looked for."""

    project: str
    origin: str  # what named it: `option`, `data`, `name` or `standard library`
    releases: int = 0  # those that have a wheel
    read: int = 0
    has_module: bool = False  # some of them have the name's top-level module


@dataclass(frozen=True)
class Diagnosis:
    """What an import error lacks, who has that, and how to mend it."""

    missing: str | None  # a symbol, a library or a version node
    demangled: str | None
    providers: tuple[SymbolProvider, ...]
    environment: str
    causes: tuple[str, ...]
    repair: str | None
    advice: str | None


@dataclass(frozen=True)
class Difference:
    """One object or module, with the model's prediction and the outcome of really loading it."""

    distribution: str
    version: str
    path: str  # of an object, or the name of a module that was imported
    predicted: str
    error: str | None  # what really happened; None if it loaded
    providers: tuple[str, ...] = ()  # the packages that it may clash with
    wants: str | None = None  # what the machine lacks, if that is the cause; see `Want` in trial_results.py


@dataclass(frozen=True)
class Verification:
    """How the real loader's results compare with the model's."""

    loaded: int
    failures: tuple[Difference, ...]  # it does not import or load, whether or not that was predicted
    false_alarms: tuple[Difference, ...]
    untried: tuple[Difference, ...]  # it failed for want of something, such as a GPU or time
    imported: tuple[str, ...] = ()  # the packages whose main modules were imported
    modules: int = 0  # a count of the public modules that were imported
    untried_modules: int = 0  # and of those that lie too deep to be tried
    scripts: tuple[str, ...] = ()  # the console scripts whose entry points were loaded
    left_out: tuple[tuple[str, str], ...] = ()  # the modules and scripts whose failures do not count, each with why
