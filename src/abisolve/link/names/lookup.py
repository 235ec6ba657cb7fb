"""Look a Python name up among some packages, as an import would."""

import re
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

from abisolve.data.project_names import MODULE_COPIES
from abisolve.facts.extract.names.lazy_names import Openness
from abisolve.facts.extract.names.module_names import ModuleNames
from abisolve.facts.extract.names.signatures import Signature
from abisolve.facts.extract.names.words import CompiledName, Words
from abisolve.model.package import Package
from abisolve.util.caching import cached_method

_MAX_STARS = 80  # modules that are read for one name. transformers has a star import for each of its models
_MAX_ATTRIBUTES = 8
_MAX_REEXPORTS = 3


class Presence(IntEnum):
    """What the files say of a name. Of several ways to get it, the highest counts."""

    ABSENT = 0
    # Its module does not bind it, and other code could: toolz fills `tlz` so. It is absent if any release shows it.
    UNBOUND = 1
    # Its module makes names as it runs, and does not show it. It is absent if the release of its user's day does.
    UNSEEN = 2
    MAYBE = 3
    PRESENT = 4


class Answer(NamedTuple):
    presence: Presence
    name: str = ""  # if it is not present: the shortest part of it that is not, with dots alone
    provider: Package | None = None  # the one package that should have had that
    files: tuple[tuple[Package, str], ...] = ()  # the Python files that are run on the way


class _Module(NamedTuple):
    """A module, as each package that has a part of it has it. Those that have only a folder come last."""

    name: str
    parts: tuple[tuple[Package, ModuleNames], ...]

    @property
    def sources(self) -> list[tuple[Package, ModuleNames]]:
        return [(package, names) for package, names in self.parts if names.kind != "folder"]


class _Search(NamedTuple):
    presumed: Presence | None  # as for a `Namespace`
    seen: set[str]  # the modules that star imports have led to


