"""The names that a package's Python code takes from other distributions, and the imports that lead to each."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import stdlibs

from abisolve.data.standard_library import DROPPED, dropped_in
from abisolve.facts.extract.main_modules import main_modules
from abisolve.facts.extract.names.module_needs import IF_ABSENT, ModuleNeeds, call_shape, joined
from abisolve.facts.extract.names.platforms import EVERYWHERE, where
from abisolve.facts.extract.package_contents import Contents, Files
from abisolve.facts.extract.syntax.imports import files_of
from abisolve.model.facts import MAX_SOURCE_BYTES
from abisolve.model.package import Package
from abisolve.util.graphs import reachable
from abisolve.util.other_core import computed

_TESTS = re.compile(r"/(?:tests|conftest\.py|test_\w+\.py|\w+_test\.py)(?:/|$)")
_IMPORTABLE = re.compile(r"(?:\w+/)*\w+\.py")
_SCRIPT_GROUP = re.compile(r"^\[ *(?:console|gui)_scripts *\] *((?:\n(?![ \t]*\[).*)*+)", re.MULTILINE)
_SCRIPT = re.compile(r"^[ \t]*+([^\s=]++) *= *([\w.]{1,200}+)(?: *: *[\w.]++)? *$", re.M)  # not one for an extra
_NOT_PRODUCT = re.compile(r"/(?:tests?|testing|examples?|demos?|benchmarks?|docs?|setup)\b")
_PRIVATE = re.compile(r"/_(?!_init__)")
_FOLDER = re.compile(r"[\w.-]+")
_GATEWAY_SHARE = 4
_MAX_REEXPORTS = 3
_HAVE_LOST_NAMES = {name[: dot.start()] for name in DROPPED for dot in re.finditer(r"\.", name)}


class PythonNeeds(NamedTuple):
    """What a package's modules need as they are imported. Only those that lead to another distribution are listed."""

    # By file: the other files that it imports, each after a slash, and the names that it takes. One that holds only on
    # some platforms is followed by a space and their set, in hexadecimal. What the main import has done is left out.
    # A decorator that is called stands again with its arguments, as in `a:b(_,key=)`.
    # A name that is taken only where another is absent has `IF_ABSENT` and that other after it.
    imports: Mapping[str, Sequence[str]] = {}
    main: tuple[str, ...] = ()  # the files of the main import
    scripts: Mapping[str, str] = {}  # the file of each console script
    gateways: frozenset[str] = frozenset()  # the files that bring in much of it, where the main import does not
    in_functions: Mapping[str, str] = {}  # the further names that functions take, each with one file that does
    mentioned: frozenset[str] = frozenset()  # the top-level modules of others that it imports, with a guard or not
    vendored: frozenset[str] = frozenset()  # those of them of which it may put a copy on `sys.path`
    on_path: frozenset[str] = frozenset()  # its modules that a .pth file may make top-level ones, as in cmeel's wheels
    assigned: frozenset[str] = frozenset()  # the dotted names that it sets in any module. `a.*` may be any name in `a`


def applies(package: Package) -> bool:
    """Whether a package's code is read. That of a conda package can be had only by fetching all of it."""
    return bool(package.listing.has_python or package.listing.objects) and not package.listing.is_conda


def extract(contents: Contents) -> PythonNeeds:
    """Read every module that is not a test."""
    sizes = contents.files.file_sizes()
    paths = {path for path in contents.python_paths() if _IMPORTABLE.fullmatch(path) and not is_test(path)}
    listed = [path for path in sizes if path.endswith(".dist-info/entry_points.txt") and sizes[path] < MAX_SOURCE_BYTES]

    def arguments() -> tuple[list[tuple[str, bytes]], list[str], str]:
        return list(contents.files.read_files([*paths, *listed])), list(sizes), contents.package.name

    found = computed(_needs_of_package, arguments, sum(sizes[path] for path in paths))
    return found._replace(on_path=frozenset(_on_path(contents.files)))


def _needs_of_package(sources: Sequence[tuple[str, bytes]], paths: Sequence[str], project: str) -> PythonNeeds:
    main = [name for name in main_modules(project, paths) if top_of(name) not in _standard_modules()]
    return _needs_of_files(dict(sources), _Layout({path for path, _ in sources}, paths), main)


def _on_path(files: Files) -> Iterator[str]:
    """The names directly in a nested site-packages, or in a folder that a .pth file names."""
    sizes = files.file_sizes()
    lists = (path for path, size in sizes.items() if path.endswith(".pth") and "/" not in path and size < 1 << 16)
    named = [word for _, data in files.read_files(lists) for word in _FOLDER.findall(data.decode(errors="replace"))]
    inside = re.compile(rf"(?:^|/)(?:{'|'.join(['site-packages', *map(re.escape, named)])})/(?=(\w+))")
    return (name for path in sizes if named or "site-packages/" in path for name in inside.findall(path))


