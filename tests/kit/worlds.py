"""Indexes of tiny compiled wheels whose conflicts are deep. Each function returns a `World`."""

from functools import cache
from itertools import product
from typing import NamedTuple

from kit.native import library, module
from kit.wheels import package, wheel

_BLANK = "00000"


class World(NamedTuple):
    dists: list
    request: str
    answer: dict | None  # the number of each project's release in the lock; None where there is no solution


def _numbered(template, *numbers):
    """A compiled object with other numbers in the names of its imports, which no hash table covers."""
    for marker, number in zip("abc", numbers, strict=False):
        template = template.replace(f"_{marker}{_BLANK}".encode(), f"_{number:06}".encode())
    return template


def _names(prefix, numbers):
    return " ".join(f"{prefix}_{number:06}" for number in numbers)


def framework(name, release, kept=3):
    """A provider that keeps some generations of its symbols."""
    soname, exported = f"lib{name}.so", _names(name, range(max(1, release - kept + 1), release + 1))
    files = {f"{name}/lib/{soname}": library(soname, exported)}
    return package(name, f"{release}.0", module(needs=[soname], rpath="$ORIGIN/lib"), files)


def extension(name, release, **generations):
    """An extension that needs one generation of each framework."""
    uses = " ".join(f"{other}_{marker}{_BLANK}" for marker, other in zip("abc", generations, strict=False))
    ext = _numbered(module(uses=uses, needs=[f"lib{other}.so" for other in generations]), *generations.values())
    return package(name, f"{release}.0", ext, requires=list(generations), before=f"import {', '.join(generations)}")


def abandoned(releases=60, extensions=8, needs=1, oldest=1, through=False):
    """A framework, extensions that follow it, and one whose only release needs an old symbol.

    The others need the generations from `oldest` on. With `through`, a pure package brings the abandoned one in.
    """
    count = releases * 2 // 3
    generation = {n: oldest + (n - 1) * (releases - oldest) // (count - 1) for n in range(1, count + 1)}
    names = [f"ext{number}" for number in range(extensions)]
    dists = [framework("frame", release) for release in range(1, releases + 1)]
    dists += [extension(name, release, frame=generation[release]) for name in names for release in generation]
    dists += [extension("old", 1, frame=needs), wheel("app", requires=["old"])]
    fitting = [release for release in generation if abs(generation[release] - needs) <= 2]
    answer = None
    if fitting:
        newest = min(needs, generation[max(fitting)]) + 2
        answer = dict.fromkeys(names, max(fitting)) | {"old": 1, "frame": newest} | ({"app": 1} if through else {})
    return World(dists, "\n".join([*names, "app" if through else "old"]), answer)


@cache
def _link(number, release, is_last, is_module):
    """The files of one link of a chain: a library that needs the next one's symbol of the same release."""
    following = f"link{number + 1}"
    needs = {} if is_last else {"uses": _names(following, [release]), "needs": [f"lib{following}.so"]}
    soname = f"liblink{number}.so"
    shared_library = library(soname, _names(f"link{number}", [release]), runpath=f"$ORIGIN/../{following}", **needs)
    return {f"link{number}/{soname}": shared_library}, module(needs=[soname], runpath="$ORIGIN") if is_module else None


def chain(depth=20, releases=30, modules=True):
    """Projects that each link only against the same release of the next, with the last pinned to its oldest.

    Without `modules`, only the first has one, and the rest are libraries that it reaches through each other.
    """
    dists = []
    for number in range(depth):
        is_last = number == depth - 1
        for release in range(1, releases + 1):
            files, ext = _link(number, release, is_last, modules or not number)
            requires = [] if is_last else [f"link{number + 1}"]
            dists.append(package(f"link{number}", f"{release}.0", ext, files, requires))
    return World(dists, f"link0\nlink{depth - 1}==1.0", {f"link{number}": 1 for number in range(depth)})


def imported_chain(depth=20, releases=30, *, match="same", direct=False, versioned=False, request_all=False):
    """A chain with no search paths between its projects. Each finds the next one's library because it imported that.

    Each release links against one release of the next project, which `match` names. The last project is pinned to its
    oldest. With `direct`, the module needs the next project's library itself. With `versioned`, sonames tell the
    releases apart, and symbols do not.
    """
    partner = {"same": lambda n: n, "reversed": lambda n: releases + 1 - n, "oldest": lambda n: 1, "none": lambda n: 0}

    def soname(number, release):
        return f"liblink{number}.so" + f".{release}" * versioned

    def symbol(number, release):
        return _names(f"link{number}", [0 if versioned else release])

    dists, names = [], [f"link{number}" for number in range(depth)]
    for (number, name), release in product(enumerate(names), range(1, releases + 1)):
        following, own = names[number + 1 : number + 2], soname(number, release)
        wanted = number + 1, partner[match](release)
        uses, needs = (symbol(*wanted), [soname(*wanted)]) if following else ("", [])
        files = {f"{name}/{own}": library(own, symbol(number, release), *(() if direct else (uses, needs)))}
        ext = module(uses=uses * direct, needs=[own, *needs * direct], runpath="$ORIGIN")
        before = f"import {following[0]}" if following else ""
        dists.append(package(name, f"{release}.0", ext, files, following, before))
    if match == "oldest":
        answer = dict.fromkeys(names, 1) | {names[0]: releases}
    else:
        answer = {name: partner[match](1) if n % 2 else 1 for n, name in enumerate(reversed(names))}
    request = "\n".join([*names[: -1 if request_all else 1], f"{names[-1]}==1.0"])
    return World(dists, request, None if match == "none" else answer)


def two_frameworks(releases=30, extensions=4):
    """Extensions that each need two frameworks, so that the links form cycles. An abandoned one holds one back."""
    names = [f"ext{number}" for number in range(extensions)]
    dists = [framework(name, release) for name in ("frame", "array") for release in range(1, releases + 1)]
    dists += [extension(name, n, frame=n, array=n) for name in names for n in range(1, releases + 1)]
    dists.append(extension("old", 1, frame=1))
    return World(dists, "\n".join([*names, "old"]), dict.fromkeys(names, 3) | {"old": 1, "frame": 3, "array": 5})


def lost_symbol(releases=30):
    """An extension whose every release but the first needs one symbol that no release of the framework has."""
    dists = [framework("frame", release) for release in range(1, releases + 1)]
    dists += [extension("ext", n, frame=1 if n == 1 else 999_999) for n in range(1, releases + 1)]
    return World(dists, "ext", {"ext": 1, "frame": 3})


def many_projects(projects=30, releases=30):
    """A tree of extensions, which all need the oldest symbol of one framework."""
    dists = [framework("frame", release) for release in range(1, releases + 1)]
    ext = _numbered(module(uses=f"frame_a{_BLANK}", needs=["libframe.so"]), 1)
    for number in range(projects):
        requires = ["frame", *(f"ext{child}" for child in (2 * number + 1, 2 * number + 2) if child < projects)]
        dists += [package(f"ext{number}", v, ext, requires=requires, before="import frame") for v in ("1.0", "2.0")]
    return World(dists, "ext0", {f"ext{number}": 2 for number in range(projects)} | {"frame": 3})
