"""Judge the user's own scripts and notebooks against some packages.

Every fault here is a warning, since an old repository always has a script that cannot be saved. One that another
release of its provider would mend, at no greater cost to the other scripts, has that provider as `involved`.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from packaging.version import Version

from abisolve.data.project_names import MODULE_PROJECTS
from abisolve.data.standard_library import dropped_in
from abisolve.facts.extract.names.needs import top_of
from abisolve.facts.extract.names.script_needs import Certainty, ScriptNeeds
from abisolve.link.names.imports import File, Mapper
from abisolve.link.names.lookup import Namespace, Presence
from abisolve.link.names.unmet import Names, is_named_like, needs_of
from abisolve.model.faults import PYTHON_NAME, YOUR_CODE, Fault
from abisolve.model.package import Package, name_and_version
from abisolve.model.remarks import Cause, Remark
from abisolve.model.user_code import UserCode
from abisolve.util.caching import cached_method
from abisolve.util.grouping import grouped


class Scripts:
    """What each of the user's files takes from outside their project, on one platform."""

    def __init__(self, code: UserCode, platform: int) -> None:
        read = {path: ScriptNeeds(path, source, platform) for path, source in code.sources.items()}
        self.code, self.unread = code, [path for path, script in read.items() if not script.is_read]
        self.assigned = {name for script in read.values() for name in script.assigned}
        self.needs = {
            path: {need: how for need, how in script.needs.items() if top_of(need) not in code.shadows[path]}
            for path, script in read.items()
        }
        self.binding = {
            path: [need for need in needs if needs[need] > Certainty.POSSIBLE] for path, needs in self.needs.items()
        }

    def providers(self, packages: Iterable[Package]) -> set[str]:
        """The projects that have the modules which the scripts use, or should have."""
        namespace, tops = Namespace(packages), {top_of(need) for needs in self.needs.values() for need in needs}
        known = {project for module, project in MODULE_PROJECTS.items() if top_of(module) in tops}
        return known.union(owner.name for top in tops for owner in namespace.owners(top))

    @cached_method
    def imports(self, module: str) -> bool:
        """Whether a script imports a module, or something in it."""
        needs = (need.replace(":", ".") for needs in self.binding.values() for need in needs)
        return any(f"{need}.".startswith(f"{module}.") for need in needs)


class _Cure(NamedTuple):
    release: Package  # the nearest that has a name
    bound: str  # a requirement, such as `numpy<1.24`


class _Lack(NamedTuple):
    need: str  # as far as it is absent
    provider: Package
    cure: _Cure | None

    @property
    def name(self) -> str:
        return self.need.replace(":", ".")


