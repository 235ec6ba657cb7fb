"""`abisolve which`: which releases and builds provide a symbol, a library or a Python name."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache, partial
from itertools import chain, groupby

from packaging.version import Version

from abisolve.facts.store.project_files import cached_projects, indexed_projects
from abisolve.model.errors import AccessError, InputError
from abisolve.model.facts import BinaryFormat, FileFacts, SharedObject, is_object_name
from abisolve.model.filenames import CONDA_PREFIX, WheelSystem, normal_name, parse_version, release_of, systems_of
from abisolve.model.object_names import library_name
from abisolve.model.query_results import Search, SymbolProvider
from abisolve.model.request import Settings
from abisolve.model.results import ProgressCallback
from abisolve.operations.opening import session_for
from abisolve.packages.session import Session
from abisolve.reporting.demangling import demangled, is_mangled, unversioned, without_declaration

_FORMATS: dict[WheelSystem, BinaryFormat] = {"linux": "elf", "musl": "elf", "macos": "macho", "windows": "pe"}
_Series = tuple[str, WheelSystem, str]  # the releases of a project for one system, and of one build such as `cu126`


def which_of_any_kind(
    query: str,
    projects: Sequence[str],
    settings: Settings,
    only_system: WheelSystem | None,
    progress: ProgressCallback | None,
) -> tuple[list[SymbolProvider], list[Search]]:
    """The providers of a symbol, a library or a Python name, and the projects that were read for a name.

    `runtime.main` is a symbol and `yaml` a module, so the likelier kind is tried first, and then the other.
    """
    from abisolve.operations.which_name import is_known_module, which_name  # `explain` needs no extractor

    name = query.strip().replace(":", ".", 1)
    symbols = cache(partial(which, query, [re.split(r"[^\w.:-]", text)[0] for text in projects], settings, only_system))
    if any(text.startswith(CONDA_PREFIX) for text in projects):  # the code of conda packages is not read
        return symbols(), []
    if is_mangled(query) or is_object_name(name) or not all(map(str.isidentifier, name.split("."))):
        return symbols(), []
    is_likely = "." in name or is_known_module(name)
    if not is_likely and (symbols() or not projects):
        return symbols(), []
    try:
        found, searches = which_name(name, projects, settings, progress)
    except AccessError:
        if is_likely and not symbols():
            raise
        return symbols(), []
    is_settled = found or ("." in name and any(search.has_module for search in searches))
    return (symbols(), []) if not is_settled and symbols() else (found, searches)


def which(
    query: str, projects: Sequence[str], settings: Settings, only_system: WheelSystem | None = None
) -> list[SymbolProvider]:
    """The releases that provide a symbol or a library, among those in the symbol indexes and the cache."""
    query = query.strip()
    if not re.search(r"\w", query):
        raise InputError(f"{query!r} is not a symbol, a soname or a Python name")
    known: dict[_Series, set[Version]] = defaultdict(set)  # the releases that are known to have it, or to lack it
    found: dict[tuple[_Series, str], dict[Version, set[str]]] = defaultdict(lambda: defaultdict(set))
    search = _libraries if is_object_name(query) else _symbols
    with session_for(settings) as session:
        for project, file in _files(session, set(map(normal_name, projects))):
            version = parse_version(release_of(file.filename)[1])
            if version is None:
                continue
            release = Version(version.public)
            for system in _systems(file) & ({only_system} if only_system else _FORMATS.keys()):
                series = project, system, version.local or ""
                # A file that was read in part can prove that it has a symbol, but not that it lacks one.
                if "Listing" in file.records and len(file.objects) == len(file.records["Listing"]["objects"]):
                    known[series].add(release)
                for name, path in search(file, _FORMATS[system], query):
                    known[series].add(release)
                    found[series, name][release].add(path)
    providers = []
    for (series, name), by_release in sorted(found.items()):
        project, system, build = series
        paths = tuple(sorted(set().union(*by_release.values())))
        runs = [list(run) for provides, run in groupby(sorted(known[series]), by_release.__contains__) if provides]
        ranges = tuple((str(run[0]), str(run[-1])) for run in runs)
        providers.append(SymbolProvider(project, build, name, demangled(name), paths, ranges, system))
    return providers


def _files(session: Session, names: Collection[str]) -> Iterator[tuple[str, FileFacts]]:
    """Each file of the symbol indexes and the cache once, with its project."""
    seen: set[str] = set()
    indexed = indexed_projects(session.symbols.indexes, names)
    for project, files in chain(indexed, cached_projects(session.database, lambda sha: sha not in seen, names)):
        for file in files:
            seen.add(file.sha256)
            yield project, file


def _systems(file: FileFacts) -> set[WheelSystem]:
    """The systems that a file is for. A pure wheel is for all, and only its objects tell those of a conda package."""
    if file.filename.endswith(".whl"):
        return systems_of(file.filename) or set(_FORMATS)
    formats = {facts.format for facts in file.objects.values() if isinstance(facts, SharedObject)}
    return {system for system in _FORMATS if _FORMATS[system] in formats and system != "musl"}


def _libraries(file: FileFacts, binary_format: BinaryFormat, query: str) -> Iterator[tuple[str, str]]:
    """Each object that has this soname, install name or file name, as the name and its path."""
    wanted = library_name(query)
    for path, facts in file.objects.items():
        names = library_name(path), library_name(getattr(facts, "soname", None) or "")
        if wanted in names and is_object_name(path, binary_format):
            yield query, path


def _symbols(file: FileFacts, binary_format: BinaryFormat, query: str) -> Iterator[tuple[str, str]]:
    """Each exported symbol that fits the query, with the path of its object.

    Demangling every name would take minutes, so only those are tried that contain the query's longest word.
    """
    # Apple's tools print each symbol with an underscore before it, which the facts leave out.
    spellings = {query, query.removeprefix("_")} if binary_format == "macho" else {query}
    if re.search(r"__(?:cdecl|stdcall|thiscall)", query):
        spellings = {without_declaration(query)}
    for spelling in spellings:
        name = re.split(r"[(@<\[`]|\boperator\b", re.sub(r"^[\w -]+ (for|to) ", "", spelling))[0]
        word = max((word for word in re.findall(r"\w+", name) if word != "std"), key=len, default="")
        word = name if re.fullmatch(r"[\w.]+", name) else word  # a dot is no part of a C++ name
        for path, facts in file.objects.items():
            if isinstance(facts, SharedObject) and facts.format == binary_format:
                exports = (symbol for part in (facts, *facts.other_slices) for symbol in part.exports.containing(word))
                yield from ((symbol, path) for symbol in exports if _fits(symbol, spelling))


@cache  # the same symbols are in release after release
def _fits(symbol: str, query: str) -> bool:
    """Whether the query is this symbol: mangled, or demangled with or without its parameters."""
    if query in (symbol, unversioned(symbol)):
        return True
    if is_mangled(query) or not is_mangled(symbol):
        return False
    plain, wanted = _normal(demangled(unversioned(symbol))), _normal(query)
    return plain == wanted or ("(" not in wanted and plain.startswith(f"{wanted}("))


def _normal(text: str) -> str:
    """A C++ name without the differences between one demangler's spelling and another's."""
    text = re.sub(r"\s+|\[abi:\w+\]|__cxx11::|__1::", "", text)
    return text.replace("std::basic_string<char,std::char_traits<char>,std::allocator<char>>", "std::string")
