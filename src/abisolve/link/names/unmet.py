"""Decide whether a name that a package takes is certainly absent, and who should have had it.

A false alarm is worse than a miss. Where a module makes names as it runs, a name counts as absent only if another
release shows it and this one does not.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, Protocol

from abisolve.data.project_names import MODULE_PROJECTS
from abisolve.data.standard_library import dropped_in
from abisolve.facts.extract.names import needs
from abisolve.facts.extract.names.module_needs import ANY_NAME
from abisolve.facts.extract.names.needs import PythonNeeds
from abisolve.link.names.lookup import Namespace, Presence
from abisolve.model.errors import AccessError
from abisolve.model.filenames import CONDA_PREFIX, parse_version
from abisolve.model.package import Package
from abisolve.model.requires_dist import requirements_of
from abisolve.util.caching import cached_method
from abisolve.util.graphs import reachable


class Releases(Protocol):
    """The other releases of a provider."""

    def of_its_day(self, user: Package, provider: Package) -> Package | None:
        """The provider's newest release when the user's was published. None if that is not known."""

    def has_moved_on(self, user: Package, provider: Package) -> bool:
        """Whether the provider may be more than a patch release past that of the user's day. This reads no wheel."""

    def samples(self, provider: Package) -> Iterable[Package]:
        """A few others, from near and far."""

    def nearest(self, good: Package, bad: Package, is_good: Callable[[Package], bool]) -> tuple[Package, str]:
        """The last good release on the way to a bad one, and the requirement that keeps a project on its side."""

    def do_without(self, name: str, error: AccessError) -> None:
        """Raise the error with which a release of a project could not be read, unless the run may carry on."""


class Unmet(NamedTuple):
    """A name that is not there. One with no provider is a module that no package has, or one of Python's."""

    name: str
    provider: Package | None = None
    dropped_in: int = 0  # the minor version of Python 3 that dropped it
    project: str | None = None  # the one to add


