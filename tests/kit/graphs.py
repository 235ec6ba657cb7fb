"""Random graphs of compiled libraries, judged by the model and by the real loader of glibc or of musl.

A tangled graph is opened step by step, and tests the loader model alone. A packaged one is a set of wheels that
import each other, and also tests what `check` assumes about their Python code. dll_graphs.py has those of Windows.
"""

import os
import posixpath
import random
import subprocess
import sys
from collections.abc import Callable
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

import abisolve
from abisolve.data.rules_file import load_rules
from abisolve.environment.distribution import InstalledPackage
from abisolve.facts.store.database import Database
from abisolve.link.loader import LOADERS
from abisolve.link.loader.tree import PackageObject, Tree
from abisolve.model.facts import Metadata
from abisolve.model.package_views import Views
from abisolve.targets import interpreter
from abisolve.targets.hosts import promised_host
from abisolve.targets.hosts.this_machine import DiskObjects, MachineHost
from abisolve.targets.platforms import parse_platform
from kit import musl, real
from kit.native import SUFFIX, library, module
from kit.wheels import wheel

SYMBOLS = ("f0", "f1", "f2", "f3", "d0", "d1")
SONAMES = [f"libg{letter}.so.1" for letter in "abcde"]
OPENER = """
import ctypes, sys
for mode, _, path in (line.strip().partition(" ") for line in sys.stdin):
    try:
        ctypes.CDLL(path, int(mode))
        print("ok", flush=True)
    except OSError as error:
        print(error, flush=True)
"""


class Libc(NamedTuple):
    """A C library whose loader is the judge."""

    platform: str | None  # None for this machine's
    tag: str | None
    suffix: str
    opener: Callable[[], list]  # the command of a program that opens what its input lists
    python: Callable
    system_names: tuple = ()  # libraries to need besides. musl answers to some of glibc's names, and not to others


GLIBC = Libc(None, None, SUFFIX, lambda: [sys.executable, "-IS", "-c", OPENER], real.python)
MUSL = Libc(
    musl.PLATFORM,
    musl.TAG,
    musl.SUFFIX,
    lambda: [musl.opener()],
    musl.python,
    ("libc.so", "libc.musl-x86_64.so.1", "libc.so.6", "libm.so.6", "libpthread.so.0", "libdl.so.2", "libmvec.so.1"),
)


@dataclass
class Node:
    wheel: str
    path: str
    soname: str | None
    exports: dict  # a symbol -> None, `@V1` if that version is hidden, or `@@V1`
    needs: list = field(default_factory=list)  # each a name, and the exports that it had at link time
    uses: dict = field(default_factory=dict)  # a symbol -> whether it is weak
    search: dict = field(default_factory=dict)  # `rpath` or `runpath` -> its entries

    def compiled(self, make=library):
        declared, used = [], []
        for name, is_weak in self.uses.items():
            declared.append(f"extern int {name}{'(void)' * (name[0] == 'f')}{' __attribute__((weak))' * is_weak};")
            used.append(f"{name}{'()' * (name[0] == 'f')}")
        source, script = _definitions(self.exports)
        source += "".join(declared) + f"__attribute__((used)) static int all(void) {{ return {'+'.join(used) or 0}; }}"
        stubs = [Node("", "", name, exports).compiled() for name, exports in self.needs]
        return make(soname=self.soname, needs=stubs, code=source, script=script, flags=["-nostdlib"], **self.search)


def _definitions(exports):
    source = ""
    for name, version in exports.items():
        inner_name = f"{name}_own" if version else name
        source += f"int {inner_name}(void) {{ return 1; }}" if name[0] == "f" else f"int {inner_name} = 1;"
        source += f'__asm__(".symver {inner_name},{name}{version}");' if version else ""
    nodes = sorted({version.lstrip("@") for version in exports.values() if version})
    return source, "".join(f"{node} {{ }};" for node in nodes) or None


def _exports(chance):
    versions = chance.choice([[None], [None], ["@@V1"], ["@@V1", "@@V2", "@V1", "@V2", None]])
    return {name: chance.choice(versions) for name in sorted(chance.sample(SYMBOLS, chance.randint(0, 3)))}