class _Layout:
    """Tells a package's modules from those of others. `sources` are the files that are read."""

    def __init__(self, sources: set[str], paths: Iterable[str]) -> None:
        self.sources = sources
        modules = {path.partition(".")[0] for path in paths if path.endswith((".py", ".so", ".pyd"))}
        self.folders = {module[: slash.start()] for module in modules for slash in re.finditer("/", module)}
        self.modules = modules | self.folders
        self.is_inside = cache(self._is_inside)
        self.files = cache(self._files)

    def _is_inside(self, name: str) -> bool:
        """Whether a name is in this package. A namespace such as `google` is shared, so the part below it decides."""
        path = ""
        for part in re.split("[.:]", name):
            parent, path = path, f"{path}/{part}" if path else part
            if path not in self.modules:
                return bool(parent) and f"{parent}/__init__" in self.modules
            if path not in self.folders:
                break
        return True

    def _files(self, name: str) -> str | None:
        """The innermost file that is run to get a name of this package."""
        module, _, attribute = name.replace(".", "/").partition(":")
        parts = [*module.split("/"), attribute.partition("/")[0]]
        paths = (path for count in range(len(parts), 0, -1) for path in files_of("/".join(parts[:count])))
        return next((path for path in paths if path in self.sources), None)


class _Calls:
    """Finds the decorators that come from other distributions, also by way of a module such as `compat.py`."""

    def __init__(self, sources: Mapping[str, bytes], layout: _Layout) -> None:
        self._layout = layout
        self._module = cache(lambda path: ModuleNeeds(path, sources[path], lambda _: False))

    def of(self, module: ModuleNeeds) -> Iterator[tuple[str, int]]:
        """The entries for a module's decorators, each with its platforms."""
        for dotted, arguments, platforms in module.decorators:
            name, certain = self._origin(module, dotted, _MAX_REEXPORTS)
            if certain and ":" in name and platforms_without(name) == EVERYWHERE and (shape := call_shape(arguments)):
                yield name + shape, platforms & certain

    def _origin(self, module: ModuleNeeds, dotted: str, steps: int) -> tuple[str, int]:
        variable, _, attributes = dotted.partition(".")
        name, platforms = module.origin_of(variable)
        if not (platforms and self._layout.is_inside(name := joined(name, attributes))):
            return name, platforms
        parent, _, last = name.replace(":", ".").rpartition(".")
        path = next(filter(self._layout.sources.__contains__, files_of(parent.replace(".", "/"))), None)
        name, further = self._origin(self._module(path), last, steps - 1) if path and steps else ("", 0)
        return name, platforms & further


def _needs_of_files(sources: Mapping[str, bytes], layout: _Layout, main: Sequence[str]) -> PythonNeeds:
    """The needs of some files, among which a list of entry points may be. `main` are dotted names."""
    graph: dict[str, dict[str, int]] = {}
    scripts: dict[str, str] = {}
    in_functions: dict[str, str] = {}
    assigned: set[str] = set()
    mentioned: set[str] = set()
    changes_path = False
    inside: list[tuple[str, str, int]] = []  # a file, a name of this package that it takes, and the platforms
    hiding: dict[str, set[str]] = {}  # by package: `from package import name` may then run no submodule
    nested = {module.rpartition("/")[2] for module in layout.modules}

    @cache
    def is_followed(name: str) -> bool:
        return _may_lose_attributes(name) and not layout.is_inside(name)

    calls = _Calls(sources, layout)
    for path, data in sources.items():
        if path.endswith("/entry_points.txt"):
            groups = "".join(_SCRIPT_GROUP.findall(data.decode("utf-8-sig", "replace").replace("\r", "")))
            scripts = {name: file for name, module in _SCRIPT.findall(groups) if (file := layout.files(module))}
            continue
        module, graph[path] = ModuleNeeds(path, data, is_followed), defaultdict(int)
        copies = nested if module.leads_path else ()
        for entry, platforms in module.at_import.items():
            name, *tried = names = entry.split(IF_ABSENT)
            if not any(layout.is_inside(each) or top_of(each) in copies for each in names):
                graph[path][entry] |= platforms & platforms_without(name) & platforms_without(names[-1])
            elif not tried and layout.is_inside(name):
                inside.append((path, name, platforms))
        for entry, platforms in calls.of(module):
            graph[path][entry] |= platforms if top_of(entry) not in copies else 0
        if path.endswith("/__init__.py"):
            hiding[path.removesuffix("/__init__.py").replace("/", ".")] = module.hiding_submodules()
        for name in () if _NOT_PRODUCT.search(path) else module.in_functions:
            if platforms_without(name) and not layout.is_inside(name):
                in_functions[name] = min(path, in_functions.get(name, path))
        imported = (name for names in module.variables.values() for name in names)
        mentioned.update(top_of(name) for name in imported if not layout.is_inside(name))
        assigned.update(name for name in module.assigned() if _is_in_a_module(name, layout))
        changes_path |= module.changes_path
    for path, name, platforms in inside:
        package, _, last = name.partition(":")
        is_hidden = last in hiding.get(package, ()) and path != layout.files(package)
        if (file := layout.files(package if is_hidden else name)) and file != path:
            graph[path][file] |= platforms
    mentioned -= _standard_modules()
    main_files = tuple(filter(None, map(layout.files, main)))
    certain = {
        path: [*parents_of(path), *(entry for entry, platforms in entries.items() if platforms == EVERYWHERE)]
        for path, entries in graph.items()
    }
    return PythonNeeds(
        imports=dict(_pruned(graph, main_files, reachable(main_files, certain))),
        main=main_files,
        scripts=dict(sorted(scripts.items())),
        gateways=frozenset(_gateways(main_files, scripts.values(), certain)),
        in_functions=dict(sorted(in_functions.items())),
        mentioned=frozenset(mentioned),
        vendored=frozenset(mentioned & nested if changes_path else ()),
        assigned=frozenset(assigned),
    )


