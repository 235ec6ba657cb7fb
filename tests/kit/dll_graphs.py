"""Random graphs of DLLs, judged by the model and by CPython under Wine. The two kinds are those of graphs.py.

Many graphs share one process, so the DLLs of each have names of their own. A graph ends at its first failure: Wine
then keeps DLLs loaded that Windows would drop.
"""

import posixpath
import random
from dataclasses import dataclass, field
from itertools import permutations
from pathlib import Path

from abisolve.link.loader.tree import PackageObject
from kit import graphs, real, wine
from kit.dll_writer import dll
from kit.wheels import wheel

PLATFORM, TAG = "win_amd64", "cp311-abi3-win_amd64"
SYMBOLS = ("f", "F", "g", "h", "#1", "#2", "#4")
LETTERS = "abcde"
_RUNNER = """
import ctypes, os, sys
add, added, modules, path = os.add_dll_directory, [], set(sys.modules), sys.path[:]
os.add_dll_directory = lambda folder: added.append(add(folder))
for site, steps in RUNS:
    sys.path[:] = [site, *path]
    print("\\n@run", file=sys.stderr, flush=True)
    for step in steps:
        try:
            exec(step)
        except (ImportError, OSError) as error:
            print("\\n@step", repr(error), file=sys.stderr, flush=True)
            break
        print("\\n@step ok", file=sys.stderr, flush=True)
    while added:
        added.pop().close()
    for name in set(sys.modules) - modules:
        del sys.modules[name]
"""


@dataclass
class Node:
    wheel: str
    path: str
    exports: list
    forwards: dict = field(default_factory=dict)
    needs: dict = field(default_factory=dict)
    delayed: dict = field(default_factory=dict)

    @property
    def name(self):
        return posixpath.basename(self.path)

    def written(self):
        module = self.name.removesuffix(".pyd") if self.name.endswith(".pyd") else None
        return dll(" ".join(self.exports), self.needs, delayed=self.delayed, forwards=self.forwards, module=module)


def under_wine(runs):
    """For each folder and list of statements, the outcome of each statement up to the first that Windows would fail."""
    done = wine.run_python(f"RUNS = {[(wine.path(site), steps) for site, steps in runs]!r}\n{_RUNNER}", timeout=600)
    assert done.code == 0, done.err
    return [list(_outcomes(log)) for log in done.log.split("\n@run")[1:]]


def _outcomes(log):
    before, *parts = log.split("\n@step ")
    for part in parts:
        said, _, after = part.partition("\n")
        yield (outcome := str(next(iter(wine.stubs_in(before)), said)))
        if outcome != "ok":
            return
        before = after


def _exports(chance):
    return chance.sample(SYMBOLS, chance.randint(1, 4))


def _spelt(name, chance):
    return chance.choice([name, name, name.upper(), name.lower()])


def _wire(node, providers, chance, slips):
    """Mostly as a sound build would be. `slips` is the chance of each mistake."""
    for other in {other.name.lower(): other for other in providers}.values():
        offered = _exports(chance) if chance.random() < slips else other.exports
        # A forwarder leads only to a later name, since Wine follows a circle of them until it crashes.
        if node.exports and other.name.lower() > node.name.lower() and chance.random() < 0.6:
            target = _spelt(other.name[:-4], chance)
            node.forwards[chance.choice(node.exports)] = f"{target}.{chance.choice(offered)}"
        else:
            table = node.delayed if chance.random() < 0.15 else node.needs
            table[_spelt(other.name, chance)] = " ".join(chance.sample(offered, chance.randint(1, len(offered))))
    if chance.random() < 0.2:
        node.needs[_spelt("KERNEL32.dll", chance)] = "GetTickCount"


def _tangle(seed, site):
    """Write a graph. Return its objects, and its steps: each an object to load, or a folder to add."""
    chance, nodes = random.Random(seed), {}
    places = [(name, f"{name}{inner}") for name in ("one", "two") for inner in ("", ".libs")]
    for _ in range(chance.randint(3, 8)):
        owner, place = chance.choice(places)
        path = f"{place}/{_spelt(f'Lib{seed}{chance.choice(LETTERS)}.dll', chance)}"
        nodes[path.lower()] = Node(owner, path, _exports(chance))
    libraries = list(nodes.values())
    modules = [
        Node(name, f"{name}/m{seed}_{at}.pyd", []) for at, name in enumerate(chance.choices(["one", "two"], k=3))
    ]
    for node in (*libraries, *modules):
        others = [other for other in libraries if other.name.lower() != node.name.lower()]
        _wire(node, chance.sample(others, min(len(others), chance.randint(node in modules, 2))), chance, slips=0.08)
        (site / node.path).parent.mkdir(parents=True, exist_ok=True)
        (site / node.path).write_bytes(node.written())
    folders = sorted({posixpath.dirname(node.path) for node in libraries})
    steps = [*modules, *chance.sample(libraries, min(len(libraries), 2))]
    chance.shuffle(steps)
    for folder in folders:
        if chance.random() < 0.85:
            steps.insert(chance.choice([0, 0, 0, 1, 2]), folder)
    return [*libraries, *modules], steps