class Namespace:
    """The modules of some packages that are installed together.

    A name that an open module does not show is searched for in the rest of its package, unless it is to be `presumed`
    MAYBE or UNSEEN. With MAYBE, machine code is not searched either. Without `stubs`, a name that only a stub has is
    never PRESENT.
    """

    def __init__(self, packages: Iterable[Package], presumed: Presence | None = None, *, stubs: bool = True) -> None:
        self._packages, self._presumed, self._stubs = list(packages), presumed, stubs

    @cached_method
    def find(self, name: str) -> Answer:
        """Look up a name such as `a.b:c.d`, or a call such as `a:b(_,key=)`."""
        if "(" in name:
            return self._call(name)
        imported, _, attributes = name.partition(":")
        top = imported.partition(".")[0]
        if top in MODULE_COPIES and not self._module(top).parts and self._module(MODULE_COPIES[top]).parts:
            answer = self.find(MODULE_COPIES[top] + name.removeprefix(top))
            return answer._replace(name=answer.name.replace(MODULE_COPIES[top], top, 1))
        module = self._module("")
        files: tuple[tuple[Package, str], ...] = ()
        for part in imported.split("."):
            parent, module = module, self._module(f"{module.name}.{part}".lstrip("."))
            if not module.parts:
                return self._absent_module(parent, part)._replace(files=files)
            files += _files_of(module)
        answer = self._attribute(module, imported, attributes.split(".")[:_MAX_ATTRIBUTES] if attributes else [])
        return answer._replace(files=files + answer.files)

    @property
    def is_whole(self) -> bool:
        """Whether all the top-level modules are known."""
        return all(names.kind != "unknown" for _, names in self._module("").parts)

    def owners(self, module: str) -> list[Package]:
        """The packages that have a module, or a part of a namespace package."""
        parent, _, last = module.rpartition(".")
        return self._owners_below(parent).get(last, [])

    @cached_method
    def _module(self, name: str) -> _Module:
        path = name.replace(".", "/")
        if not name:
            return _Module(name, tuple((package, _names_in(package, "")) for package in self._packages))
        parts = ((package, _names_in(package, path)) for package in self.owners(name))
        return _Module(name, tuple(sorted(parts, key=lambda part: part[1].kind == "folder")))

    @cached_method
    def _owners_below(self, name: str) -> dict[str, list[Package]]:
        found: dict[str, list[Package]] = {}
        for package, names in self._module(name).parts:
            for submodule in names.submodules:
                found.setdefault(submodule, []).append(package)
        return found

    def _call(self, call: str) -> Answer:
        """A function that does not take some arguments is like a name that is not seen."""
        name, _, shape = call.partition("(")
        if (answer := self.find(name)).presence is not Presence.PRESENT:
            return answer
        provider, signature = None, Signature(origin=name)
        for _ in range(_MAX_REEXPORTS + 1):
            module, _, last = signature.origin.replace(":", ".").rpartition(".")
            match self._module(module).sources if module else ():
                case [(package, names)] if names.kind == "source" and last in names.bound and not names.compiled:
                    if provider in (None, package):
                        provider, signature = package, package.fact(Signature, f"{names.file}:{last}")
                        continue
            break
        if not signature.is_known:
            return answer._replace(presence=Presence.MAYBE)
        if signature.accepts(re.split("[,)]", shape).count("_"), set(re.findall(r"(\w+)=", shape))):
            return answer
        return Answer(Presence.UNSEEN, call.replace(":", "."), provider, answer.files)

    def _absent_module(self, parent: _Module, last: str) -> Answer:
        """The answer for a module that has no file. A package above it may register it all the same."""
        name, provider = f"{parent.name}.{last}".lstrip("."), _provider(parent)
        above = (self._module(name.rsplit(".", count)[0]) for count in range(1, name.count(".") + 1))
        openness = max((names.submodule_openness for module in above for _, names in module.sources), default=0)
        if not (parent.name and parent.sources):  # the top, or a namespace package
            return Answer(Presence.MAYBE if openness else Presence.ABSENT, name)
        if provider is None or (
            openness and self._lookup(parent, last, _Search(Presence.MAYBE, set())) is Presence.PRESENT
        ):
            return Answer(Presence.MAYBE, name)
        if openness:
            return Answer(_if_not_shown(provider, last, openness, self._presumed), name, provider)
        if not self._presumed and _has_hook(provider.fact(Words), parent.sources[0][1]):
            return Answer(Presence.MAYBE, name, provider)
        is_certain = not (self._presumed or provider.listing.objects or provider.fact(Words).makes_modules)
        return Answer(Presence.ABSENT if is_certain else Presence.UNBOUND, name, provider)

    def _attribute(self, module: _Module, written: str, attributes: Sequence[str]) -> Answer:
        """Follow attributes from a module, for as long as they lead to modules. `written` is how it was reached."""
        if not attributes or (attributes[0].startswith("__") and attributes[0] != "__version__"):
            return Answer(Presence.PRESENT)
        first, *rest = attributes
        name, written = f"{module.name}.{first}", f"{written}.{first}"
        bound = [names for _, names in module.sources if first in names.bound]
        is_submodule = first in self._owners_below(module.name)
        if not (bound or is_submodule):
            presence = self._lookup(module, first, _Search(Presence.MAYBE, set()))
            if presence in (Presence.MAYBE, Presence.UNBOUND):  # a search costs far more, and most names need none
                presence = self._lookup(module, first, _Search(self._presumed, set()))
            provider = _provider(module)
            return Answer(Presence.MAYBE if module.sources and not provider else presence, written, provider)
        if bound and not (rest or is_submodule):
            return Answer(Presence.PRESENT)
        target = self._aliased(bound[0].aliases.get(first), name) if bound else self._module(name)
        if target is None or not target.parts:
            return Answer(Presence.PRESENT)
        answer = self._attribute(target, written, rest)
        # A star import may have put a function in the place of the submodule of its name.
        starred = (self._from_stars(names.stars, first, _Search(Presence.MAYBE, set())) for _, names in module.sources)
        if answer.presence < Presence.MAYBE and not bound and Presence.PRESENT in starred:
            return Answer(Presence.MAYBE)
        return answer._replace(files=_files_of(target) + answer.files)

    def _aliased(self, alias: str | None, name: str) -> _Module | None:
        """The module that an import binds a name to, if it certainly is one."""
        if alias is None:
            return None
        source, _, last = alias.partition(":")
        dotted = alias.replace(":", ".")
        if (
            last
            and dotted != name
            and any(last in names.bound or names.stars for _, names in self._module(source).sources)
        ):
            return None
        return self._module(dotted)

    def _lookup(self, module: _Module, name: str, search: _Search) -> Presence:
        """Whether a module has a name."""
        if name in self._owners_below(module.name):
            return Presence.PRESENT
        if not module.sources:
            return Presence.ABSENT if module.parts else Presence.MAYBE
        return max(self._in_part(package, names, name, search) for package, names in module.sources)

    def _in_part(self, package: Package, names: ModuleNames, name: str, search: _Search) -> Presence:
        if name in names.bound or name in names.declared:
            return Presence.PRESENT
        if name in names.stated:
            if self._stubs or names.openness == Openness.TABLES:  # lazy-loader's table is the stub
                return Presence.PRESENT
            return max(Presence.MAYBE, self._in_part(package, names._replace(stated=frozenset()), name, search))
        starred = self._from_stars(names.stars, name, search)
        if name in names.refused and starred is not Presence.PRESENT:
            return Presence.ABSENT
        if starred is Presence.PRESENT or self._from_stars(names.declared_stars, name, search) is Presence.PRESENT:
            return Presence.PRESENT
        # marshmallow 4.0.0 left `pprint` in `__all__`. That proves no absence, and is no cure for a known one either.
        is_stale = search.presumed is Presence.UNSEEN and names.openness == Openness.CLOSED and not starred
        if name in names.exported and not is_stale:
            return Presence.PRESENT if starred is Presence.MAYBE else Presence.MAYBE
        if search.presumed is Presence.MAYBE and (names.compiled or names.kind == "compiled"):
            return Presence.MAYBE
        if names.kind == "compiled":
            is_there = package.fact(CompiledName, f"{names.file}:{name}").is_there
            return Presence.MAYBE if is_there is None else Presence.PRESENT if is_there else Presence.UNSEEN
        if names.compiled and not search.presumed and package.fact(CompiledName, f"{names.compiled}:{name}").is_there:
            return Presence.MAYBE
        openness = Openness.OPAQUE if starred is Presence.MAYBE else names.openness
        if openness == Openness.OPAQUE and names.has_stub and names.kind == "source":
            # What its stub leaves out can only be a key of some table, such as that of Matplotlib's colour maps.
            is_likely = not search.presumed and package.fact(Words).may_have(name, as_string=True)
            return search.presumed or (Presence.MAYBE if is_likely else Presence.UNSEEN)
        found = _if_not_shown(package, name, openness, search.presumed)
        if openness == Openness.CLOSED and not search.presumed and _may_be_planted(package.fact(Words), names, name):
            return Presence.MAYBE
        return max(min(starred, Presence.UNSEEN), found)

    def _from_stars(self, stars: Sequence[str], name: str, search: _Search) -> Presence:
        best = Presence.ABSENT
        if len(search.seen) + len(stars) > _MAX_STARS:
            return Presence.MAYBE
        for star in (star for star in stars if star not in search.seen):
            search.seen.add(star)
            best = max(best, self._exported(self._module(star), name, search))
            if best is Presence.PRESENT:
                break
        return best

    def _exported(self, module: _Module, name: str, search: _Search) -> Presence:
        """Whether `from module import *` gives a name."""
        names = module.sources[0][1] if module.sources else ModuleNames()
        if name in names.exported:
            return Presence.PRESENT
        if names.exports == "unknown" and name in names.borrowed:
            return Presence.ABSENT
        if names.exports == "listed" or (names.exports == "public" and name.startswith("_")):
            return Presence.ABSENT
        return self._lookup(module, name, search)


