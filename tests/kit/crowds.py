"""Large generated cases: environments in which a request replaces a few packages, and requests that fork by target."""

import random
from typing import NamedTuple

from kit.native import module
from kit.wheels import package, wheel
from kit.worlds import extension, framework


class Crowd(NamedTuple):
    installed: list
    others: list  # what the index has besides
    replaced: set


def _pure(name, release, requires=(), code=""):
    return wheel(name, f"{release}.0", {f"{name}/__init__.py": code}, requires)


def _by_bounds(names):
    """The request needs a newer release of each."""
    newer = [_pure(name, 2) for name in names]
    return [_pure(name, 1) for name in names], [*newer, _pure("app", 1, [f"{name}>=2" for name in names])]


def _by_pins(names):
    """The request needs a newer framework, which the others pin."""
    old, new = ([_pure(names[0], n), *(_pure(name, n, [f"{names[0]}=={n}.0"]) for name in names[1:])] for n in (1, 2))
    return old, [*new, _pure("app", 1, [f"{names[0]}>=2"])]


def _by_chain(names):
    """The new release of each needs a newer release of the next."""
    old = [_pure(name, 1, names[at + 1 : at + 2]) for at, name in enumerate(names)]
    needs = [[f"{name}>=2"] for name in names] + [[]]
    return old, [
        _pure("app", 1, needs[0]),
        *(_pure(name, 2, need) for name, need in zip(names, needs[1:], strict=True)),
    ]


def _by_caps(names):
    """The old release of each rules out the new release of the one before it."""
    old, new = (
        [_pure(name, n, [f"{before}<{n + 1}" for before in names[:at][-1:]]) for at, name in enumerate(names)]
        for n in (1, 2)
    )
    return old, [*new, _pure("app", 1, [f"{names[0]}>=2"])]


def _by_symbols(names):
    """The request links only against a framework that has lost the symbols of its installed extensions."""
    old, new = (
        [framework(names[0], n, kept=1), *(extension(name, n, **{names[0]: n}) for name in names[1:])] for n in (1, 2)
    )
    return old, [*new, extension("app", 1, **{names[0]: 2})]


def _by_names(names):
    """The same with a Python name."""

    def user(name, n):
        return _pure(name, n, names[:1], f"from {names[0]} import name{n}")

    old, new = ([_pure(names[0], n, code=f"name{n} = 0"), *(user(name, n) for name in names[1:])] for n in (1, 2))
    return old, [*new, user("app", 2)]


def _by_imports(names):
    """The request imports a name from each that only its newer release has."""
    app = _pure("app", 1, names, "".join(f"from {name} import new\n" for name in names))
    return [_pure(name, 1) for name in names], [*(_pure(name, 2, code="new = 0") for name in names), app]


CAUSES = {
    "bounds": _by_bounds,
    "pins": _by_pins,
    "chain": _by_chain,
    "caps": _by_caps,
    "symbols": _by_symbols,
    "names": _by_names,
    "imports": _by_imports,
}


def _earlier(names, at, most=3):
    """A few of the names before one, the same on every run."""
    return random.Random(at).sample(names[:at], min(at, most))


def crowd(cause, size, replaced=12, native=False, linked=False):
    """An environment of `size` distributions, where `app` replaces some and `single` none.

    With `native`, each of the rest has a compiled module. With `linked`, each requires and imports three others.
    """
    names = [f"old{number}" for number in range(replaced)]
    installed, others = CAUSES[cause](names)
    names += [f"rest{number}" for number in range(size - replaced)]
    for at, name in enumerate(names[replaced:], replaced):
        requires = _earlier(names, at) if linked else []
        imports = "".join(f"import {other}\n" for other in requires)
        installed.append(package(name, "1.0", module() if native else None, requires=requires, before=imports))
    return Crowd(installed, [*others, wheel("single")], set(names[:replaced]))


PYTHONS = "3.10", "3.11", "3.12", "3.13"
TWELVE_TARGETS = "--platforms=linux,macos,windows", f"--python-versions={','.join(PYTHONS)}"


def _for_pythons(name, release, requires, pythons):
    return wheel(name, f"{release}.0", None, requires, headers=[f"Requires-Python: {pythons}"], requires_python=pythons)


def _python_floor(name, requires):
    """Each release drops a Python, and all can agree on the oldest."""
    return [_for_pythons(name, n, requires, f">={python}") for n, python in enumerate(PYTHONS, 1)], [name]


def _python_range(name, requires):
    """No release is for all the Pythons."""
    return [_for_pythons(name, 1, requires, "<3.12"), _for_pythons(name, 2, requires, ">=3.12")], [name]


def _python_steps(name, requires):
    """Each release is for two Pythons, so four versions can be joined into two, and no further."""
    ranges = [f">=3.{minor},<3.{minor + 2}" for minor in range(10, 14)]
    return [_for_pythons(name, n, requires, pythons) for n, pythons in enumerate(ranges, 1)], [name]


def _wheels(name, requires):
    """The newest release has no wheel for Windows, and all can agree on the one before."""
    tags = "py3-none-manylinux_2_17_x86_64", "py3-none-macosx_11_0_arm64", "py3-none-win_amd64"
    return [wheel(name, f"{n}.0", None, requires, tag=tag) for n in (1, 2) for tag in tags[: 4 - n]], [name]


def _markers(name, requires):
    """The request itself asks for two versions."""
    lines = [f"{name}<2; sys_platform == 'win32'", f"{name}>=2; sys_platform != 'win32'"]
    return [wheel(name, f"{n}.0", None, requires) for n in (1, 2, 3)], lines


def _marked_cap(name, requires):
    """The request caps it on one system, and all can agree below the cap."""
    return [wheel(name, f"{n}.0", None, requires) for n in (1, 2, 3)], [name, f"{name}<3; sys_platform == 'darwin'"]


FORKS = {
    "floor": _python_floor,
    "range": _python_range,
    "steps": _python_steps,
    "wheels": _wheels,
    "markers": _markers,
    "cap": _marked_cap,
}


# What each package requires, by the names and its own place. In `app`, one project's metadata holds the request.
SHAPES = {
    "flat": lambda names, at: [],
    "app": lambda names, at: [],
    "linked": _earlier,
    "chain": lambda names, at: names[:at][-1:],
}


def forked(kinds, forks, size=200, shape="flat"):
    """The files and the request for `size` packages, of which `forks` differ by target, by each of `kinds` in turn."""
    names, dists, lines = [f"p{number:03}" for number in range(size)], [], []
    forking = {at * size // forks: kinds[at % len(kinds)] for at in range(forks)}
    for at, name in enumerate(names):
        requires = SHAPES[shape](names, at)
        files, asked = FORKS[forking[at]](name, requires) if at in forking else ([_pure(name, 1, requires)], [name])
        dists += files
        lines += asked
    return ([*dists, _pure("app", 1, lines)], "app") if shape == "app" else (dists, "\n".join(lines))