def is_test(path: str) -> bool:
    return bool(_TESTS.search(path))


def is_public(path: str) -> bool:
    """Whether a file is a module that users may import: it is not private, a test or an example."""
    return not (_PRIVATE.search(path) or _NOT_PRODUCT.search(path))


def is_file(entry: str) -> bool:
    """Whether an entry of `PythonNeeds.imports` is one of the package's files, and not a name."""
    return entry.startswith("/")


def parents_of(path: str) -> Iterator[str]:
    """The `__init__.py` files that may run before a file, the innermost first."""
    folder = path.removesuffix("/__init__.py")
    while folder := folder.rpartition("/")[0]:
        yield f"{folder}/__init__.py"


def _gateways(main: Sequence[str], scripts: Iterable[str], certain: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """The scripts, and the public modules next to the top, through which a package is used: `statsmodels.api`."""

    def size(roots: Iterable[str]) -> int:
        return len(reachable(roots, certain) & certain.keys())

    least = max(2 * size(main), len(certain) / _GATEWAY_SHARE)
    if least <= len(certain):
        near = (path for path in certain if next(parents_of(path), None) in main and is_public(path))
        yield from (path for path in (*scripts, *near) if size([path]) >= least)


def _pruned(
    graph: Mapping[str, Mapping[str, int]], main: Sequence[str], loaded: set[str]
) -> Iterator[tuple[str, list[str]]]:
    """The graph as it is stored: without what the main import repeats, or what leads to no other distribution."""
    kept: dict[str, dict[str, int]] = {}
    importers = defaultdict(list)
    for path, entries in graph.items():
        follows_main = path not in loaded and len(main) == 1 and main[0] in parents_of(path)
        kept[path] = {key: on for key, on in entries.items() if on and not (follows_main and key in loaded)}
        for entry in kept[path]:
            importers[entry if entry in graph else ""].append(path)
        for parent in parents_of(path):
            if not (follows_main and parent in loaded):
                importers[parent].append(path)
    useful = reachable([""], importers)
    for path in sorted(useful & kept.keys()):
        leading = ((key, on) for key, on in kept[path].items() if key in useful or key not in graph)
        entries = {f"/{key}" if key in graph else key: on for key, on in leading}
        yield path, [key if on == EVERYWHERE else f"{key} {on:x}" for key, on in sorted(entries.items())]


def top_of(name: str) -> str:
    """The top-level module of a name."""
    return name.partition(":")[0].partition(".")[0]


def _is_in_a_module(name: str, layout: _Layout) -> bool:
    """Whether a dotted name may be directly in a module. In the package itself, that is known."""
    return not layout.is_inside(name) or name.rpartition(".")[0].replace(".", "/") in layout.modules


@cache
def _standard_modules() -> frozenset[str]:
    """The top-level modules of any Python 3, but for those that it has since dropped."""
    known = (stdlibs.stdlib_module_names(version) for version in stdlibs.KNOWN_VERSIONS if version.startswith("3."))
    return frozenset().union(*known, ["__main__", ""]).difference(DROPPED)


def _may_lose_attributes(name: str) -> bool:
    """Whether something in a module, or in a name from one, can be absent."""
    return top_of(name) not in _standard_modules() or name.replace(":", ".") in _HAVE_LOST_NAMES


@lru_cache(maxsize=16384)
def platforms_without(name: str) -> int:
    """The platforms on which the standard library does not have a name."""
    if dropped := dropped_in(name.replace(":", ".")):
        return where(lambda _, minor: minor >= dropped[1])
    return 0 if top_of(name) in _standard_modules() else EVERYWHERE