def _wire(node, providers, chance, slips):
    """Mostly as a sound build would be. `slips` is the chance of each mistake."""
    for other in providers:
        name = posixpath.basename(other.path)
        if name not in dict(node.needs):
            known = _exports(chance) if chance.random() < slips else other.exports
            node.needs.append((name, {s: version for s, version in known.items() if not version or "@@" in version}))
    offered = sorted({name for _, exports in node.needs for name in exports})
    chosen = [name for name in offered if chance.random() < 0.6] + [chance.choice(SYMBOLS)] * (chance.random() < slips)
    node.uses = {name: chance.random() < 0.2 for name in chosen if name not in node.exports}


def _wire_to_system(node, libc, chance):
    """Sometimes need the C library, for a symbol that has one of glibc's versions or that only glibc has."""
    if libc.system_names and chance.random() < 0.2:
        symbol = chance.choices(["fflush", "floor", "fcloseall"], [5, 5, 1])[0]
        node.needs.append((chance.choice(libc.system_names), {symbol: chance.choice([None, "@@GLIBC_2.2.5"])}))
        node.uses[symbol] = chance.random() < 0.2


def _search(node, folders, chance):
    entries = [
        f"$ORIGIN/{posixpath.relpath(folder, posixpath.dirname(node.path))}" for folder in dict.fromkeys(folders)
    ]
    node.search = {chance.choice(["rpath", "runpath"]): ":".join(entries)} if entries else {}


def tangled(seed, folder, libc=GLIBC):
    """Each step's outcome by the model, and by the real loader."""
    chance, site = random.Random(seed), Path(folder, "site")
    places = [(name, f"{name}{inner}") for name in ("one", "two", "three") for inner in ("", "/lib", ".libs")]
    nodes = {}
    for _ in range(chance.randint(3, 7)):
        (owner, place), name = chance.choice(places), chance.choice(SONAMES)
        soname = chance.choices([name, None, chance.choice(SONAMES)], [8, 1, 1])[0]
        nodes[f"{place}/{name}"] = Node(owner, f"{place}/{name}", soname, _exports(chance))
    links = {}
    for node in nodes.values():
        (owner, place), name = chance.choice(places), chance.choice(SONAMES)
        if chance.random() < 0.3 and f"{place}/{name}" not in nodes:
            links[f"{place}/{name}"] = Node(owner, f"{place}/{name}", None, node.exports), node.path
    everything = [*nodes.values(), *(link for link, _ in links.values())]
    for node in nodes.values():
        providers = chance.sample([other for other in everything if other is not node] or [node], 1)
        providers = providers[: chance.random() < 0.8] + chance.sample(everything, chance.randint(0, 1))
        _wire(node, providers, chance, slips=0.2)
        _wire_to_system(node, libc, chance)
        folders = [posixpath.dirname(other.path) for other in providers if chance.random() < 0.85]
        folders += [place for _, place in chance.sample(places, chance.randint(0, 3))]
        _search(node, chance.sample(folders, len(folders)), chance)
    for node in everything:
        (site / node.path).parent.mkdir(parents=True, exist_ok=True)
        if node.path in links:
            (site / node.path).symlink_to(posixpath.relpath(links[node.path][1], posixpath.dirname(node.path)))
        else:
            (site / node.path).write_bytes(node.compiled())
    steps = [(chance.choice(everything), chance.random() < 0.4) for _ in range(5)]
    lines = "".join(f"{os.RTLD_GLOBAL * shared} {site / node.path}\n" for node, shared in steps)
    done = subprocess.run(libc.opener(), input=lines, capture_output=True, text=True)
    theirs = done.stdout.splitlines() + [done.stderr.strip()] * bool(done.returncode)
    with model_of(site, everything, libc.platform) as model:
        return [model.open(node, globally=shared) for node, shared in steps][: len(theirs)], theirs


class Model:
    """A modelled process, in which a load that fails leaves nothing behind."""

    def __init__(self, loader, tree):
        self.tree = tree
        self._loader = loader
        self._process = loader.start(tree)

    def open(self, node, preloader=None, globally=False):
        """Open an object, and return `ok` or all that is lacking."""
        attempt = self._process.fork()
        root = attempt.open(PackageObject(self.tree.packages[node.wheel], node.path), preloader, globally=globally)
        if lacks := [found for found in map(self._loader.unresolved, root.closure()) if found]:
            return str(lacks)
        self._process = attempt
        return "ok"


