"""What the smaller commands print: `check`, `verify`, `explain`, `which`, `inspect`, `crawl` and `index`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from abisolve.model.query_results import Difference, Search, SymbolProvider, Verification
from abisolve.model.remarks import Notice
from abisolve.model.results import ObjectTables, Report
from abisolve.model.trial_results import TrialResult
from abisolve.reporting.trial_messages import what_ran, with_want
from abisolve.reporting.wordings import worded
from abisolve.util.words import counted, some

NO_REPAIR_FOUND = (
    "no `pip install` that mends it was found with these sources; `abisolve lock` says what stands in the way"
)
STRICT_FORBIDS = "error: --strict forbids lacking system libraries, lost modules and unknowns"
SYSTEM_NAMES = {"linux": "Linux", "musl": "Linux with musl", "macos": "macOS", "windows": "Windows"}
_ORIGINS = {"option": "as --project says", "data": "the known project of that module", "name": "by the module's name"}
_MACHINE_NAMES: dict[str | None, dict[str, str]] = {
    "macho": {"aarch64": "arm64", "i686": "i386"},
    "pe": {"x86_64": "x64", "aarch64": "ARM64", "i686": "x86"},
}


def check_lines(report: Report) -> Iterator[str]:
    """The faults that `check` found, and what to do about them."""
    if report.explanation:
        yield report.explanation
    if report.repair:
        yield f"to mend it: {report.repair}"
    yield from (f"declare: {text}" for text in report.ranges)


def difference_lines(found: Verification) -> Iterator[str]:
    """A line for each import or load that failed, and each object that loaded against the prediction."""
    for item in (*found.failures, *found.false_alarms):
        happened = f"fails: {with_want(item.error, item.wants)}" if item.error else "loads"
        expected = "as predicted" if item.error and item.predicted == "fails" else f"predicted: {item.predicted}"
        yield f"{_subject(item)} ({expected}) {happened}"


def _subject(item: Difference) -> str:
    return f"{item.distribution} {item.version}: {item.path}" if item.distribution else item.path


def verification_summary(found: Verification) -> Iterator[str]:
    """The loads that proved nothing, what was run, and then the totals."""
    for item in found.untried:
        yield f"not settled: {_subject(item)}: {with_want(item.error, item.wants)}"
    if found.left_out:
        yield worded(Notice.NOT_IMPORTED(items=found.left_out))
    if found.modules or found.scripts:
        ran = TrialResult(found.imported, scripts=found.scripts, modules=found.modules)
        yield what_ran(ran._replace(untried_modules=found.untried_modules))
    missed = sum(item.predicted == "links" for item in found.failures)
    loaded = counted(found.loaded, "shared object")
    differences = counted(missed + len(found.false_alarms), "difference")
    yield f"loaded {loaded}; {len(found.failures)} failed; {differences} from the prediction"


def provider_lines(found: Sequence[SymbolProvider]) -> Iterator[str]:
    """Each symbol or library, with the releases that provide it under it."""
    for name, readable in {item.name: item.demangled for item in found}.items():
        yield name if readable == name else f"{readable}\n  {name}"
        for item in (item for item in found if item.name == name):
            if item.ranges:
                yield f"  {releases_text(item)}"
            elif item.requirement:
                yield f"  the standard library, before Python {item.requirement.partition('<')[2]}"
            if item.maybe_ranges:
                yield f"  may have it: {item.project} {_ranges(item.maybe_ranges)}"
            if item.ranges and item.requirement:
                yield f"  require: {item.requirement}"


def search_lines(query: str, found: Sequence[SymbolProvider], searches: Sequence[Search]) -> Iterator[str]:
    """Where `which` looked, and what to try if it found nothing."""
    for search in searches:
        if search.origin in _ORIGINS:
            read = f"{search.read} of " * (search.read < search.releases) + counted(search.releases, "release")
            yield f"looked in {search.project}, {_ORIGINS[search.origin]}: read {read} with a wheel"
        elif not found:
            yield f"{query} is not among the names that the standard library has dropped since Python 3.7"
            return
    if found:
        return
    if any(search.has_module for search in searches):
        yield f"none of them has {query}"
        return
    yield f"no indexed or cached wheel provides {query}; `abisolve crawl PROJECT` reads more"
    if query.replace(".", "").isidentifier() and not any(search.origin == "option" for search in searches):
        yield "if it is a Python name, give the project of its module with --project"


def _ranges(ranges: Sequence[tuple[str, str]]) -> str:
    return ", ".join(first if first == last else f"{first} to {last}" for first, last in ranges)


def releases_text(item: SymbolProvider) -> str:
    """The releases that have something, and one file of theirs that does."""
    build = f" (+{item.build})" if item.build else ""
    system = "" if item.system == "linux" else f" for {SYSTEM_NAMES[item.system]}"
    return f"{item.project} {_ranges(item.ranges)}{build}{system}" + (f": {some(item.paths, 1)}" if item.paths else "")


def object_text(entry: ObjectTables) -> str:
    """One shared object of `inspect`, after a blank line, in the words of its format."""
    names = _MACHINE_NAMES.get(entry.format, {})
    machine, *others = (names.get(name, name) for name in (entry.machine or "", *entry.other_machines))
    is_macho, kernels = entry.format == "macho", ", ".join(entry.architectures)
    if entry.may_have_more_architectures:
        kernels = f"{kernels}, and perhaps more: only the first were read" if kernels else "not read"
    rows = {
        "machine": f"{machine} (universal, also {', '.join(others)})" if others else machine,
        "built for": entry.minimum_os and f"macOS {entry.minimum_os}",
        "install name" if is_macho else "soname": entry.soname,
        "needs": ", ".join(dict.fromkeys(name for name in entry.needed if name not in entry.weak_needed)),
        "weakly needs": ", ".join(entry.weak_needed),
        "re-exports": ", ".join(entry.reexported),
        "delay-loads": ", ".join(entry.delayed),
        "rpath": (", " if is_macho else ":").join(entry.rpath),
        "runpath": ":".join(entry.runpath),
        "symbols": f"{len(entry.exports)} exported, {len(entry.imports)} imported",
        "kernels": kernels,
        "driver": entry.lowest_driver and f"NVIDIA's {entry.lowest_driver} or later",
    }
    width = 8 if entry.format == "elf" else 13
    return "\n".join(["", entry.path, *(f"  {label:{width}} {value}" for label, value in rows.items() if value)])


def crawl_summary(read: int, known: int, bytes_fetched: int, failures: Mapping[str, str]) -> Iterator[str]:
    """How many packages a crawl read, and which it could not."""
    yield f"read {counted(read, 'package')} ({bytes_fetched / 1e6:.1f} MB fetched); {known} known already"
    yield from (f"  not read: {subject}: {reason}" for subject, reason in failures.items())


def index_lines(info: Mapping[str, Any]) -> Iterator[str]:
    """The size of a symbol index, and of each project in it."""
    size = f"{counted(info['files'], 'wheel')}, {info['bytes'] / 1e6:.1f} MB"
    yield f"{info['location']}: format {info['format']}, {size}"
    for name, row in info["projects"].items():
        yield f"  {name:32} {row['files']:5} {row['bytes'] / 1e3:9.0f} kB"
