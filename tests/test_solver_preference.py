"""The solver's answer against the preferred one, as brute force finds it in small random worlds.

The worlds have missing symbols, faults of three packages, side modules, unnamed providers, kept pins and guesses.
SOLVER_WORLDS=5000 runs more of them.
"""

import itertools
import os
import random
from collections import Counter

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from abisolve.model.faults import Fault, Gap, LinkReport
from abisolve.resolve.problem import Pin, Problem, UserRequirement
from abisolve.resolve.reasons import Impossible
from abisolve.resolve.resolver import solve
from abisolve.resolve.unsolvable import Unsolvable
from kit.tables import MARKERS, World, parsed

WORLDS = int(os.environ.get("SOLVER_WORLDS", "800"))
SYMBOLS = "fgh"


class LinkWorld(World):
    """Projects that depend only on later ones, each with the same dependencies in all its releases."""

    def __init__(self, rng):
        names = "abcde"[: rng.randint(3, 5)]
        counts = {name: rng.randint(1, 4) for name in names}
        self.below = {name: [other for other in names if other > name and rng.random() < 0.6] for name in names}

        def line(name):
            limit = rng.choice([""] * 6 + ["==", "<=", ">=", "!="])
            return name + (f"{limit}{rng.randint(1, counts[name])}" if limit else "")

        numbers = {name: range(1, count + 1) for name, count in counts.items()}
        super().__init__({name: {n: list(map(line, self.below[name])) for n in numbers[name]} for name in names})
        releases = [(name, n) for name in names for n in numbers[name]]
        self.roots = [line(name) for name in names if all(name not in children for children in self.below.values())]
        self.roots += [line(rng.choice(names)) for _ in range(rng.randint(0, 1))]
        rng.shuffle(self.roots)

        edges = [(name, other) for name in names for other in self.below[name]]
        self.exports = {release: {s for s in SYMBOLS if rng.random() < 0.55} for release in releases}
        # Each link is that of a main or a side module, or of a library that only the module above it loads.
        self.links = {}
        for user, provider in (edge for edge in edges if rng.random() < 0.7):
            above = [name for name, other in edges if other == user]
            opener = rng.choice(
                [(user, "main.so")] * 3 + [(user, "side.so")] + [(name, "main.so") for name in above[:1]]
            )
            self.links[user, provider] = opener, {n: rng.choice(SYMBOLS) for n in numbers[user]}
        for name in (name for name in names if len(self.below[name]) > 1):
            trios = ([name, *rng.sample(self.below[name], 2)] for _ in range(rng.randint(0, 3)))
            self.clashes += [tuple((member, rng.choice(numbers[member])) for member in trio) for trio in trios]

        self.unnamed = set(rng.sample(releases, rng.choice([0, 0, 2])))  # these need z, and do not say so
        self.releases["z"], self.below["z"] = {1: [], 2: []}, []
        self.pins = {name: rng.choice(numbers[name]) for name in names} if rng.random() < 0.25 else {}
        self.guess = rng.choice(edges) if edges and not self.pins and rng.random() < 0.3 else None
        self.current = {n: rng.choice(numbers[self.guess[1]]) for n in numbers[self.guess[0]]} if self.guess else {}

    def faults(self, chosen):
        found = list(super().faults(chosen))
        for (user, provider), ((opener, _), needs) in self.links.items():
            is_chosen = {opener, user, provider} <= chosen.keys()
            if is_chosen and (symbol := needs[chosen[user]]) not in self.exports[provider, chosen[provider]]:
                found.append(self.link(user, provider)._replace(symbols=(symbol,)))
        return tuple(found)

    def link(self, user, provider):
        opener, root = self.links[user, provider][0]
        involved = tuple(dict.fromkeys([opener, user, provider]))
        failing, gap = root if opener == user else "lib.so", Gap(user, provider, involved)
        return Fault(opener, root, failing, involved, (provider,), gap=gap)

    def check(self, files, requires):
        chosen = {name: file.version.major for name, file in files.items()}
        lacking = [name for name, n in chosen.items() if (name, n) in self.unnamed and "z" not in requires[name]]
        added = (Fault(name, "main.so", "main.so", (name,), libraries=("libz.so",), add="z") for name in lacking)
        guessed = self.guess and self.current[chosen[self.guess[0]]] != chosen[self.guess[1]]
        warning = guessed and Fault(self.guess[0], "main.so", "main.so", self.guess, basis="guess", is_warning=True)
        links = tuple(self.link(*edge) for edge in self.links)
        return LinkReport(faults=(*self.faults(chosen), *added), warnings=(warning,) if warning else (), links=links)

    def probe(self, seen, user, provider):
        chosen = {file.name: file.version.major for file in (*seen.files, user, provider)}
        return [fault for fault in self.faults(chosen) if fault.gap == seen.fault.gap]

    def contemporaries(self, file, provider):
        return [(self.current[file.version.major],)]

    def import_role(self, file, path):
        return "side" if path == "side.so" else "main"

    def answer(self, with_links=True):
        pins = {name: Pin(Version(str(number))) for name, number in self.pins.items()}
        problem = Problem([UserRequirement(Requirement(line), "in:1") for line in self.roots], MARKERS, pins=pins)
        try:
            files = solve(problem, self, self if with_links else None).selection.files
        except Unsolvable as refusal:
            cause = refusal.cause
        else:
            return {name: file.version.major for name, file in files.items()}
        assert isinstance(cause, Impossible)
        return None

    def solutions(self):
        """Each set whose versions agree and whose main modules link."""
        names = [name for name in self.releases if name != "z"]
        for numbers in itertools.product(*(self.releases[name] for name in names)):
            chosen = dict(zip(names, numbers, strict=True))
            lines = [*self.roots, *(line for name in names for line in self.releases[name][chosen[name]])]
            agrees = all(str(chosen[name]) in specifier for name, _, specifier, _ in map(parsed, lines))
            if agrees and all(fault.root == "side.so" for fault in self.faults(chosen)):
                yield chosen | ({"z": 2} if self.unnamed & set(chosen.items()) else {})

    def lost(self, chosen):
        return {fault.package for fault in self.faults(chosen)}

    def kept(self, chosen):
        return {name for name, number in self.pins.items() if chosen[name] == number}

    def is_above(self, name, other):
        return any(child == other or self.is_above(child, other) for child in self.below[name])

    def beats(self, rival, chosen, pips):
        """Whether the rival is newer in each project that differs and that no other such project depends on.

        A project that is still at pip's choice may stay there.
        """
        differing = [name for name in chosen if name != "z" and chosen[name] != rival[name]]
        first = [name for name in differing if not any(self.is_above(other, name) for other in differing)]
        return bool(first) and all(rival[name] > chosen[name] != pips[name] for name in first)