@contextmanager
def model_of(site, nodes, platform):
    """A `Model` of the objects that are installed in a folder."""
    with closing(Database(site.parent / "cache")) as database:
        disk, rules, python, packages = DiskObjects(database), load_rules(), interpreter.running(), []
        if platform:
            python = interpreter.adjusted(python, "3.11", parse_platform(platform))
        host = promised_host(python, rules) if platform else MachineHost(python, disk, lambda soname: False, str(site))
        for name in sorted({node.wheel for node in nodes}):
            paths = [node.path for node in nodes if node.wheel == name]
            package = InstalledPackage(site, Metadata(name, "1", None, (), ()), paths, disk)
            package.depends = []  # as a conda package, whose links the model follows itself
            packages.append(Views(python.platform).of(package))
        yield Model(LOADERS[python.platform.loader](host, rules), Tree(packages, host.runtime))


def packaged(seed, folder, libc=GLIBC):
    """What `check` finds wrong with some wheels, and how their imports fail in any order."""
    chance, nodes, dists = random.Random(seed), [], []
    for name in ("one", "two", "three")[: chance.randint(2, 3)]:
        below = [dist.name for dist in dists if chance.random() < 0.6]
        libraries = [
            Node(name, f"{name}{chance.choice(['', '/lib', '.libs'])}/{soname}", soname, _exports(chance))
            for soname in chance.sample(SONAMES, chance.randint(0, 3))
        ]
        ext = Node(name, f"{name}/_ext{libc.suffix}", None, {})
        near = libraries + [node for node in nodes if node.wheel in below]
        for node in (*libraries, ext):
            providers = chance.sample(near, min(len(near), chance.randint(node is ext, 2)))
            _wire(node, [other for other in providers if other is not node], chance, slips=0.08)
            _wire_to_system(node, libc, chance)
            # A wheel is trusted to find its own libraries, so here it does.
            foreign = [other for other in providers if other.wheel != name and chance.random() < 0.6]
            _search(node, [posixpath.dirname(other.path) for other in (*libraries, *foreign)], chance)
        mode = chance.choice(["", ", ctypes.RTLD_GLOBAL"])
        code = [f"import {', '.join(['ctypes', 'os', *below])}", "site = os.path.dirname(os.path.dirname(__file__))"]
        code += [f"ctypes.CDLL(site + '/{node.path}'{mode})" for node in libraries[: chance.random() < 0.4]]
        files = {node.path: node.compiled() for node in libraries} | {ext.path: ext.compiled(module)}
        files[f"{name}/__init__.py"] = "\n".join([*code, "from . import _ext"])
        dists.append(wheel(name, "1", files, below, tag=libc.tag))
        nodes += libraries
    site = real.unpack(dists, Path(folder, "site"))
    errors = (f"{code}: {error}" for code in imports_of(dists) if (error := libc.python(code, site)))
    return [verdict(dists, folder, libc.platform)], [next(errors, "ok")]


def imports_of(dists):
    """The statements that import each two wheels, in each order."""
    return [f"import {one.name}, {other.name}" for one, other in permutations(dists, 2)]


def verdict(dists, folder, platform):
    """What `check --strict` finds wrong with some wheels, or `ok`."""
    pins = [str(dist.save(Path(folder, "wheels"))) for dist in dists]
    target = {"platform": platform, "python_version": "3.11"} if platform else {}
    settings = abisolve.Settings(strict=True, no_index=True, cache_dir=Path(folder, "cache"), **target)
    report = abisolve.check(abisolve.CheckRequest(pins=pins, settings=settings))
    return "ok" if report.ok else report.explanation or str(report.doubts)


def one_by_one(kind, libc):
    """A judge of some seeds, as those of dll_graphs.py are. It gives the model's and the loader's outcomes for each."""
    return lambda seeds, folder: [kind(seed, Path(folder, str(seed)), libc) for seed in seeds]


def disagreement(ours, theirs):
    return [(a, b) for a, b in zip(ours, theirs, strict=True) if (a == "ok") != (b == "ok")][:1]