def _statement(step, site):
    if isinstance(step, str):
        return f"os.add_dll_directory({wine.path(site / step)!r})"
    if step.path.endswith(".pyd"):
        return f"import {step.path.removesuffix('.pyd').replace('/', '.')}"
    return f"ctypes.CDLL({wine.path(site / step.path)!r})"


def _modelled(site, nodes, steps):
    added = []

    def in_added_folder(name):
        # Windows promises no order among these folders. Wine looks in the newest first.
        found = (node for folder in added[::-1] for node in nodes if node.path.lower() == f"{folder}/{name}")
        return next((PackageObject(model.tree.packages[node.wheel], node.path) for node in found), None)

    with graphs.model_of(site, nodes, PLATFORM) as model:
        for step in steps:
            if isinstance(step, str):
                added.append(step)
            else:
                yield model.open(step, in_added_folder)


def tangled(seeds, folder):
    """For each seed, each load's outcome by the model, and under Wine."""
    sites = [Path(folder, str(seed), "site") for seed in seeds]
    built = list(map(_tangle, seeds, sites))
    runs = [(site, [_statement(step, site) for step in steps]) for site, (_, steps) in zip(sites, built, strict=True)]
    found = []
    for site, (nodes, steps), outcomes in zip(sites, built, under_wine(runs), strict=True):
        theirs = [outcome for step, outcome in zip(steps, outcomes, strict=False) if isinstance(step, Node)]
        found.append((list(_modelled(site, nodes, steps))[: len(theirs)], theirs))
    return found


def _wheels(seed, mark):
    """Some wheels that import each other. `mark` is part of the name of each DLL, and changes nothing else."""
    chance, nodes, dists = random.Random(seed), [], []
    for name in ("one", "two", "three")[: chance.randint(2, 3)]:
        below = [dist.name for dist in dists if chance.random() < 0.6]
        place = name + chance.choice(["", "/lib", ".libs"])
        names = [_spelt(f"Lib{mark}{letter}.dll", chance) for letter in chance.sample(LETTERS, chance.randint(0, 3))]
        libraries = [Node(name, f"{place}/{file}", _exports(chance)) for file in names]
        ext = Node(name, f"{name}/_ext.pyd", [])
        near = libraries + [node for node in nodes if node.wheel in below]
        for node in (*libraries, ext):
            others = [other for other in near if other.name.lower() != node.name.lower()]
            _wire(node, chance.sample(others, min(len(others), chance.randint(node is ext, 2))), chance, slips=0.08)
        code = [f"import {', '.join(['ctypes', 'os', *below])}", "site = os.path.dirname(os.path.dirname(__file__))"]
        if libraries and place != name:
            code.append(f"os.add_dll_directory(os.path.join(site, *{place.split('/')!r}))")
        code += [f"ctypes.CDLL(site + '/{node.path}')" for node in libraries[: chance.random() < 0.3]]
        files = {node.path: node.written() for node in (*libraries, ext)}
        files[f"{name}/__init__.py"] = "\n".join([*code, "from . import _ext"])
        dists.append(wheel(name, "1", files, below, tag=TAG))
        nodes += libraries
    return dists


def packaged(seeds, folder):
    """For each seed, what `check` finds wrong with some wheels, and how their imports fail in any order."""
    runs, owners, verdicts = [], [], {}
    for seed in seeds:
        dists = _wheels(seed, seed)
        verdicts[seed] = graphs.verdict(dists, Path(folder, str(seed)), PLATFORM)
        for number, pair in enumerate(permutations(dists, 2)):
            site = real.unpack(_wheels(seed, f"{seed}x{number}"), Path(folder, str(seed), f"site{number}"))
            runs.append((site, [f"import {pair[0].name}, {pair[1].name}"]))
            owners.append(seed)
    errors = {
        seed: f"{run[1][0]}: {said}"
        for seed, run, (said,) in zip(owners, runs, under_wine(runs), strict=True)
        if said != "ok"
    }
    return [([verdicts[seed]], [errors.get(seed, "ok")]) for seed in seeds]