class Names:
    """The names among some packages. `requires` also has those whose files cannot be seen.

    An sdist is among the `users` alone: what it will provide is not known.
    """

    def __init__(
        self,
        packages: Sequence[Package],
        requires: Mapping[str, Iterable[str]],
        markers: Mapping[str, str],
        releases: Releases | None,
    ) -> None:
        self.users = packages
        self.packages = {package.name: package for package in packages if not package.listing.is_source}
        self.namespace, self.releases = Namespace(self.packages.values()), releases
        self._requires, self._markers = requires, markers

    def unmet(self, user: Package, need: str, *, must_have_worked: bool = False) -> Unmet | None:
        """What a package lacks for one of its needs. With `must_have_worked`, not what it lacked in its day too."""
        dropped = dropped_in(need.replace(":", "."))
        if dropped and "." in dropped[0]:
            return None if self.is_assigned(dropped[0], user) else Unmet(dropped[0], dropped_in=dropped[1])
        answer = self.namespace.find(need)
        if answer.presence > Presence.UNSEEN or self._is_vendored(user, need):
            return None
        provider, need = answer.provider, need[: len(answer.name)]
        if provider is user or self.is_assigned(answer.name, user, provider):
            return None
        if provider is None:
            return self._absent_module(user, need, dropped[1] if dropped else 0)
        if front := self._front_of(provider, user, need):
            return Unmet(answer.name, front)
        # A package that cannot be seen may add a module to another's folder.
        is_certain = answer.presence is Presence.ABSENT and (":" in need or not self._unseen)
        if is_certain and not must_have_worked:
            return Unmet(answer.name, provider)
        if is_certain and not (self.releases and self.releases.of_its_day(user, provider)):
            return Unmet(answer.name, provider)
        any_will_do = answer.presence <= Presence.UNBOUND and not must_have_worked
        is_shown = self.witness(user, provider, need) or (any_will_do and self._sample_with(provider, need))
        return Unmet(answer.name, provider) if is_shown else None

    def witness(self, user: Package, provider: Package, need: str) -> Package | None:
        """A release of a provider that shows a name: that of the user's day or, where nothing is dated, any."""
        if then := self.releases and self.releases.of_its_day(user, provider):
            return then if self.shows(then, need) else None
        return self._sample_with(provider, need)

    def shows(self, release: Package, need: str) -> bool:
        """Whether a name is seen to be there with another release in the place of its project's."""
        return self.presence_with(release, need) is Presence.PRESENT

    def presence_with(self, release: Package, need: str) -> Presence:
        try:
            return self._namespace_with(release).find(need).presence
        except AccessError as error:
            assert self.releases is not None
            self.releases.do_without(release.name, error)
            return Presence.MAYBE

    def is_assigned(self, name: str, *nearest: Package | None) -> bool:
        """Whether some package sets a name or what holds it, or one of the `nearest` may set any name in its module."""
        parts = name.partition("(")[0].split(".")
        if any(".".join(parts[: count + 1]) in self._assigned for count in range(len(parts))):
            return True
        anything = ".".join([*parts[:-1], ANY_NAME])
        return any(anything in needs_of(package).assigned for package in nearest if package)

    @cached_method
    def dependencies(self, user: Package) -> Collection[str]:
        """A package's name, and those of all that it requires at any depth."""
        return reachable([user.name], self._requires)

    def _front_of(self, provider: Package, user: Package, need: str) -> Package | None:
        """The dependency that had a name before it left its code to the provider, as griffe did to griffelib."""
        required = self._requires.get(user.name, ())
        for other in filter(None, map(self.packages.get, () if provider.name in required else required)):
            if is_named_like(other.name, needs.top_of(need)) and provider.name in self.dependencies(other):
                return other if self.witness(user, other, need) else None
        return None

    def _sample_with(self, provider: Package, need: str) -> Package | None:
        samples = self.releases.samples(provider) if self.releases else ()
        return next((release for release in samples if self.shows(release, need)), None)

    @cached_method
    def _namespace_with(self, release: Package) -> Namespace:
        chosen = self.packages.get(release.name, release)
        if release.name in self.packages and chosen is release:
            return self.namespace
        # A later stub may only have caught up with a name that was made out of sight all along.
        other, present = parse_version(release.version), parse_version(chosen.version)
        is_later = bool(other and present and other > present)
        return Namespace({**self.packages, release.name: release}.values(), Presence.UNSEEN, stubs=not is_later)

    @cached_property
    def _assigned(self) -> set[str]:
        return {name for package in self.users for name in needs_of(package).assigned}

    @cached_property
    def _unseen(self) -> set[str]:
        return self._requires.keys() - self.packages.keys()

    def _is_vendored(self, user: Package, need: str) -> bool:
        """Whether a package may get a module from a copy of its own, as setuptools gets `packaging`."""
        top = needs.top_of(need)
        owners = (owner.name for owner in self.namespace.owners(top))
        return top in needs_of(user).vendored and not any(name in self._requires.get(user.name, ()) for name in owners)

    def _absent_module(self, user: Package, need: str, dropped_in: int) -> Unmet | None:
        """What to make of a top-level module, or one in a namespace package, that no package has."""
        module = need.replace(":", ".")
        project = MODULE_PROJECTS.get(module)
        declared = [requirement.name for requirement in requirements_of(user.metadata, (), self._markers)]
        if project in self._unseen or module in self._nested:
            return None
        if provider := self.packages.get(project or "") or self.packages.get(f"{CONDA_PREFIX}{project}"):
            return None if provider.listing.is_conda or provider is user else Unmet(module, provider)
        if dropped_in:
            is_backported = any(is_named_like(name, module) for name in (*declared, *self._unseen))
            return None if is_backported else Unmet(module, dropped_in=dropped_in, project=project)
        if any(name not in self.packages and name not in self._unseen for name in declared):
            return None  # the set is not whole, as a list of pins or an installer's plan need not be
        sharing = self.namespace.owners(module.rpartition(".")[0]) if "." in module else ()
        for other in filter(None, map(self.packages.get, declared)):
            is_likely = other in sharing if sharing else is_named_like(other.name, module)
            if other.listing.is_conda:
                continue
            # With dates, one release tells. That is cheap enough to ask of any project: pymongo has `bson`.
            is_worth_asking = is_likely or (not project and self.releases and self.releases.of_its_day(user, other))
            if is_worth_asking and self.witness(user, other, need):
                return Unmet(module, other)
        unseen = self._unseen.intersection(self.dependencies(user))
        if project and not any(is_named_like(name, project) for name in self._unseen):
            return Unmet(module, project=project)
        return None if unseen or not self.namespace.is_whole else Unmet(module)

    @cached_property
    def _nested(self) -> set[str]:
        return {name for package in self.packages.values() for name in needs_of(package).on_path}


def needs_of(package: Package) -> PythonNeeds:
    return package.fact(PythonNeeds) if needs.applies(package) else PythonNeeds()


def is_named_like(project: str, module: str) -> bool:
    one, other = (re.sub(r"[\W_]", "", name).lower() for name in (project, module))
    return one in other or other in one