class CodeJudge:
    """The scripts among some packages. `unseen` are the projects whose files cannot be seen, such as sdists."""

    def __init__(self, scripts: Scripts, names: Names, unseen: Collection[str], mapper: Mapper = map) -> None:
        self._scripts, self._names, self._unseen = scripts, names, unseen
        self._find, self._map = names.namespace.find, mapper

    def roots(self) -> Iterator[File]:
        """The files of packages that the scripts import."""
        return (file for needs in self._scripts.binding.values() for need in needs for file in self._find(need).files)

    def faults(self) -> Iterator[Fault]:
        """The faults, starting with those whose cure meets the most scripts."""
        scripts = self._scripts
        by_top = grouped((top_of(need), need) for needs in scripts.needs.values() for need in needs)
        list(self._map(lambda needs: list(map(self._lack, needs)), by_top.values()))
        yield from (fault for _, fault in sorted(self._unmet(), key=lambda found: -found[0]))
        yield from self._absent_modules()
        yield from self._possible()
        taken = ((path, need.replace(":", ".")) for path, needs in scripts.needs.items() for need in needs)
        dropped = grouped(
            (gone, path) for path, name in taken if (gone := dropped_in(name)) and self._is_gone(gone[0], path)
        )
        for (name, minor), paths in dropped.items():
            yield _warning(paths, [name], Cause.CODE_TOO_OLD(name=name, last=minor - 1))
        if scripts.unread:
            yield _warning(scripts.unread, (), Cause.CODE_UNREAD())

    def _unmet(self) -> Iterator[tuple[int, Fault]]:
        """A fault for each script and each provider that fails it, with how many more scripts its cure would meet."""
        for path, needs in self._scripts.binding.items():
            for provider, lacks in _by_provider(map(self._lack, needs)).items():
                if curable := [lack for lack in lacks if lack.cure]:
                    cure = self._cure_of_all(curable)
                    gain = self._gain(provider, cure.release) if cure and not self._is_dead(path) else 0
                    fault = _lacking([path], curable, Cause.CODE_NEEDS, cure)
                    yield gain, fault._replace(involved=(provider.name,) if gain > 0 else ())
                if hopeless := [lack for lack in lacks if not lack.cure]:
                    yield 0, _lacking([path], hopeless, Cause.CODE_NEEDS, None)

    def _possible(self) -> Iterator[Fault]:
        """One warning for each provider that lacks names which may never be reached."""
        lacks = (
            (path, lack)
            for path, needs in self._scripts.needs.items()
            for need, certainty in needs.items()
            if certainty is Certainty.POSSIBLE and (lack := self._lack(need)) and lack.cure
        )
        for found in grouped((lack.provider, (path, lack)) for path, lack in lacks).values():
            paths, some = zip(*found, strict=True)
            yield _lacking(paths, some, Cause.CODE_MAY_NEED, self._cure_of_all(some))

    def _absent_modules(self) -> Iterator[Fault]:
        """A fault for each project that can be added, and one warning for the other modules that no package has."""
        scripts, others = self._scripts, {}
        taken = ((path, need) for path, needs in scripts.binding.items() for need in needs)
        absent = grouped((self._find(need).name, path) for path, need in taken if self._is_forgotten(need, path))
        for module, paths in absent.items():
            if (project := MODULE_PROJECTS.get(module)) and not all(map(self._is_dead, paths)):
                fault = _warning(paths, (), Cause.ABSENT_MODULE(module=module, project=project))
                yield fault._replace(add=project, libraries=(module,))
            elif not dropped_in(module):
                others[module] = paths
        if others:
            paths = [path for some in others.values() for path in some]
            yield _warning(paths, others, Cause.CODE_IMPORTS(modules=tuple(sorted(others))))

    @cached_method
    def _lack(self, need: str) -> _Lack | None:
        """What a provider lacks of a name. Unless that is certain, another of its releases must show it."""
        names, (presence, name, provider, _) = self._names, self._find(need)
        if presence > Presence.UNSEEN or self._is_assigned(name, provider):
            return None
        provider = provider or names.packages.get(MODULE_PROJECTS.get(name, ""))
        if provider is None or provider.listing.is_conda:
            return None
        lack = _Lack(need[: len(name)], provider, self._cure(provider, need[: len(name)]))
        is_certain = presence is Presence.ABSENT and (":" in lack.need or not self._unseen)
        return lack if lack.cure or (is_certain and top_of(need) not in self._scripts.code.nearby) else None

    @cached_method
    def _cure(self, provider: Package, need: str) -> _Cure | None:
        names, releases = self._names, self._names.releases
        if releases is None:
            return None
        witness = next((release for release in releases.samples(provider) if names.shows(release, need)), None)
        if witness is None:
            return None
        return _Cure(*releases.nearest(witness, provider, lambda release: names.shows(release, need)))

    def _cure_of_all(self, lacks: Iterable[_Lack]) -> _Cure | None:
        """The nearest release that has all of some names, if the cure of one of them does."""
        cures = {lack.need: lack.cure for lack in lacks if lack.cure}
        ordered = sorted(cures.values(), key=lambda cure: Version(cure.release.version), reverse=True)
        return next((cure for cure in ordered if all(self._names.shows(cure.release, need) for need in cures)), None)

    @cached_method
    def _gain(self, provider: Package, release: Package) -> int:
        """How many more scripts another release of a provider would meet."""
        shows, gain = self._names.shows, 0
        for path, needs in self._scripts.binding.items():
            lacks = _by_provider(map(self._lack, needs)).get(provider, ())
            lacking = [lack.need for lack in lacks if lack.cure]
            taken = (need for need in needs if provider in self._names.namespace.owners(top_of(need)))
            if not self._is_dead(path):
                loses = any(
                    self._find(need).presence is Presence.PRESENT and self._loses(release, need) for need in taken
                )
                gain += (not loses and all(shows(release, need) for need in lacking)) - (not lacking)
        return gain

    def _loses(self, release: Package, need: str) -> bool:
        return self._names.presence_with(release, need) <= Presence.UNSEEN

    @cached_method
    def _is_dead(self, path: str) -> bool:
        """Whether a script stops at a name that no release has. It is then no reason to move anything."""
        certain = (need for need, how in self._scripts.needs[path].items() if how is Certainty.CERTAIN)
        return any(lack and not lack.cure for lack in map(self._lack, certain))

    def _is_forgotten(self, need: str, path: str) -> bool:
        """Whether a script imports a module that no package has, and that the requirements should have brought."""
        names, code, (presence, module, provider, _) = self._names, self._scripts.code, self._find(need)
        if presence is not Presence.ABSENT or provider or path in code.auxiliary or top_of(need) in code.nearby:
            return False
        project = MODULE_PROJECTS.get(module, "")
        is_hidden = any(name == project or is_named_like(name, module) for name in self._unseen)
        is_hidden |= any(module in needs_of(package).on_path for package in names.packages.values())
        is_standard = "." in (dropped_in(need.replace(":", ".")) or [""])[0]
        is_there = is_hidden or is_standard or project in names.packages or self._is_assigned(module, None)
        return names.namespace.is_whole and not is_there

    def _is_gone(self, name: str, path: str) -> bool:
        """Whether nothing brings back a name that the standard library has dropped."""
        if path in self._scripts.code.auxiliary or self._is_assigned(name, None):
            return False
        return "." in name or (name not in MODULE_PROJECTS and self._is_forgotten(name, path))

    def _is_assigned(self, name: str, provider: Package | None) -> bool:
        is_patched = any(f"{name}.".startswith(f"{other}.") for other in self._scripts.assigned)
        return is_patched or self._names.is_assigned(name, provider)


def _by_provider(lacks: Iterable[_Lack | None]) -> Mapping[Package, list[_Lack]]:
    return grouped((lack.provider, lack) for lack in lacks if lack)


def _warning(paths: Iterable[str], names: Iterable[str], cause: Remark) -> Fault:
    """A fault of some scripts. Its root is the first of them."""
    first, *others = dict.fromkeys(paths)
    subject = f"{first} (and {len(others)} more)" if others else first
    fault = Fault(YOUR_CODE, first, first, (), symbols=tuple(sorted(names)), cause=cause, basis="evidence")
    return fault._replace(need=PYTHON_NAME, is_warning=True, failing_object=subject)


def _lacking(paths: Iterable[str], lacks: Collection[_Lack], kind: Cause, cure: _Cure | None) -> Fault:
    provider, names = next(iter(lacks)).provider, tuple(sorted({lack.name for lack in lacks}))
    cause = kind(names=names, provider=name_and_version(provider), bound=cure.bound if cure else "")
    return _warning(paths, names, cause)._replace(providers=(provider.name,))