def compare(world):
    """Assert that the answer is the preferred one, and name what the world put to the test."""
    guess, world.guess = world.guess, None
    chosen, pips, solutions = world.answer(), world.answer(with_links=False), list(world.solutions())
    if not solutions:
        assert chosen is None
        return ["refused"]
    assert chosen in solutions
    assert not any(world.lost(other) < world.lost(chosen) for other in solutions)
    rivals = [other for other in solutions if world.lost(other) <= world.lost(chosen)]
    if pips in solutions and not world.lost(pips):
        assert chosen == pips
    elif world.pins:
        assert not any(world.kept(other) > world.kept(chosen) for other in rivals)
        rivals = [other for other in rivals if world.kept(other) == world.kept(chosen)]
    assert chosen == pips or not any(world.beats(other, chosen, pips) for other in rivals)
    tested = {"moved": chosen != pips, "lost": world.lost(chosen), "added": "z" in chosen}
    tested["kept"] = chosen != pips and world.kept(chosen)
    tested["three"] = chosen != pips and any(len(fault.involved) == 3 for fault in world.faults(pips))
    if guess:
        world.guess = guess
        tested["guessed"] = compare_guess(world, chosen, rivals)
    return [name for name, is_tested in tested.items() if is_tested]


def compare_guess(world, before, rivals):
    """The provider moves to the extension's time or, failing that, the extension to the provider's."""
    (user, provider), chosen = world.guess, world.answer()
    assert chosen in rivals
    timely = [other for other in rivals if world.current[other[user]] == other[provider]]
    for staying in (user, provider) if before not in timely else ():
        if choices := [other for other in timely if other[staying] == before[staying]]:
            assert chosen in choices or (world.lost(before) and (chosen == before or chosen in timely))
            return True
    assert chosen == before
    return False


@pytest.mark.parametrize("few", [0, 30], ids=["with-gaps", "as-shipped"])
def test_the_answer_is_the_preferred_one(few, monkeypatch):
    monkeypatch.setattr("abisolve.resolve.learning.FEW_COMBINATIONS", few)
    tested = Counter()
    for seed in range(WORLDS):
        try:
            tested.update(compare(LinkWorld(random.Random(seed))))
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise
    assert min(tested[name] for name in ("refused", "moved", "lost", "added", "kept", "three", "guessed")) > 10