def _if_not_shown(package: Package, name: str, openness: int, presumed: Presence | None) -> Presence:
    """The presence of a name that a module's source does not show."""
    if openness == Openness.CLOSED:
        if presumed or package.listing.objects:  # machine code can add to any module, as torch's and pandas's does
            return Presence.UNBOUND
        return Presence.UNBOUND if package.fact(Words).may_have(name) else Presence.ABSENT
    if openness == Openness.TABLES:
        return Presence.UNSEEN
    if openness == Openness.OPAQUE:
        return Presence.MAYBE
    return presumed or (Presence.MAYBE if package.fact(Words).may_have(name) else Presence.UNSEEN)


def _may_be_planted(words: Words, names: ModuleNames, name: str) -> bool:
    """Whether other code of its package may put a name into a module, as into Matplotlib's backends."""
    return name.lstrip("_") in words.planted or not words.writers.isdisjoint(names.bound)


def _has_hook(words: Words, names: ModuleNames) -> bool:
    """Whether a package imports a submodule that installs an import hook, as `tlz` does."""
    return bool(words.writers & names.bound & names.submodules)


def _names_in(package: Package, path: str) -> ModuleNames:
    """The names of a package's module. Of a conda package only the folders are known."""
    listing = package.listing
    if not listing.is_conda:
        return package.fact(ModuleNames, path)
    tops = () if path else (folder for folder in listing.directories if folder.isidentifier())
    return ModuleNames(submodules=frozenset(tops))


def _files_of(module: _Module) -> tuple[tuple[Package, str], ...]:
    return tuple((package, names.file) for package, names in module.parts if names.kind == "source")


def _provider(module: _Module) -> Package | None:
    """The one package that has a module's code."""
    return module.sources[0][0] if module.name and len(module.sources) == 1 else None
