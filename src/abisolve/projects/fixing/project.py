"""A project as its files stand now: its lock, judged, and what its manifest asks for."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from http import HTTPStatus
from typing import NamedTuple

from abisolve.environment.building.built_metadata import folder_metadata
from abisolve.files.inputs.locations import index_key
from abisolve.files.lockfile.parts import EVERYTHING, combinations
from abisolve.index.finder import Route
from abisolve.index.sources import Sources
from abisolve.managers import format_of
from abisolve.managers.base import Manager
from abisolve.model.bounds import Bound, Changes
from abisolve.model.errors import AccessError
from abisolve.model.faults import Assessment, Fault
from abisolve.model.files import FileKind, PackageFile
from abisolve.model.target import Target
from abisolve.packages.session import Session
from abisolve.projects.fixing.forecast import Forecast, name_of, to_mend
from abisolve.solve.locking.pinned import PinnedFiles, assess_pinned, read_combinations, routes_of


class Locked(NamedTuple):
    """One environment that the lock can install."""

    name: str  # pixi's; empty where all environments share their bounds
    pinned: PinnedFiles
    assessment: Assessment
    faults: Sequence[Fault]  # those that `fix` must mend

    @property
    def by_name(self) -> dict[str, PackageFile]:
        """Its packages, by their names in the manifest. A folder has no version to bound, and is left out."""
        return {
            name_of(file): file
            for file in self.pinned.files.values()
            if file.kind is not FileKind.CONDA_COMPANION and not file.is_tree
        }

    @property
    def involved(self) -> dict[str, PackageFile]:
        """Those of its packages that take part in its faults."""
        names = {name for fault in self.faults for name in fault.involved}
        return {name: file for name, file in self.by_name.items() if file.name in names}


class Wording(NamedTuple):
    """The words that `fix` needs while it works. The operation hands them down."""

    reason: Callable[[Fault, Mapping[str, str]], str]  # for a bound's comment, from a fault and each package's version
    lines: Callable[[Changes], Iterable[str]]  # for the log, and for an error of the manager's


class Project:
    """A manager's project as one target sees it. With several targets, several of these share the manager."""

    def __init__(self, manager: Manager, session: Session, sources: Sources, target: Target, wording: Wording) -> None:
        self.manager, self.session, self.sources, self.wording = manager, session, sources, wording
        self.target = target.with_backend(None)  # the manifest says where torch comes from
        self.environments: list[Locked] = []  # as the lock was last judged

    @property
    def faulty(self) -> list[Locked]:
        """The environments that have faults to mend."""
        return [locked for locked in self.environments if locked.faults]

    def judge(self) -> None:
        """Judge every environment of the lock, with all extras and groups that can be installed together."""
        path, text = self.manager.lock, self.manager.lock_text()
        list_parts = format_of(path, text).parts
        assert list_parts is not None
        chosen = combinations(list_parts(path, text, self.target.interpreter), EVERYTHING, path)
        found = []
        for pinned in read_combinations(path, text, chosen, self.session, self.sources, self.target):
            assessment = assess_pinned(pinned)
            name = pinned.combination.groups[0] if self.manager.has_environments else ""
            found.append(Locked(name, pinned, assessment, to_mend(assessment, self.sources.settings.strict)))
        self.environments = found

    def forecast(self, locked: Locked, without: Sequence[Bound]) -> Forecast:
        """What the manager would lock for an environment, if the manifest did not have some of abisolve's bounds."""
        build = partial(folder_metadata, self.sources)
        stated = self.manager.stated(locked.pinned.combination, self.target.interpreter, build)
        # The lock knows which index each package came from, even one that only the manager's settings name.
        flat = [route.url for route in stated.given.routes if route.is_flat]
        flat += [option.value for option in stated.given.options if option.name == "--find-links"]
        routes = [
            route for route in routes_of(locked.pinned.stored) if index_key(route.url) not in map(index_key, flat)
        ]
        stated.given.routes[:0] = routes
        by_use = Counter(route.url for route in routes).most_common()
        stated.given.routes += [Route(url, is_last=True) for url, _ in by_use]
        left_out = [bound for bound in without if bound.environment == locked.name]
        return Forecast(self.session, self.sources, self.target, self.manager.manifest, stated, left_out, locked.pinned)

    def has_project(self, index: str, name: str) -> bool:
        """Whether a URL, taken as an index, has a page for a project. One that cannot be asked may well have."""
        try:
            return self.session.pages.project(self.session.http.location(index), name).status != HTTPStatus.NOT_FOUND
        except AccessError:
            return True
